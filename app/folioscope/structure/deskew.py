"""Converts words to tokens in upright pixel coordinates, correcting the skew of a scan."""

import itertools
import math
import statistics

import numpy as np
from numpy.typing import NDArray

from folioscope.domain.geometry import Box, Size, enclose_boxes
from folioscope.domain.pages import PageContent
from folioscope.structure.phrases import TextRun, WordBox

_Vector = NDArray[np.float64]
_MAX_SKEW_DEGREES = 4
_MIN_WORD_COUNT = 8
_MIN_ASPECT, _MAX_ASPECT = 1.62, 3.1  # line height divided by mean character width


def build_tokens(content: PageContent) -> tuple[list[WordBox], float]:
    """Return the tokens, and the angle in radians by which they were rotated about the page center."""
    width, height = content.size
    tokens = [
        WordBox(word.text, x0 * width, y0 * height, x1 * width, y1 * height, word, index)
        for index, word in enumerate(content.words)
        for x0, y0, x1, y1 in (word.box,)
        if word.text and x0 < x1 and y0 < y1
    ]
    angle, height_factor = content.skew or _estimate_skew(tokens), _estimate_height_factor(tokens)
    if not angle and height_factor == 1:
        return tokens, 0.0
    boxes = (remove_skew(Box(*token[1:5]), content.size, angle, height_factor) for token in tokens)
    return [token._replace(**box._asdict()) for token, box in zip(tokens, boxes, strict=True)], angle


def remove_skew(box: Box, page_size: Size, angle: float, height_factor: float = 1.0) -> Box:
    """Return the pixel `box` of a word as it lies on the page once that is rotated about its center to be level."""
    sine, cosine = math.sin(angle), math.cos(angle)
    x, y = (box.x0 + box.x1 - page_size.width) / 2, (box.y0 + box.y1 - page_size.height) / 2
    x, y = x * cosine + y * sine + page_size.width / 2, y * cosine - x * sine + page_size.height / 2
    half_width = box.width / 2
    half_height = height_factor * max(box.height / 2 - half_width * abs(sine), box.height / 4)
    return Box(x - half_width, y - half_height, x + half_width, y + half_height)


def score_angles(x: _Vector, y: _Vector, angles: _Vector, bin_height: float, weights: _Vector | None = None) -> _Vector:
    """Return for each of `angles` how strongly the points concentrate in rows of that slope."""
    scores = np.zeros(len(angles))
    for index, angle in enumerate(angles):
        bins = (y - x * math.tan(angle)) / bin_height
        histogram = np.convolve(np.bincount((bins - bins.min()).astype(np.int64), weights), (1, 2, 3, 2, 1))
        scores[index] = histogram @ histogram
    return scores


def split_rotated_text(tokens: list[WordBox]) -> tuple[list[WordBox], list[TextRun]]:
    """Return the horizontal tokens, and the lines of vertical or slanted text such as axis labels."""
    horizontal: list[WordBox] = []
    rotated: list[TextRun] = []
    for _, group in itertools.groupby(tokens, key=lambda token: token.word.line):
        line = list(group)
        longest = max(line, key=lambda token: len(token.text))
        is_vertical = len(longest.text) > 3 and longest.y1 - longest.y0 > 1.2 * (longest.x1 - longest.x0)
        is_vertical = is_vertical and all(abs(token.x0 - longest.x0) < longest.x1 - longest.x0 for token in line)
        if is_vertical or _is_slanted(line):
            bounds = enclose_boxes(Box(*token[1:5]) for token in line)
            size = min(longest.x1 - longest.x0, statistics.median_low(token.y1 - token.y0 for token in line))
            rotated.append(TextRun(" ".join(token.text for token in line), line, *bounds, size))
        else:
            horizontal += line
    return horizontal, rotated


def _is_slanted(line: list[WordBox]) -> bool:
    """The boxes of words that rise to the right overlap at a corner."""
    return len(line) > 1 and all(
        left.x0 < right.x0 < left.x1 - 1 and right.y0 < left.y0 - 0.12 * (left.y1 - left.y0) and right.y1 < left.y1
        for left, right in itertools.pairwise(line)
    )


def _estimate_skew(tokens: list[WordBox]) -> float:
    """Return the angle at which the token centers concentrate most in rows. For pages without a measured skew."""
    if len(tokens) < _MIN_WORD_COUNT:
        return 0.0
    boxes = np.array([token[1:5] for token in tokens])
    heights = boxes[:, 3] - boxes[:, 1]
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    order = np.lexsort((x, y.round(1)))
    level_share = np.mean((np.abs(np.diff(y[order])) < 0.1) & (np.diff(x[order]) > 0))
    if level_share > 0.6 or np.sort(np.unique(heights.round(1), return_counts=True)[1])[-3:].sum() > 0.95 * len(tokens):
        return 0.0  # a text layer: exact baselines, or few distinct heights
    bin_height = max(float(np.median(heights)) / 8, 0.5)
    angles = np.radians(np.arange(-10 * _MAX_SKEW_DEGREES, 10 * _MAX_SKEW_DEGREES + 1) / 10)
    scores = score_angles(x, y, angles, bin_height)
    best = int(np.argmax(scores))
    return float(angles[best]) if scores[best] > 1.15 * scores[len(angles) // 2] else 0.0


def _estimate_height_factor(tokens: list[WordBox]) -> float:
    """Return the factor that gives boxes a usual height. OCR pads its boxes, and some fonts state tight ones."""
    samples = [token for token in tokens[:: len(tokens) // 100 + 1] if len(token.text) > 2 and token.text.isascii()]
    if len(samples) < 3:
        return 1.0
    aspect = statistics.median(len(token.text) * (token.y1 - token.y0) / (token.x1 - token.x0) for token in samples)
    if _MAX_ASPECT < aspect < 2 * _MAX_ASPECT:
        return max(2.6 / aspect, 0.55)
    return min(2.1 / aspect, 1.6) if aspect < _MIN_ASPECT else 1.0
