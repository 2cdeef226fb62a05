"""Reads line charts: values above a category axis, each printed at a height that follows its magnitude."""

import itertools
import statistics
from collections.abc import Sequence

import numpy as np

from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.structure import lexicon
from folioscope.structure.charts.categories import extend_label, is_category_axis
from folioscope.structure.charts.colors import ColorImage, LegendEntry, select_nearby
from folioscope.structure.charts.plot import Plot, Point, find_inliers, find_ticks, parse_value
from folioscope.structure.phrases import Row, TextRun, group_rows
from folioscope.structure.raster import COLOR_REDUCTION

_MAX_PLOT_HEIGHT = 42  # in line heights
_MAX_COLOR_ERROR = 0.13


def find_line_plots(phrases: Sequence[TextRun], image: ColorImage) -> list[Plot]:
    plots: list[Plot] = []
    free = list(phrases)
    for row in group_rows(phrases):
        for axis in _find_even_runs(row):
            if is_category_axis(axis) and (plot := _read_plot(axis, free, image)):
                plots.append(plot)
                used = set(plot.iter_phrases()).union(axis)
                free = [phrase for phrase in free if phrase not in used]
    return plots


def _find_even_runs(row: Row) -> list[Row]:
    """Return the runs of at least three phrases with evenly spaced centers."""
    runs: list[Row] = []
    start = 0
    while start + 2 < len(row):
        pitch, end = row[start + 1].center_x - row[start].center_x, start + 2
        while end < len(row) and abs(row[end].center_x - row[end - 1].center_x - pitch) < 0.1 * pitch + 2:
            end += 1
        runs += [row[start:end]] if end - start > 2 else []
        start = end if end - start > 2 else start + 1
    return runs


def _collect_values(axis: Row, phrases: Sequence[TextRun]) -> list[list[TextRun]]:
    """Return the numbers above each category, up to the first row of text that spans categories."""
    pitch = axis[1].center_x - axis[0].center_x
    x0, x1 = axis[0].center_x - 0.4 * pitch, axis[-1].center_x + 0.4 * pitch
    above = [
        p
        for p in phrases
        if 0 < axis[0].y0 - p.center_y < _MAX_PLOT_HEIGHT * axis[0].size and p.x1 > x0 - pitch and p.x0 < x1 + pitch
    ]
    top = max((p.y1 for p in above if len(p.tokens) > 3 and p.x1 > x0 and p.x0 < x1), default=0.0)
    numbers = [phrase for phrase in above if phrase.is_number and phrase.center_y > top]
    years = [number for number in numbers if lexicon.is_year(number.text)]
    if len(years) > 2 and (year_row := max(group_rows(years), key=len))[2:]:
        numbers = [number for number in numbers if number.y0 > year_row[0].y1]
    ticks = [tick for tick in find_ticks(numbers, is_vertical=True) if not axis[0].x0 < tick.center_x < axis[-1].x1]
    columns: list[list[TextRun]] = [[] for _ in axis]
    for number in numbers:
        index = min(range(len(axis)), key=lambda i: abs(axis[i].center_x - number.center_x))
        if number not in ticks and abs(axis[index].center_x - number.center_x) < min(0.4 * pitch, 2.5 * number.size):
            columns[index].append(number)
    # Values between the labels belong to categories that the axis does not name.
    inner_count = sum(axis[0].center_x < number.center_x < axis[-1].center_x for number in numbers)
    return columns if inner_count <= sum(map(len, columns)) else []


def _read_plot(axis: Row, phrases: Sequence[TextRun], image: ColorImage) -> Plot | None:
    columns = _collect_values(axis, phrases)
    values = [value for column in columns for value in column]
    if sum(map(bool, columns)) < max(3, 0.6 * len(axis)) or _is_tabular(columns):
        return None
    size = statistics.median(value.size for value in values)
    is_multiple = sum(len(column) > 1 for column in columns) > len(columns) / 3
    tolerance = (2.2 if is_multiple else 0.8 if len(values) < 5 else 1.2) * size
    inliers = find_inliers([parse_value(value) for value in values], [-value.center_y for value in values], tolerance)
    if sum(inliers) < max(3, 0.8 * len(values)):
        return None
    outliers = {value for value, is_inlier in zip(values, inliers, strict=True) if not is_inlier}
    bounds = enclose_boxes(phrase.bounds for phrase in (*axis, *values))
    others = [phrase for phrase in select_nearby(phrases, bounds, 20) if phrase not in axis and phrase not in values]
    tracer = _LineTracer(bounds, [*values, *others], image)
    legend = [entry for entry in image.find_legend(others, bounds) if tracer.is_drawn(entry, axis)]
    points = []
    for label, column in zip(axis, columns, strict=True):
        category = extend_label(label, others, is_downward=True, max_gap=0.25)
        ranked = sorted(column, key=parse_value, reverse=True)
        for value, series in zip(ranked, tracer.match_series(len(ranked), label.center_x, legend), strict=True):
            is_ambiguous = value in outliers or (series is None and (len(column) > 1 or len(legend) > 1))
            points.append(Point(value, category, series, is_ambiguous=is_ambiguous))
    is_readable = is_category_axis(list(dict.fromkeys(filter(None, (point.category for point in points)))))
    return Plot("line", bounds, points, [entry.label for entry in legend]) if is_readable else None


