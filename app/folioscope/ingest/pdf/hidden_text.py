"""Removes invisible words from a text layer. They are not evidence, and must not suppress OCR of their region."""

import re

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from folioscope.domain.geometry import Box
from folioscope.domain.pages import Word, group_lines

FLAT_LEVELS = 4
_NOISE_LEVELS = 40  # within a bar that was scanned or compressed as JPEG
_MIN_BAR_CONTRAST = 60
_MIN_PAPER_LEVEL = 128
_ALPHANUMERIC = re.compile(r"[^\W_]")


def filter_visible_words(words: list[Word], image: Image.Image, is_scan: bool) -> list[Word]:
    """Remove the words whose box has a uniform color: white on white, redacted, clipped or in a hidden layer.

    With `is_scan`, also remove those that a bar in the scan partly covers. OCR then reads the remainder.
    """
    pixels = np.asarray(image)
    paper_color = np.median(pixels[::16, ::16], axis=(0, 1)) if is_scan and words else None

    def is_hidden(word: Word) -> bool:
        # The middle of the box, whose edges may reach a neighboring line or beyond a black bar.
        patch = _crop_center(pixels, word.box, 0.4, 0.25)
        if _is_flat(patch):
            return True
        return paper_color is not None and _has_bar(_crop_center(pixels, word.box, 0.5, 0.25), word.text, paper_color)

    visible_words: list[Word] = []
    for line in group_lines(words):
        hidden = {word: is_hidden(word) for word in line if _ALPHANUMERIC.search(word.text)}
        if hidden and all(hidden.values()):
            continue
        visible_words += (
            word for word in line if not (hidden[word] if word in hidden else _is_symbol_hidden(pixels, word))
        )
    return visible_words


def _is_symbol_hidden(pixels: NDArray[np.uint8], word: Word) -> bool:
    """Punctuation may lie outside the middle of its box. An empty checkbox may draw nothing at all."""
    patch = _crop_center(pixels, word.box, 0.5, 0.5)
    return _is_flat(patch) and not (word.text == "[ ]" and patch.min() > _MIN_PAPER_LEVEL)


def _crop_center(pixels: NDArray[np.uint8], box: Box, x_fraction: float, y_fraction: float) -> NDArray[np.uint8]:
    """The pixels within these fractions of the box's width and height on each side of its center."""
    (height, width), (x, y) = pixels.shape[:2], box.center
    radius_x, radius_y = max(x_fraction * box.width * width, 1.5), max(y_fraction * box.height * height, 1.5)
    left, top = max(round(x * width - radius_x), 0), max(round(y * height - radius_y), 0)
    return pixels[top : round(y * height + radius_y), left : round(x * width + radius_x)]


def _is_flat(patch: NDArray[np.uint8]) -> bool:
    if cv2.norm(patch[:, 1:], patch[:, :-1], cv2.NORM_INF) > FLAT_LEVELS:
        return False
    return bool(np.ptp(patch, axis=(0, 1)).max() <= FLAT_LEVELS)


def _has_bar(patch: NDArray[np.uint8], text: str, paper_color: NDArray[np.float64]) -> bool:
    """Whether `patch` has a uniform run, distinct from `paper_color`, that is wider than a character or fills it."""
    height, width = patch.shape[:2]
    if height > width and len(text) > 2:  # a vertical line of text
        patch, height, width = patch.swapaxes(0, 1), width, height
    run_px = min(max(round(1.5 * width / len(text)), height), max(round(0.8 * width), 1))
    lows, highs = patch.min(axis=0), patch.max(axis=0)
    is_solid = (highs - lows).max(axis=1) <= _NOISE_LEVELS
    if np.count_nonzero(is_solid) < run_px:
        return False
    is_solid &= np.abs(lows - paper_color).max(axis=1) >= _MIN_BAR_CONTRAST
    if not is_solid.any():
        return False
    lows, highs, is_solid = (sliding_window_view(column, run_px, axis=0) for column in (lows, highs, is_solid))
    is_uniform = (highs.max(axis=2) - lows.min(axis=2)).max(axis=1) <= _NOISE_LEVELS
    return bool((is_uniform & is_solid.all(axis=1)).any())
