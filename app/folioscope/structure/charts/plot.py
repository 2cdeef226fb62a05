"""The intermediate form of a chart, and the checks that the chart readers share."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from folioscope.domain.elements import ChartKind
from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.structure import lexicon
from folioscope.structure.phrases import TextRun
from folioscope.text.numbers import parse_quantity


@dataclass
class Point:
    value: TextRun
    category: TextRun | None
    series: TextRun | None = None
    is_total: bool = False
    is_ambiguous: bool = False


@dataclass
class Plot:
    kind: ChartKind
    bounds: Box
    points: list[Point]
    legend: list[TextRun] = field(default_factory=list)
    ticks: list[TextRun] = field(default_factory=list)
    category_title: TextRun | None = None
    value_title: TextRun | None = None

    def get_data_bounds(self) -> Box:
        return enclose_boxes(text.bounds for point in self.points for text in (point.value, point.category) if text)

    def get_value_bounds(self) -> Box:
        return enclose_boxes(point.value.bounds for point in self.points)

    def iter_fact_phrases(self) -> Iterator[TextRun]:
        """Yield the values that have a category, and their labels."""
        for point in self.points:
            if point.category:
                yield from filter(None, (point.value, point.category, point.series))
        yield from filter(None, (self.category_title, self.value_title))

    def iter_phrases(self) -> Iterator[TextRun]:
        for point in self.points:
            yield from filter(None, (point.value, point.category, point.series))
        yield from filter(None, (*self.legend, *self.ticks, self.category_title, self.value_title))


def parse_value(phrase: TextRun) -> float:
    quantity = parse_quantity(phrase.text)
    return float(quantity.value) if quantity else math.nan


def find_ticks(numbers: Sequence[TextRun], is_vertical: bool) -> list[TextRun]:
    """Return the labels of value axes: aligned, evenly spaced and in arithmetic progression."""
    ticks: list[TextRun] = []
    ordered = sorted(numbers, key=lambda p: p.x1 if is_vertical else p.center_y)
    groups: list[list[TextRun]] = []
    for phrase in ordered:
        last = groups[-1][-1] if groups else None
        if last and (phrase.x1 - last.x1 if is_vertical else phrase.center_y - last.center_y) < 0.35 * phrase.size:
            groups[-1].append(phrase)
        else:
            groups.append([phrase])
    for group in (group for group in groups if len(group) >= 3):
        placed = sorted(
            ((-p.center_y if is_vertical else p.center_x, parse_value(p), p) for p in group), key=lambda item: item[0]
        )
        for (a, a_value, first), (b, b_value, second), (c, c_value, third) in zip(
            placed, placed[1:], placed[2:], strict=False
        ):
            is_progression = b_value > a_value and math.isclose(b_value - a_value, c_value - b_value, rel_tol=1e-6)
            if is_progression and abs((b - a) - (c - b)) < 0.3 * first.size and not lexicon.is_year(first.text):
                ticks += [first, second, third]
    return list(dict.fromkeys(ticks))


def find_inliers(values: Sequence[float], lengths: Sequence[float], tolerance: float) -> list[bool]:
    """Return which lengths lie on the increasing linear function of the values that fits most of them."""
    pairs = list(zip(values, lengths, strict=True))
    ordered = sorted(pair for pair in pairs if not math.isnan(pair[0]))
    samples = ordered[:: len(ordered) // 8 + 1] + ordered[-1:]
    if len(pairs) == 2:
        anchors = [((0.0, 0.0), sample) for sample in samples]  # any line fits two points
    else:
        anchors = list(itertools.combinations(samples, 2))
    best = [False] * len(pairs)
    for (low_value, low_length), (high_value, high_length) in anchors:
        if high_value > low_value and high_length - low_length > tolerance:
            slope = (high_length - low_length) / (high_value - low_value)
            inliers = [abs(low_length + slope * (value - low_value) - length) <= tolerance for value, length in pairs]
            best = max(best, inliers, key=sum)
    return best
