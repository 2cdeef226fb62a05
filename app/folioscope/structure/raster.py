"""Measurements on the page image: ruling lines, stroke widths and colors. The image is decoded on first use."""

import bisect
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
import numpy.typing as npt

from folioscope.domain.geometry import Size
from folioscope.structure.phrases import TextRun, WordBox

Pixels = npt.NDArray[Any]
ImageLoader = Callable[[], bytes]

COLOR_REDUCTION = 2
"""The color image has half the resolution, which is that of JPEG chroma."""
_RULE_STRIDE = 3
_MIN_EDGE_CONTRAST = 18
_MAX_RULE_THICKNESS_PX = 14


class Rule(NamedTuple):
    """A ruling line, or the edge of a shaded area. `position` is y if it is horizontal and x if it is vertical."""

    position: float
    start: float
    end: float


class PageRaster:
    """Coordinates are those of the tokens. Without `load_image` every measurement finds a blank page."""

    def __init__(self, size: Size, skew: float, tokens: Sequence[WordBox], load_image: ImageLoader | None) -> None:
        self.size, self._skew, self._tokens, self._load_image = size, skew, tokens, load_image

    @cached_property
    def gray(self) -> Pixels:
        return self._decode(cv2.IMREAD_GRAYSCALE, (self.size.height, self.size.width))

    @cached_property
    def color(self) -> Pixels:
        height, width = (math.ceil(side / COLOR_REDUCTION) for side in (self.size.height, self.size.width))
        return self._decode(cv2.IMREAD_REDUCED_COLOR_2, (height, width, 3))

    @cached_property
    def horizontal_rules(self) -> list[Rule]:
        return self._find_rules(is_horizontal=True)

    @cached_property
    def vertical_rules(self) -> list[Rule]:
        return self._find_rules(is_horizontal=False)

    def find_rules_between(self, upper_y: float, lower_y: float, x: float) -> list[Rule]:
        """Return the horizontal rules that pass `x` between `upper_y` and `lower_y`."""
        rules = self.horizontal_rules
        start, end = (bisect.bisect(rules, y, key=lambda rule: rule.position) for y in (upper_y, lower_y))
        return [rule for rule in rules[start:end] if rule.start <= x <= rule.end]

    def measure_stroke_width(self, phrases: Sequence[TextRun]) -> float:
        """Return the mean width of the strokes as a fraction of the line height, or 0 without an image."""
        ink = edges = 0.0
        for phrase in phrases:
            crop = self._crop(phrase, margin=0.25)
            if min(crop.shape) < 3 or not any(map(str.isalnum, phrase.text)):
                continue
            background = np.full_like(crop, np.bincount(crop.ravel()).argmax())
            ink += 2 * cv2.norm(crop, background, cv2.NORM_L1) / phrase.size
            edges += cv2.norm(crop[:, 1:], crop[:, :-1], cv2.NORM_L1)
        return ink / edges if edges else 0.0

    def measure_background(self, phrase: TextRun) -> int:
        crop = self._crop(phrase, margin=0.0)
        return int(np.bincount(crop.ravel()).argmax()) if crop.size else 255

    def has_distinct_style(self, phrases: Sequence[TextRun], others: Sequence[TextRun]) -> bool:
        """Whether `phrases` are bolder than `others` or on another background."""
        if abs(self.measure_background(phrases[0]) - self.measure_background(others[0])) > 10:
            return True
        return self.measure_stroke_width(phrases) > 1.2 * self.measure_stroke_width(others) > 0

    def _crop(self, phrase: TextRun, margin: float) -> Pixels:
        top, bottom = round(phrase.y0 + margin * phrase.size), round(phrase.y1 - margin * phrase.size)
        return self.gray[max(top, 0) : max(bottom, 0), max(round(phrase.x0), 0) : max(round(phrase.x1), 0)]

    @cached_property
    def _encoded(self) -> bytes:
        return self._load_image() if self._load_image else b""

    def _decode(self, flag: int, shape: tuple[int, ...]) -> Pixels:
        if not self._encoded:
            return np.full(shape, 255, np.uint8)
        image = cv2.imdecode(np.frombuffer(self._encoded, np.uint8), flag)
        if image is None:
            raise ValueError("load_image returned data that is not a readable image")
        height, width = shape[:2]
        if image.shape != shape:
            image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        if self._skew:
            rotation = cv2.getRotationMatrix2D((width / 2, height / 2), math.degrees(self._skew), 1)
            image = cv2.warpAffine(image, rotation, (width, height), borderMode=cv2.BORDER_REPLICATE)
        return image

    @cached_property
    def _text_cores(self) -> Pixels:
        """The box of the middle of each token, where letters would form false rules."""
        boxes = np.array([token[1:5] for token in self._tokens]).reshape(-1, 4)
        margins = 0.14 * (boxes[:, 3] - boxes[:, 1])
        return np.asarray(np.maximum(boxes + np.outer(margins, (0, 1, 0, -1)) + (1, 0, 0, 0), 0))

    def _find_rules(self, is_horizontal: bool) -> list[Rule]:
        """Search every `_RULE_STRIDE`th column of the image, which is transposed for vertical rules."""
        sampled = self.gray[:, ::_RULE_STRIDE] if is_horizontal else cv2.transpose(self.gray[::_RULE_STRIDE])
        edges = cv2.morphologyEx(np.ascontiguousarray(sampled), cv2.MORPH_GRADIENT, np.ones((3, 1), np.uint8))
        edges = cv2.threshold(edges, _MIN_EDGE_CONTRAST, 255, cv2.THRESH_BINARY)[1]
        cores = self._text_cores if is_horizontal else self._text_cores[:, [1, 0, 3, 2]]
        for start, top, end, bottom in np.ceil(cores / (_RULE_STRIDE, 1, _RULE_STRIDE, 1)).astype(int).tolist():
            edges[top:bottom, start:end] = 0
        if not is_horizontal:  # a crossing rule interrupts the edge, and a row can be lower than the minimum length
            edges = cv2.morphologyEx(edges, cv2.MORPH_CLOSE, np.ones((1, 3), np.uint8))
        line_height = float(np.median(self._text_cores[:, 3] - self._text_cores[:, 1])) / 0.72
        min_length = round(min(max(1.3 * line_height, 18), 60) / _RULE_STRIDE) | 1
        edges = cv2.morphologyEx(edges, cv2.MORPH_OPEN, np.ones((1, min_length), np.uint8))
        rules = []
        for contour in cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            start, offset, length, thickness = cv2.boundingRect(contour)
            if thickness <= _MAX_RULE_THICKNESS_PX:
                rules.append(
                    Rule(offset + thickness / 2, start * _RULE_STRIDE - 1, (start + length) * _RULE_STRIDE - 1)
                )
        return _join_collinear(rules)


def _join_collinear(rules: list[Rule]) -> list[Rule]:
    """Join the pieces into which crossing rules cut a rule."""
    bands: list[list[Rule]] = []
    for rule in sorted(rules):
        if bands and rule.position - bands[-1][0].position <= 3:
            bands[-1].append(rule)
        else:
            bands.append([rule])
    joined: list[Rule] = []
    for band in bands:
        first_index = len(joined)
        for rule in sorted(band, key=lambda rule: rule.start):
            if len(joined) > first_index and rule.start - joined[-1].end <= 4:
                joined[-1] = joined[-1]._replace(end=max(joined[-1].end, rule.end))
            else:
                joined.append(rule)
    return sorted(joined)
