"""Reads a label that is followed, on its line or below it, by options with a check box on the left of each."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from folioscope.structure.forms import FormField
from folioscope.structure.phrases import Row, TextRun, WordBox, create_phrase, merge_phrases
from folioscope.structure.raster import PageRaster

_EMPTY_BOX = re.compile(r"[\u2610\u25a1\u274f\u2751]|\[ ?\]")
_CHECKED_BOX = re.compile(r"[\u2611\u2612]|\[[xX\u2713\u2714]\]")
_CHECK_MARK = re.compile(r"[xX\u2713-\u2718]")
_MAX_LABEL_WORD_COUNT = 14
_MAX_OPTION_WORD_COUNT = 6
_MIN_CHECKED_INK_FRACTION = 0.12


class _Option(NamedTuple):
    text: TextRun
    is_checked: bool


def find_check_box_fields(rows: Sequence[Row], raster: PageRaster) -> tuple[list[FormField], set[int]]:
    """Return a field for each label with a checked option, and the word indexes of all labels and options."""
    fields: list[FormField] = []
    words: set[int] = set()
    for index, row in enumerate(rows):
        tokens = [token for phrase in row for token in phrase.tokens]
        ends = [i + 1 for i, token in enumerate(tokens[:_MAX_LABEL_WORD_COUNT]) if token.text[-1] in ":?"]
        if len(ends) != 1 or not tokens[0].text[0].isalnum():
            continue
        options = _parse_options(tokens[ends[0] :], raster)
        if not options and ends[0] < len(tokens):
            continue
        for above, below in itertools.pairwise(rows[index:]):
            line = [token for phrase in below for token in phrase.tokens]
            if below[0].y0 - above[0].y1 > 1.5 * below[0].size or not (more := _parse_options(line, raster)):
                break
            options, tokens = [*options, *more], [*tokens, *line]
        if len(options) > 1:
            words.update(token.word_index for token in tokens)
            if checked := [option.text for option in options if option.is_checked]:
                value = merge_phrases(checked)
                value.text = ", ".join(option.text for option in checked)
                fields.append(FormField(create_phrase(tokens[: ends[0]]), value))
    return fields, words


def _parse_options(tokens: Sequence[WordBox], raster: PageRaster) -> list[_Option]:
    """Return nothing unless `tokens` start with a check box."""
    groups: list[tuple[bool, list[WordBox]]] = []
    tokens = [token for token in _join_brackets(tokens) if not _is_mark_in_box(token, tokens, raster)]
    for index, token in enumerate(tokens):
        if _EMPTY_BOX.fullmatch(token.text) or _CHECKED_BOX.fullmatch(token.text):
            groups.append((_CHECKED_BOX.fullmatch(token.text) is not None, []))
            continue
        has_space = index == 0 or token.x0 - tokens[index - 1].x1 > token.y1 - token.y0
        if has_space and (not groups or groups[-1][1]) and (is_checked := _read_drawn_box(token, raster)) is not None:
            groups.append((is_checked, []))
        if not groups or token.text.endswith(":"):
            return []
        groups[-1][1].append(token)
    if not all(0 < len(words) <= _MAX_OPTION_WORD_COUNT for _, words in groups):
        return []
    return [_Option(create_phrase(words), is_checked) for is_checked, words in groups]


def _join_brackets(tokens: Sequence[WordBox]) -> list[WordBox]:
    """An empty pair of brackets is two words."""
    joined: list[WordBox] = []
    for token in tokens:
        if joined and joined[-1].text == "[" and token.text == "]":
            joined[-1] = joined[-1]._replace(text="[]", x1=token.x1)
        else:
            joined.append(token)
    return joined


def _is_mark_in_box(mark: WordBox, tokens: Sequence[WordBox], raster: PageRaster) -> bool:
    if not _CHECK_MARK.fullmatch(mark.text):
        return False
    following = next((token for token in tokens if token.x0 > mark.x0), None)
    return following is not None and _read_drawn_box(following, raster) is not None


def _read_drawn_box(token: WordBox, raster: PageRaster) -> bool | None:
    """Return whether the square outline left of `token` has a mark in it, or None if there is no such outline."""
    size = token.y1 - token.y0
    crop = raster.gray[
        max(round(token.y0 - 0.4 * size), 0) : max(round(token.y1 + 0.4 * size), 0),
        max(round(token.x0 - 2.4 * size), 0) : max(round(token.x0), 0),
    ]
    if not crop.size:
        return None
    ink = cv2.threshold(crop, 180, 1, cv2.THRESH_BINARY_INV)[1]
    for contour in cv2.findContours(ink, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        is_square = abs(width - height) <= 0.15 * height and cv2.contourArea(contour) > 0.95 * (width - 1) * (
            height - 1
        )
        if is_square and max(0.55 * size, 8) < height < 1.5 * size:
            margin = height // 4
            inner = ink[y + margin : y + height - margin, x + margin : x + width - margin]
            return bool(inner.mean() > _MIN_CHECKED_INK_FRACTION)
    return None
