"""Pixel tests that tell text from pictures, whatever its script."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

_MIN_CONTRAST = 40
_MIN_SEPARABILITY = 0.7  # the share of the gray variance that two levels explain; about 0.64 for noise
_MIN_GLYPH_HEIGHT = 0.2  # of the line's height; dot leaders and underlines are lower
_MAX_RULE_THICKNESS = 0.1  # of the line's height
_MIN_RUN_HEIGHT_PX, _MAX_RUN_HEIGHT_PX = 6, 120
_ANALYSIS_SIDE_PX = 1800
_MIN_WRITING_LENGTH = 20  # in multiples of the text's height
_MIN_PAPER_LEVEL, _MIN_PAPER_SHARE = 150, 0.7


def extract_ink(gray: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """The mask of the glyph pixels in a crop of text, dark or light. It is empty unless the crop has two tones."""
    is_light = gray > cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)[0]
    light_share = float(is_light.mean())
    if 0 < light_share < 1:
        contrast = gray[is_light].mean() - gray[~is_light].mean()
        if (
            contrast >= _MIN_CONTRAST
            and light_share * (1 - light_share) * contrast**2 >= _MIN_SEPARABILITY * gray.var()
        ):
            return is_light if light_share < 0.5 else ~is_light
    return np.zeros_like(is_light)


def erase_rules(gray: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A copy of a line's crop without the thin shapes at its edges, which are parts of a table's rules."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(extract_ink(gray).view(np.uint8))
    (left, top, width, height, area), (crop_height, crop_width) = stats.T, gray.shape
    is_at_side, thickness = (left == 0) | (left + width == crop_width), _MAX_RULE_THICKNESS * crop_height
    is_cut_off = ((top == 0) | (top + height == crop_height)) & (width >= crop_height / 2)
    is_horizontal = (is_cut_off | (is_at_side & (width >= min(1.5 * crop_height, crop_width)))) & (
        area <= thickness * width
    )
    is_rule = (is_horizontal | (is_at_side & (width <= thickness)))[labels] & (labels > 0)
    return np.where(cv2.dilate(is_rule.view(np.uint8), np.ones((5, 5), np.uint8)), np.uint8(np.median(gray)), gray)


def find_glyph_columns(ink: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which columns of a line's `ink` belong to shapes as tall as letters."""
    columns = np.zeros(ink.shape[1], bool)
    for left, _, width, height, _ in cv2.connectedComponentsWithStats(ink.view(np.uint8))[2][1:].tolist():
        columns[left : left + width] |= height >= _MIN_GLYPH_HEIGHT * ink.shape[0]
    return columns


def has_letter_strokes(ink: NDArray[np.bool_]) -> bool:
    """Whether `ink` varies both along the line and across it, unlike a bar, a rule or a bar code."""
    height, width = ink.shape
    stroke_count = np.count_nonzero(ink[:, 1:] & ~ink[:, :-1], axis=1).max(initial=0)
    crossing_count = np.count_nonzero(np.count_nonzero(ink[1:] & ~ink[:-1], axis=0) > 1)
    return bool(stroke_count >= max(3, width / height) and crossing_count >= 0.08 * width)


def has_writing(image: Image.Image, is_scan: bool) -> bool:
    """Whether a page shows rows of letters or, if it `is_scan`, marks on paper. A photo and a blank page do not."""
    gray = np.asarray(image.convert("L"))
    paper_level = float(np.median(gray[::8, ::8]))
    if np.mean(np.abs(gray[::8, ::8] - paper_level) < _MIN_CONTRAST / 2) < _MIN_PAPER_SHARE:
        return False
    if sum(measure_text_runs(image)) >= _MIN_WRITING_LENGTH:
        return True
    if not is_scan or paper_level < _MIN_PAPER_LEVEL:
        return False
    stats = cv2.connectedComponentsWithStats((gray < paper_level - _MIN_CONTRAST).view(np.uint8))[2][1:]
    left, top, width, height, area = stats.T
    is_inside = (left > 0) & (top > 0) & (left + width < image.width) & (top + height < image.height)
    is_solid_object = (height > _MAX_RUN_HEIGHT_PX) & (area > 0.25 * width * height)
    is_mark = is_inside & (height >= _MIN_RUN_HEIGHT_PX) & (area > 30)
    return bool(width[is_mark].sum() >= image.width / 2 and not is_solid_object[is_inside].any())


def measure_text_runs(image: Image.Image) -> list[float]:
    """The length, in multiples of its height, of each horizontal run of shapes that looks like a word or a line."""
    gray = np.asarray(image.convert("L").reduce(max(1, round(min(image.size) / _ANALYSIS_SIDE_PX))))
    edges = (cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > _MIN_CONTRAST).view(np.uint8)
    for rule_shape in ((1, 2 * _MAX_RUN_HEIGHT_PX), (_MAX_RUN_HEIGHT_PX, 1)):  # a table's rules would join its cells
        edges[cv2.morphologyEx(edges, cv2.MORPH_OPEN, np.ones(rule_shape, np.uint8)) > 0] = 0
    runs = cv2.morphologyEx(edges, cv2.MORPH_CLOSE, np.ones((1, 15), np.uint8))
    lengths = []
    for left, top, width, height, area in cv2.connectedComponentsWithStats(runs)[2][1:].tolist():
        if _MIN_RUN_HEIGHT_PX <= height <= _MAX_RUN_HEIGHT_PX and width >= 2 * height and area > 0.3 * width * height:
            margin = height // 4 + 1
            if has_letter_strokes(extract_ink(gray[max(top - margin, 0) : top + height + margin, left : left + width])):
                lengths.append(width / height)
    return lengths
