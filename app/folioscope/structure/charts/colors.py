"""Finds areas of flat color in the page image, and the legend entry that names each color."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from folioscope.domain.geometry import Box
from folioscope.structure import lexicon
from folioscope.structure.phrases import TextRun
from folioscope.structure.raster import COLOR_REDUCTION, PageRaster, Pixels

Color = tuple[int, ...]

SAME_COLOR_DISTANCE = 16
_MAX_LEGEND_DISTANCE = 48
_MAX_FLAT_GRADIENT = 11
_MAX_RECTANGLE_COUNT = 300
_MIN_BAR_SIZE = 7  # reduced pixels; smaller areas are remains of bold text


class Rectangle(NamedTuple):
    box: Box
    color: Color


class LegendEntry(NamedTuple):
    label: TextRun
    color: Color


class ColorImage:
    def __init__(self, raster: PageRaster, numbers: Sequence[TextRun]) -> None:
        self._raster, self._numbers = raster, numbers

    @property
    def pixels(self) -> Pixels:
        return self._raster.color

    @cached_property
    def smoothed(self) -> Pixels:
        """Without text strokes and thin lines."""
        pixels = self.pixels.copy()
        for number in self._numbers:
            _erase_text(pixels, number.bounds)
        return cv2.medianBlur(pixels, 5)

    @cached_property
    def background(self) -> Color:
        samples = self.pixels[::16, ::16].reshape(-1, 3)
        keys = (samples >> 3).astype(np.int32) @ np.array([1024, 32, 1])
        return tuple(samples[np.argmax(keys == np.bincount(keys).argmax())].tolist())

    @cached_property
    def rectangles(self) -> list[Rectangle]:
        gradient = cv2.morphologyEx(self.smoothed, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
        is_flat = self.select_color(gradient, (0, 0, 0), _MAX_FLAT_GRADIENT)
        mask: Pixels = is_flat & ~self.select_color(self.smoothed, self.background, 11)
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        rectangles = []
        for index, contour in enumerate(contours):
            x, y, width, height = cv2.boundingRect(contour)
            if max(width, height) < _MIN_BAR_SIZE:
                continue
            if hierarchy[0][index][3] >= 0 or cv2.contourArea(cv2.convexHull(contour)) < 0.86 * (width - 1) * (
                height - 1
            ):
                continue
            crop = self.smoothed[y : y + height : height // 6 + 1, x : x + width : width // 6 + 1].reshape(-1, 3)
            color = tuple(np.sort(crop, axis=0)[len(crop) // 2].tolist())
            box = Box(*(COLOR_REDUCTION * value for value in (x - 1.5, y - 1.5, x + width - 0.5, y + height - 0.5)))
            if not any(_is_within(box, number.bounds) for number in self._numbers):  # else an artifact of erasing it
                rectangles.append(Rectangle(box, color))
            if len(rectangles) > _MAX_RECTANGLE_COUNT:
                return []
        return rectangles

    @staticmethod
    def select_color(pixels: Pixels, color: Color, tolerance: int) -> Pixels:
        return cv2.inRange(pixels, np.array(color, float) - tolerance, np.array(color, float) + tolerance)

    def find_legend(self, phrases: Sequence[TextRun], plot_box: Box, marks: Sequence[Box] = ()) -> list[LegendEntry]:
        """Return the phrases that have a color sample on their left. `marks` are the bars, which are no samples."""
        entries = []
        for phrase in phrases:
            if (phrase.is_value and not lexicon.is_year(phrase.text)) or len(phrase.tokens) > 8:
                continue
            y = phrase.center_y
            occupied = [
                box
                for box in (*marks, *(other.bounds for other in phrases))
                if box.y0 < y < box.y1 and box.x0 < phrase.x0
            ]
            start = max([phrase.x0 - 3 * phrase.size, 0, *(box.x1 + 2 for box in occupied)])
            if color := self._find_swatch(phrase, marks) or self._sample_swatch(start, phrase.x0, y):
                entries.append(LegendEntry(phrase, color))
        # Another chart on the page can use the same colors.
        gaps = [max(measure_gap(entry.label, plot_box), 0.0) for entry in entries]
        return [
            entry
            for entry, gap in zip(entries, gaps, strict=True)
            if not any(
                other_gap < 0.6 * gap - 1 and math.dist(entry.color, other.color) < SAME_COLOR_DISTANCE
                for other, other_gap in zip(entries, gaps, strict=True)
            )
        ]

    def _find_swatch(self, label: TextRun, marks: Sequence[Box]) -> Color | None:
        """Return the color of the small rectangle left of `label`, without its outline or a grid line behind it."""
        swatches = [
            (box.x1, color)
            for box, color in self.rectangles
            if -0.2 < (label.x0 - box.x1) / label.size < 1.3 and abs(box.center[1] - label.center_y) < 0.3 * label.size
            if box.height < 1.3 * label.size and 0.7 * box.height < box.width < 3.5 * label.size
            if not any(mark.contains_center(box) and not mark.contains_center(label.bounds) for mark in marks)
        ]
        return max(swatches)[1] if swatches else None

    def _sample_swatch(self, x0: float, x1: float, y: float) -> Color | None:
        row = int(y / COLOR_REDUCTION)
        strip = self.pixels[max(row - 2, 0) : row + 3, int(x0 / COLOR_REDUCTION) : int(x1 / COLOR_REDUCTION)].astype(
            np.int32
        )
        if strip.shape[0] < 3 or strip.shape[1] < 4:
            return None
        contrast = np.abs(strip - strip[0, -1]).sum(axis=2)
        best_row = len(strip) // 2
        if contrast[best_row].sum() < 0.7 * contrast.sum(axis=1).max():
            best_row = int(contrast.sum(axis=1).argmax())  # a line sample is thin
        columns = np.flatnonzero(contrast[best_row] > max(24, 0.3 * contrast[best_row].max()))
        if len(columns) < 3 or columns[-1] < 0.35 * strip.shape[1]:
            return None
        return tuple(np.sort(strip[best_row, columns], axis=0)[len(columns) // 2].tolist())


def index_colors(colors: Sequence[Color]) -> tuple[list[Color], list[int]]:
    """Return the distinct colors, and the index in them of each of `colors`."""
    palette: list[Color] = []
    indexes = []
    for color in colors:
        index = next(
            (i for i, known in enumerate(palette) if math.dist(color, known) < SAME_COLOR_DISTANCE), len(palette)
        )
        palette += [color] if index == len(palette) else []
        indexes.append(index)
    return palette, indexes


def match_legend(palette: Sequence[Color], entries: Sequence[LegendEntry]) -> list[TextRun | None]:
    """Return the legend label of each color, where the two are clearly nearest to each other."""
    labels: list[TextRun | None] = []
    for color in palette:
        ranked = sorted(entries, key=lambda entry: math.dist(color, entry.color))
        distances = [math.dist(color, entry.color) for entry in ranked[:2]] + [math.inf] * 2
        is_clear = distances[0] < _MAX_LEGEND_DISTANCE and distances[1] > 1.5 * distances[0] + 4
        is_mutual = (
            is_clear
            and min(math.dist(other, ranked[0].color) for other in palette) >= distances[0] - SAME_COLOR_DISTANCE / 2
        )
        labels.append(ranked[0].label if is_mutual else None)
    return labels


def measure_gap(phrase: TextRun, box: Box) -> float:
    """Return the distance of `phrase` from `box` in line heights. It is negative if they overlap."""
    return max(box.x0 - phrase.x1, phrase.x0 - box.x1, box.y0 - phrase.y1, phrase.y0 - box.y1) / phrase.size


def select_nearby(phrases: Sequence[TextRun], box: Box, distance: float) -> list[TextRun]:
    return [phrase for phrase in phrases if measure_gap(phrase, box) < distance]


def _erase_text(pixels: Pixels, box: Box) -> None:
    """Fill `box` from the edge that best predicts its pixels, since a label can cut a bar or overlap the next one."""
    x0, y0, x1, y1 = (round(value / COLOR_REDUCTION) for value in box)
    if x0 < 1 or y0 < 1 or x1 + 1 >= pixels.shape[1] or x1 <= x0 or y1 <= y0 or y1 > pixels.shape[0]:
        return
    crop = pixels[y0:y1, x0 - 1 : x1 + 1]
    values = crop.astype(np.int16)
    edges = [values[:, :1], values[:, -1:], pixels[y0 - 1 : y0, x0 - 1 : x1 + 1]]
    left, right, top = (int((np.abs(values - edge).max(axis=2) < 16).sum()) for edge in edges)
    crop[:] = edges[2] if top > 1.1 * max(left, right) else edges[left < right]


def _is_within(box: Box, text: Box) -> bool:
    return box.y0 > text.y0 - 3 and box.y1 < text.y1 + 3 and abs(box.x0 - text.x0) < 6 and abs(box.x1 - text.x1) < 6
