"""Groups rectangles into the bars of a chart and attaches the printed values.

Boxes here are oriented: x runs across the bars and y grows with the value, for vertical and horizontal bars alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.structure.charts.colors import Color, Rectangle
from folioscope.structure.charts.plot import find_inliers, parse_value
from folioscope.structure.phrases import TextRun

_EDGE_TOLERANCE_PX = 4.5
_MAX_SEGMENT_GAP_PX = 12
_MAX_LABEL_GAP = 2.0  # in line heights


@dataclass(eq=False)
class Segment:
    box: Box
    color: Color
    value: TextRun | None = None
    is_proportional: bool = False


@dataclass(eq=False)
class Stack:
    """One bar, of one or more segments in order of increasing y."""

    segments: list[Segment]
    box: Box = field(init=False)
    total: TextRun | None = None

    def __post_init__(self) -> None:
        self.box = enclose_boxes(segment.box for segment in self.segments)


def orient_box(box: Box, is_vertical: bool) -> Box:
    return Box(box.x0, -box.y1, box.x1, -box.y0) if is_vertical else Box(box.y0, box.x0, box.y1, box.x1)


def group_stacks(rectangles: Sequence[Rectangle], is_vertical: bool) -> list[list[Stack]]:
    """Return the sets of bars that have one thickness and share an edge, each in order of increasing x."""
    chains: list[list[Segment]] = []
    for segment in sorted(
        (Segment(orient_box(box, is_vertical), color) for box, color in rectangles), key=lambda s: s.box.y0
    ):
        chain = next((chain for chain in chains if _is_stacked(chain[-1].box, segment.box)), None)
        if chain is None:
            chains.append([segment])
        elif math.dist(chain[-1].color, segment.color) < 8:  # one bar, cut by its label or a grid line
            chain[-1].box = enclose_boxes((chain[-1].box, segment.box))
        else:
            chain.append(segment)
    groups: list[list[Stack]] = []
    for stack in sorted(map(Stack, chains), key=lambda stack: stack.box.x0):
        group = next((group for group in groups if _is_next_bar(group, stack)), None)
        if group is None:
            groups.append([stack])
        else:
            group.append(stack)
    return [group for group in groups if sum(len(stack.segments) for stack in group) > 1]


def find_baseline(stacks: Sequence[Stack]) -> float:
    edges = [edge for stack in stacks for edge in _list_edges(stack)]
    return max(sorted(edges), key=lambda edge: sum(abs(edge - other) < _EDGE_TOLERANCE_PX for other in edges))


def attach_values(stacks: Sequence[Stack], numbers: Sequence[TextRun], is_vertical: bool) -> bool:
    """Attach the numbers in or at the end of each bar. Return whether the bar lengths confirm them."""
    baseline = find_baseline(stacks)
    placed = [(orient_box(number.bounds, is_vertical), number) for number in numbers]
    for stack in stacks:
        in_line = [(box, number) for box, number in placed if stack.box.x0 - 1 < box.center[0] < stack.box.x1 + 1]
        for segment in stack.segments:
            inside = [number for box, number in in_line if segment.box.y0 < box.center[1] < segment.box.y1]
            segment.value = inside[0] if len(inside) == 1 else None
        if stack.box.y1 > baseline + _EDGE_TOLERANCE_PX:
            beyond = [(box.y0 - stack.box.y1, number) for box, number in in_line if box.center[1] >= stack.box.y1]
            _attach_outer_value(stack, stack.segments[-1], beyond)
        if stack.box.y0 < baseline - _EDGE_TOLERANCE_PX:
            beyond = [(stack.box.y0 - box.y1, number) for box, number in in_line if box.center[1] <= stack.box.y0]
            _attach_outer_value(stack, stack.segments[0], beyond)
    labeled = [(segment, segment.value) for stack in stacks for segment in stack.segments if segment.value]
    if len(labeled) < max(2, 0.5 * len(stacks)):
        return False
    lengths = [segment.box.height for segment, _ in labeled]
    inliers = find_inliers([abs(parse_value(value)) for _, value in labeled], lengths, max(6.0, 0.035 * max(lengths)))
    for (segment, _), is_inlier in zip(labeled, inliers, strict=True):
        segment.is_proportional = is_inlier
    confirmed = [length for length, is_inlier in zip(lengths, inliers, strict=True) if is_inlier]
    return len(confirmed) >= 0.75 * len(labeled) and max(confirmed) - min(confirmed) > max(
        6, 0.3 * max(confirmed) / len(confirmed)
    )


def _attach_outer_value(stack: Stack, end: Segment, beyond: Sequence[tuple[float, TextRun]]) -> None:
    if not beyond:
        return
    gap, number = min(beyond, key=lambda pair: pair[0])
    if gap > _MAX_LABEL_GAP * number.size:
        return
    parts = [parse_value(segment.value) for segment in stack.segments if segment.value]
    if len(stack.segments) > 1 and (not parts or parse_value(number) >= sum(parts) * 0.97):
        labeled_height = sum(segment.box.height for segment in stack.segments if segment.value)
        if not parts or parse_value(number) * labeled_height < 1.15 * stack.box.height * sum(parts):
            stack.total = number
    elif end.value is None:
        end.value = number


def _list_edges(stack: Stack) -> list[float]:
    return [*(segment.box.y0 for segment in stack.segments), stack.box.y1]


def _is_stacked(lower: Box, upper: Box) -> bool:
    is_aligned = abs(lower.x0 - upper.x0) < _EDGE_TOLERANCE_PX and abs(lower.x1 - upper.x1) < _EDGE_TOLERANCE_PX
    return is_aligned and -_EDGE_TOLERANCE_PX < upper.y0 - lower.y1 < _MAX_SEGMENT_GAP_PX


def _is_next_bar(group: Sequence[Stack], stack: Stack) -> bool:
    last = group[-1]
    thickness = last.box.width
    if abs(stack.box.width - thickness) > max(_EDGE_TOLERANCE_PX, 0.08 * thickness):
        return False
    if not -_EDGE_TOLERANCE_PX < stack.box.x0 - last.box.x1 < max(4 * thickness, 130):
        return False
    return any(abs(edge - other) < _EDGE_TOLERANCE_PX for edge in _list_edges(stack) for other in _list_edges(last))
