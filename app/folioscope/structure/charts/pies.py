"""Reads pie and ring charts. The angle of each slice confirms its value."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from folioscope.domain.geometry import Box
from folioscope.structure import lexicon
from folioscope.structure.charts.colors import Color, ColorImage, index_colors, match_legend, select_nearby
from folioscope.structure.charts.plot import Plot, Point, parse_value
from folioscope.structure.phrases import TextRun, compute_overlap, create_phrase, merge_phrases
from folioscope.structure.raster import COLOR_REDUCTION

_MIN_RADIUS_PX = 50
_MIN_SLICE_DEGREES = 4
_MAX_SHARE_ERROR = 0.03


@dataclass
class _Slice:
    start: float
    degrees: float
    color: Color
    phrases: list[TextRun] = field(default_factory=list)


def find_pie_plots(phrases: Sequence[TextRun], image: ColorImage) -> list[Plot]:
    mask = ~image.select_color(image.smoothed, image.background, 12)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    plots = []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if len(contour) < 40:
            continue
        (x, y), radius = cv2.minEnclosingCircle(contour)
        if radius * COLOR_REDUCTION >= _MIN_RADIUS_PX and cv2.contourArea(contour) > 0.85 * math.pi * radius**2:
            bounds = Box(*(COLOR_REDUCTION * value for value in (x - radius, y - radius, x + radius, y + radius)))
            if plot := _read_plot(bounds, phrases, image):
                plots.append(plot)
    return plots


def _find_slices(bounds: Box, image: ColorImage) -> list[_Slice]:
    angles = np.radians(np.arange(360))
    radius, (center_x, center_y) = 0.45 * bounds.width, bounds.center
    xs = ((center_x + radius * np.cos(angles)) / COLOR_REDUCTION).astype(int).clip(0, image.smoothed.shape[1] - 1)
    ys = ((center_y + radius * np.sin(angles)) / COLOR_REDUCTION).astype(int).clip(0, image.smoothed.shape[0] - 1)
    palette, indexes = index_colors([tuple(color) for color in image.smoothed[ys, xs].tolist()])
    runs = [(index, list(group)) for index, group in itertools.groupby(range(360), key=indexes.__getitem__)]
    runs = [(index, run) for index, run in runs if indexes.count(index) >= _MIN_SLICE_DEGREES and len(run) > 1]
    starts = [
        (run[0], index)
        for (previous, _), (index, run) in zip([*runs[-1:], *runs], runs, strict=False)
        if index != previous
    ]
    return [
        _Slice(start, (end - start) % 360, palette[index])
        for (start, index), (end, _) in zip(starts, [*starts[1:], *starts[:1]], strict=True)
    ]


def _split_value(phrase: TextRun) -> list[TextRun]:
    """Split "Export, 25%" or "25% Export" into its label and its value."""
    tokens = phrase.tokens
    if phrase.is_number or len(tokens) < 2:
        return [phrase]
    for value, label in ((tokens[-1], tokens[:-1]), (tokens[0], tokens[1:])):
        if lexicon.is_number(value.text) and not lexicon.is_year(value.text):
            label[-1] = label[-1]._replace(text=label[-1].text.rstrip(",;") or label[-1].text)
            return [create_phrase(label), create_phrase([value._replace(text=value.text.strip("()"))])]
    return [phrase]


def _place_phrase(phrase: TextRun, bounds: Box, slices: Sequence[_Slice]) -> _Slice | None:
    """Return the slice that `phrase` is in or next to. A label outside is anchored at its side nearest the center."""
    center_x, center_y = bounds.center
    x, y = phrase.center_x - center_x, phrase.center_y - center_y
    if math.hypot(x, y) > bounds.width / 2:
        x = min(max(center_x, phrase.x0), phrase.x1) - center_x
    if not 0.1 * bounds.width < math.hypot(x, y) < 0.68 * bounds.width + phrase.size:
        return None
    angle = math.degrees(math.atan2(y, x))
    return next((part for part in slices if (angle - part.start) % 360 < part.degrees), None)


def _read_plot(bounds: Box, phrases: Sequence[TextRun], image: ColorImage) -> Plot | None:
    slices = _find_slices(bounds, image)
    nearby = select_nearby(phrases, bounds, 16)
    outside = [p for p in nearby if math.dist((p.x0 - 3 * p.size, p.center_y), bounds.center) > bounds.width / 2]
    legend = match_legend([part.color for part in slices], image.find_legend(outside, bounds))
    for phrase in nearby:
        if phrase not in legend and (part := _place_phrase(phrase, bounds, slices)):
            part.phrases += _split_value(phrase)
    labeled = []
    for part, entry in zip(slices, legend, strict=True):
        values = [phrase for phrase in part.phrases if phrase.is_number and not lexicon.is_year(phrase.text)]
        if len(values) == 1:
            labeled.append((part, values[0], entry or _find_category(part, values[0], bounds)))
    total_degrees = sum(part.degrees for part, _, _ in labeled)
    total = sum(parse_value(value) for _, value, _ in labeled)
    if len(labeled) < 2 or not total > 0:
        return None
    points = [
        Point(
            value,
            category,
            is_ambiguous=abs(parse_value(value) / total - part.degrees / total_degrees) > _MAX_SHARE_ERROR,
        )
        for part, value, category in labeled
    ]
    is_confirmed = sum(point.category is not None and not point.is_ambiguous for point in points) > len(points) / 2
    return Plot("pie", bounds, points, list(filter(None, legend))) if is_confirmed else None


def _find_category(part: _Slice, value: TextRun, bounds: Box) -> TextRun | None:
    """Return the text in `part` that is nearest to its value, with the lines that continue it."""
    texts = [phrase for phrase in part.phrases if phrase is not value and phrase.size < 1.15 * value.size]
    if not texts:
        return None
    angle = math.radians(part.start + part.degrees / 2)
    anchor = (
        bounds.center[0] + 0.55 * bounds.width * math.cos(angle),
        bounds.center[1] + 0.55 * bounds.width * math.sin(angle),
    )

    def measure_distance(text: TextRun) -> float:
        points = (anchor, (value.center_x, value.center_y))
        return min(math.hypot(max(text.x0 - x, x - text.x1, 0), max(text.y0 - y, y - text.y1, 0)) for x, y in points)

    nearest = min(texts, key=measure_distance)
    lines = [
        t
        for t in texts
        if abs(t.y0 - nearest.y0) < 1.4 * t.size and compute_overlap(t.x0, t.x1, nearest.x0, nearest.x1) > 0
    ]
    return merge_phrases(sorted(lines, key=lambda line: line.y0))
