"""Reads bar charts: simple, grouped, stacked and diverging, vertical or horizontal."""

import itertools
from collections.abc import Sequence

from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.structure import lexicon
from folioscope.structure.charts.categories import (
    extend_label,
    is_category_axis,
    match_labels_below,
    match_labels_beside,
)
from folioscope.structure.charts.colors import ColorImage, index_colors, match_legend, select_nearby
from folioscope.structure.charts.plot import Plot, Point
from folioscope.structure.charts.stacks import Segment, Stack, attach_values, group_stacks, orient_box
from folioscope.structure.phrases import TextRun, compute_overlap

_MAX_SWATCH_WIDTH_PX = 60
_LEGEND_DISTANCE = 28  # in line heights


def find_bar_plots(phrases: Sequence[TextRun], image: ColorImage) -> list[Plot]:
    plots: list[Plot] = []
    numbers = [phrase for phrase in phrases if phrase.is_number]
    candidates = [
        (group, is_vertical) for is_vertical in (True, False) for group in group_stacks(image.rectangles, is_vertical)
    ]
    accepted: list[tuple[list[Stack], bool]] = []
    values: set[TextRun] = set()
    for stacks, is_vertical in sorted(candidates, key=lambda item: -sum(len(stack.segments) for stack in item[0])):
        if attach_values(stacks, [number for number in numbers if number not in values], is_vertical):
            accepted.append((stacks, is_vertical))
            values.update(filter(None, (segment.value for stack in stacks for segment in stack.segments)))
            values.update(filter(None, (stack.total for stack in stacks)))
    labels = [phrase for phrase in phrases if phrase not in values]
    for stacks, is_vertical in accepted:
        if plot := _BarReader(stacks, is_vertical, labels, image).read_plot(has_other_panels=len(accepted) > 1):
            plots.append(plot)
    return plots


