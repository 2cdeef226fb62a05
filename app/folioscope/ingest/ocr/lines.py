"""A text line that the detector found, and the mapping between its level crop and the image."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from folioscope.domain.geometry import WHOLE_PAGE, Box, Size
from folioscope.domain.pages import Word
from folioscope.imaging.boxes import add_margin, convert_from_pixels

_BORDER_PX = 6


@dataclass(frozen=True, eq=False)
class OcrLine:
    corners: NDArray[np.float64]
    """Pixels of the image, clockwise from the top left."""
    words: list[Word]
    score: float
    core: Box
    """The region of its tile whose words are kept."""

    @cached_property
    def is_vertical(self) -> bool:
        width, height = np.ptp(self.corners, axis=0)
        return bool(height >= 1.5 * width)

    @cached_property
    def length(self) -> float:
        """In multiples of its height. One unit holds two or three Latin letters."""
        _, along, across = self._axes
        return float(np.hypot(*along) / max(np.hypot(*across), 1))

    def crop(self, gray: NDArray[np.uint8], height_px: int) -> NDArray[np.uint8]:
        """The level line, scaled to `height_px`. A vertical line is turned clockwise."""
        origin, along, across = self._axes
        width, height = max(round(np.hypot(*along)), 1), max(round(np.hypot(*across)), 1)
        matrix = np.column_stack([along / width, across / height, origin])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        level = cv2.warpAffine(gray, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        size = (max(round(width * height_px / height), 1), height_px)
        interpolation = cv2.INTER_AREA if height > height_px else cv2.INTER_CUBIC
        return np.asarray(cv2.resize(level, size, interpolation=interpolation), np.uint8)

    def locate_span(self, start: float, end: float, size: Size) -> Box:
        """The page box of the part between the fractions `start` and `end` of the line's length."""
        origin, along, across = self._axes
        points = np.array([origin + along * x + across * y for x in (start, end) for y in (0, 1)])
        box = convert_from_pixels([*points.min(axis=0).tolist(), *points.max(axis=0).tolist()], size)
        return box.clip_to(WHOLE_PAGE).round_coordinates()

    def measure_span(self, box: Box, size: Size) -> tuple[float, float]:
        """The fractions of the line's length at which the page box `box` starts and ends."""
        origin, along, _ = self._axes
        points = np.array([(x, y) for x in (box.x0, box.x1) for y in (box.y0, box.y1)]) * size
        fractions = (points - origin) @ along / max(along @ along, 1)
        return float(fractions.min()), float(fractions.max())

    @cached_property
    def _axes(self) -> tuple[NDArray[np.float64], ...]:
        first, second, _, last = np.roll(self.corners, int(self.is_vertical), axis=0)
        return first, second - first, last - first


def collect_words(lines: Iterable[OcrLine], size: Size) -> list[Word]:
    """The words of `lines`, numbered by line, without the duplicates that overlapping tiles produce."""
    words: list[Word] = []
    core, padded_core, previous_words = None, WHOLE_PAGE, list[Word]()
    for line_index, line in enumerate(lines):
        if line.core != core:
            core, padded_core = line.core, add_margin(line.core, size, _BORDER_PX)
            previous_words = [word for word in words if word.box.clip_to(padded_core).area]
        # Adjacent tiles locate a word on their border slightly differently, so both or neither may keep it.
        words += (
            word._replace(line=line_index)
            for word in line.words
            if padded_core.contains_center(word.box)
            and not any(other.box.contains_center(word.box) for other in previous_words)
        )
    return words