def _is_tabular(columns: Sequence[Sequence[TextRun]]) -> bool:
    """Whether most values are level with a different value, which the labels of a line never are."""
    values = [value for column in columns for value in column]
    level_count = sum(
        any(abs(value.y1 - other.y1) < 0.15 * value.size and value.text != other.text for other in values)
        for value in values
    )
    return level_count > 0.7 * len(values)


class _LineTracer:
    """Follows the lines of a plot by their legend colors."""

    def __init__(self, bounds: Box, texts: Sequence[TextRun], image: ColorImage) -> None:
        self._bounds, self._texts, self._image = bounds, texts, image
        x0, x1 = (max(int(x / COLOR_REDUCTION), 0) for x in (bounds.x0, bounds.x1))
        samples = image.pixels[:, x0 : x1 + 1 : 8].astype(np.int16)
        self._is_grid_row = (np.abs(samples - image.background).max(axis=2) > 20).mean(axis=1) > 0.93

    def is_drawn(self, entry: LegendEntry, axis: Row) -> bool:
        return 2 * sum(self._find_line_y(entry, label.center_x) is not None for label in axis) >= len(axis)

    def match_series(self, value_count: int, x: float, legend: Sequence[LegendEntry]) -> list[TextRun | None]:
        """Return the series of the values at `x`, largest first. Lines that touch there cannot be told apart."""
        crossings = [(self._find_line_y(entry, x), entry.label) for entry in legend]
        found = sorted(((y, label) for y, label in crossings if y is not None), key=lambda item: item[0])
        is_distinct = all(lower - upper > 5 for (upper, _), (lower, _) in itertools.pairwise(found))
        if len(found) != value_count or len(found) != len(legend) or not is_distinct:
            return [None] * value_count
        return [label for _, label in found]

    def _find_line_y(self, entry: LegendEntry, x: float) -> float | None:
        size = entry.label.size
        top, column = max(int((self._bounds.y0 - size) / COLOR_REDUCTION), 0), int(x / COLOR_REDUCTION)
        bottom = max(int((self._bounds.y1 - 1.5 * size) / COLOR_REDUCTION), 0)
        strip = self._image.pixels[top:bottom, max(column - 3, 0) : column + 4].astype(np.float32)
        background = np.array(self._image.background, np.float32)
        ink, direction = strip - background, entry.color - background
        # A thin line is blended with the background, which keeps the direction of its color but not the distance.
        coverage = ink @ direction / max(float(direction @ direction), 1.0)
        error = np.linalg.norm(ink - coverage[..., None] * direction, axis=2)
        is_match = (
            (coverage > 0.62) & (coverage < 1.2) & (error < _MAX_COLOR_ERROR * coverage * np.linalg.norm(direction))
        )
        magnitude = np.linalg.norm(ink, axis=2)
        padded = np.pad(magnitude, ((1, 1), (0, 0)))
        is_match &= magnitude >= np.maximum(padded[:-2], padded[2:])  # the edge of a dark line looks like a light line
        ys: list[int] = (
            (top + np.flatnonzero(is_match.any(axis=1) & ~self._is_grid_row[top:bottom])) * COLOR_REDUCTION
        ).tolist()
        covering = [t for t in self._texts if t.x0 - (6 if t.is_number else 3 * size) < x < t.x1 + 6]
        ys = [y for y in ys if not any(text.y0 < y < text.y1 - 3 for text in covering)] or ys
        values = [text for text in self._texts if text.is_number and abs(text.center_x - x) < 2.5 * size]
        ys = [y for y in ys if any(abs(y - value.center_y) < 2 * size for value in values)]
        return statistics.median(ys) if ys and ys[-1] - ys[0] < 2 * size else None
