"""Measures the skew of a scan from the pixels of its words."""

import math
import statistics
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from folioscope.domain.geometry import Size
from folioscope.domain.pages import Word
from folioscope.imaging.boxes import convert_to_pixels
from folioscope.structure.deskew import score_angles

_MAX_SKEW_DEGREES = 15
_MIN_SKEW_DEGREES = 0.15
_LINE_TOLERANCE_DEGREES = 0.8  # the error of an angle that is measured within short lines
_MIN_SCORE_GAIN = 1.05
_WORD_HEIGHT_PX = 24  # larger text is downscaled to this
_BIN_HEIGHT_PX = 0.5
_MIN_EDGE_STRENGTH = 100
_MAX_POINTS = 12_000


def measure_skew(image: Image.Image, words: Sequence[Word]) -> float:
    """Return the angle of the text's rows in radians, clockwise, or 0 if they are level.

    A table also aligns at the angle that puts each label beside the next row's figures. The angle is therefore
    measured within single lines first, and the alignment of whole rows only refines it.
    """
    if len(words) < 2:
        return 0.0
    x, y, weights, line_numbers = _collect_edge_points(image, words)
    if not len(x):
        return 0.0
    line_indexes = np.unique(line_numbers, return_inverse=True)[1]
    local_x, local_y = (
        values - (np.bincount(line_indexes, values) / np.bincount(line_indexes))[line_indexes] for values in (x, y)
    )
    angles = np.radians(np.arange(-_MAX_SKEW_DEGREES, _MAX_SKEW_DEGREES + 0.1, 0.5))
    # Each line gets its own range of bins, so that it aligns only with itself.
    reach = np.zeros(line_indexes.max() + 1)
    np.maximum.at(reach, line_indexes, np.abs(local_y) + np.abs(local_x) * math.tan(angles[-1]) + 2)
    offsets = 2 * np.cumsum(reach) - reach
    line_angle = angles[
        score_angles(local_x, local_y + offsets[line_indexes], angles, _BIN_HEIGHT_PX, weights).argmax()
    ]
    deviations = np.radians(np.arange(-_LINE_TOLERANCE_DEGREES, _LINE_TOLERANCE_DEGREES + 0.01, 0.1))
    angles = np.array([0.0, *(line_angle + deviations)])
    scores = score_angles(x, y, angles, _BIN_HEIGHT_PX, weights)
    angle = float(angles[scores.argmax()])
    is_skewed = abs(angle) >= math.radians(_MIN_SKEW_DEGREES) and scores.max() > _MIN_SCORE_GAIN * scores[0]
    return round(angle, 5) if is_skewed else 0.0


def _collect_edge_points(image: Image.Image, words: Sequence[Word]) -> tuple[NDArray[np.float64], ...]:
    """The x, y, signed vertical gradient and line number of the horizontal edges inside `words`."""
    word_height_px = statistics.median(word.box.height for word in words) * image.height
    gray = image.convert("L").reduce(max(1, round(word_height_px / _WORD_HEIGHT_PX)))
    gradient = cv2.Sobel(np.asarray(gray), cv2.CV_16S, 0, 1)
    parts = []
    for word in words:
        left, top, right, bottom = convert_to_pixels(word.box, Size(*gray.size))
        patch = gradient[top:bottom, left:right]
        rows, columns = np.nonzero(np.abs(patch) > _MIN_EDGE_STRENGTH)
        parts.append(np.stack([columns + left, rows + top, patch[rows, columns], np.full(len(rows), word.line)]))
    points = np.hstack(parts)
    return tuple(points[:, :: points.shape[1] // _MAX_POINTS + 1].astype(np.float64))
