"""Renders single glyphs and words, and classifies their shapes."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from folioscope.domain.geometry import Size
from folioscope.imaging.images import rotate_image
from folioscope.ingest.pdf.characters import Rect, rotate_rect
from folioscope.ingest.pdf.covered_text import RenderRegion
from folioscope.ingest.pdf.text_layer import PageFrame

Mask = NDArray[np.bool_]
_GLYPH_PX = 40
_MAX_SIDE_PX = 2000
_NOISE_LEVELS = 30


class GlyphRenderer:
    """Each `rect` is in the upright coordinates of text that the page rotates by `turns`."""

    def __init__(self, frame: PageFrame, render: RenderRegion) -> None:
        self._frame, self._render = frame, render

    def render_image(self, rect: Rect, turns: int, pixels_per_point: float) -> Image.Image:
        sides = [rect[2] - rect[0], rect[3] - rect[1]]
        display_turns = turns - self._frame.quarter_turns
        pixels = [min(max(round(side * pixels_per_point), 1), _MAX_SIDE_PX) for side in sides]
        size = Size(*pixels[:: -1 if display_turns % 2 else 1])
        image = self._render(self._frame.convert_rect(*rotate_rect(rect, -turns)), size, 255)
        return rotate_image(image, display_turns)

    def render_mask(self, rect: Rect, turns: int) -> Mask:
        """The ink of the shape that fills `rect`, cropped to its bounds."""
        left, bottom, right, top = rect
        side = max(right - left, top - bottom)
        margin = 0.04 * side
        padded = (left - margin, bottom - 2 * margin, right + margin, top + 2 * margin)
        return crop_mask(find_ink(self.render_image(padded, turns, _GLYPH_PX / side)))


def find_ink(image: Image.Image, min_contrast: float = 0.35) -> Mask:
    """The pixels that differ from the background, whose level is that of the top and bottom rows.

    `min_contrast` is a fraction of the largest difference.
    """
    gray = np.asarray(image.convert("L"), np.int16)
    contrast = np.abs(gray - np.median(gray[[0, -1]]))
    return np.asarray(contrast > max(min_contrast * contrast.max(), _NOISE_LEVELS))


def crop_mask(mask: Mask) -> Mask:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return mask[y : y + height, x : x + width]


def read_check_box(mask: Mask) -> bool | None:
    """Whether the square in `mask` has a mark in it, or None if `mask` is not a check box."""
    height, width = mask.shape
    if min(height, width) < 12 or not 0.8 < width / height < 1.25:
        return None
    band = max(height, width) // 5
    rows, columns = slice(band, height - band), slice(band, width - band)
    sides = (mask[:band, columns], mask[-band:, columns], mask[rows, :band].T, mask[rows, -band:].T)
    # Each side has one straight line of ink, which a round or slanted letter lacks.
    if min(side.mean(axis=1).max() for side in sides) < 0.9 or not _has_corners(mask):
        return None
    coverage = mask[height // 4 : -(height // 4), width // 4 : -(width // 4)].mean()
    return None if coverage > 0.92 else bool(coverage > 0.06)


def _has_corners(mask: Mask) -> bool:
    """A circle covers 79% of its bounds."""
    hull = cv2.convexHull(np.argwhere(mask).astype(np.int32))
    return bool(cv2.contourArea(hull) > 0.88 * (mask.shape[0] - 1) * (mask.shape[1] - 1))


def compute_similarity(mask: Mask, other: Mask) -> float:
    """The correlation of two glyphs at equal size, or 0 if their proportions differ."""
    if not mask.size or not other.size:
        return 0
    # The constant keeps the thickness of a thin bar from deciding.
    ratios = [(glyph.shape[1] + 4) / (glyph.shape[0] + 4) for glyph in (mask, other)]
    if max(ratios) > 1.4 * min(ratios):
        return 0
    first, second = (
        cv2.GaussianBlur(
            np.pad(cv2.resize(glyph.astype(np.float32), (16, 16), interpolation=cv2.INTER_AREA), 2), (5, 5), 1
        )
        for glyph in (mask, other)
    )
    return float(cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED)[0, 0])