class _BarReader:
    def __init__(self, stacks: list[Stack], is_vertical: bool, labels: Sequence[TextRun], image: ColorImage) -> None:
        self._stacks, self._is_vertical, self._labels, self._image = stacks, is_vertical, labels, image
        self._segments = [segment for stack in stacks for segment in stack.segments]
        self._palette, indexes = index_colors([segment.color for segment in self._segments])
        self._color_index = dict(zip(self._segments, indexes, strict=True))
        self._bounds = self._restore(enclose_boxes(stack.box for stack in stacks))

    def read_plot(self, has_other_panels: bool) -> Plot | None:
        marks = [self._restore(stack.box) for stack in self._stacks]
        marks += [
            box
            for box, _ in self._image.rectangles
            if box.width > _MAX_SWATCH_WIDTH_PX and not box.contains_center(self._bounds) and box.height < box.width
        ]
        distance = _LEGEND_DISTANCE if len(self._palette) > 1 else _LEGEND_DISTANCE / 6
        legend = self._image.find_legend(select_nearby(self._labels, self._bounds, distance), self._bounds, marks)
        series = match_legend(self._palette, legend)
        slots = self._group_slots()
        categories = self._match_categories(slots, [label for label in self._labels if label not in series])
        has_series = any(len(slot) > 1 or len(slot[0].segments) > 1 for slot in slots)
        if not any(series) and (has_series or (has_other_panels and not self._is_vertical)):
            used = {token.word_index for label in categories if label for token in label.tokens}
            free = [label for label in self._labels if label.tokens[0].word_index not in used]
            series = self._match_direct_labels(free)
        has_series |= any(categories) and any(series) and not all(categories) and len(self._palette) > 1
        points = []
        for slot, category in zip(slots, categories, strict=True):
            for stack in slot:
                points += [
                    self._create_point(segment, segment.value, category, series, has_series)
                    for segment in stack.segments
                    if segment.value
                ]
                points += [Point(stack.total, category, is_total=True)] if stack.total else []
        if not is_category_axis(list(dict.fromkeys(point.category for point in points if point.category))):
            return None
        if 2 * sum(point.category is not None for point in points) < len(points) or self._contains_other_text():
            return None
        return Plot("bar" if self._is_vertical else "horizontal_bar", self._bounds, points, list(filter(None, series)))

    def _contains_other_text(self) -> bool:
        """Shaded table cells also are rectangles, but hold row labels and further numbers."""
        boxes = [self._restore(stack.box) for stack in self._stacks]
        inner = [
            label for label in select_nearby(self._labels, self._bounds, 0) if label.is_value or len(label.text) < 3
        ]
        return sum(any(box.contains_center(label.bounds) for label in inner) for box in boxes) > 0.4 * len(boxes)

    def _restore(self, box: Box) -> Box:
        return orient_box(box, self._is_vertical)  # the transformation is its own inverse

    def _create_point(
        self,
        segment: Segment,
        value: TextRun,
        category: TextRun | None,
        series: Sequence[TextRun | None],
        has_series: bool,
    ) -> Point:
        label = series[self._color_index[segment]]
        is_ambiguous = not segment.is_proportional or (has_series and label is None)
        if category is None and (not has_series or len(self._stacks) == 1):
            return Point(value, label, is_ambiguous=is_ambiguous)  # the legend names the categories
        return Point(value, category, label, is_ambiguous=is_ambiguous)

    def _group_slots(self) -> list[list[Stack]]:
        """Group the bars of each category: they are closer together than categories, and differ in color."""
        gaps = [right.box.x0 - left.box.x1 for left, right in itertools.pairwise(self._stacks)]
        slots = [self._stacks[:1]]
        tolerance = min(max(5, 0.35 * self._stacks[0].box.width), 9)  # outlines are not part of the flat color
        for stack, gap in zip(self._stacks[1:], gaps, strict=True):
            colors = [self._color_index[other.segments[0]] for other in slots[-1]]
            is_close = gap < min(gaps) + tolerance and gap < max(gaps) - 4 and len(self._palette) < len(self._segments)
            if is_close and len(stack.segments) == 1 and self._color_index[stack.segments[0]] not in colors:
                slots[-1].append(stack)
            else:
                slots.append([stack])
        return slots

    def _match_categories(self, slots: Sequence[Sequence[Stack]], labels: Sequence[TextRun]) -> list[TextRun | None]:
        boxes = [self._restore(enclose_boxes(stack.box for stack in slot)) for slot in slots]
        if not self._is_vertical:
            return match_labels_beside(boxes, labels)
        # With negative values the labels are at the zero line or below the lowest bar.
        bottoms = sorted({min(box.y1 for box in boxes), self._bounds.y1})
        return max((match_labels_below(boxes, y, labels) for y in bottoms), key=lambda found: sum(map(bool, found)))

    def _match_direct_labels(self, labels: Sequence[TextRun]) -> list[TextRun | None]:
        """Return the series names printed next to the segments of the first bar, or of the last."""
        texts = [label for label in labels if not label.is_value or lexicon.is_year(label.text)]
        series: list[TextRun | None] = [None] * len(self._palette)
        for stack, direction in ((self._stacks[0], -1), (self._stacks[-1], 1))[: 1 + self._is_vertical]:
            names = self._list_adjacent_names(stack, direction, texts)
            if len(names) != len(stack.segments):
                continue
            # A highlighted bar has other colors, but the same order of segments.
            for other in [stack, *(other for other in self._stacks if len(other.segments) == len(names))]:
                for name, segment in zip(names, other.segments, strict=True):
                    series[self._color_index[segment]] = series[self._color_index[segment]] or name
            break
        return series

    def _list_adjacent_names(self, stack: Stack, direction: int, texts: Sequence[TextRun]) -> list[TextRun]:
        near = []
        for text in texts:
            box = orient_box(text.bounds, self._is_vertical)
            gap = (box.x0 - stack.box.x1 if direction > 0 else stack.box.x0 - box.x1) / text.size
            overlap = compute_overlap(box.y0, box.y1, stack.box.y0, stack.box.y1)
            if -0.4 < gap < 3.5 and overlap > -0.5 * text.size and not lexicon.is_total(text.text):
                near.append((box.y0, gap, text))
        near.sort(key=lambda item: item[0])
        if self._is_vertical or not near:
            return [text for _, _, text in near]
        min_gap = min(gap for _, gap, _ in near)
        return [
            extend_label(text, texts, is_downward=False, max_gap=0.2) for _, gap, text in near if gap < min_gap + 0.5
        ]
