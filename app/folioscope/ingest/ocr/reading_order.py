"""Restores the reading order of OCR lines: on a skewed page, in right-to-left text and in multi-column text."""

import math
import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from folioscope.domain.geometry import Box, Size, enclose_boxes
from folioscope.domain.pages import Word, group_lines, join_words
from folioscope.imaging.boxes import convert_from_pixels, convert_to_pixels
from folioscope.structure.deskew import remove_skew

_MIN_COLUMN_LINES = 5
_MIN_PROSE_LINE_WIDTH = 24  # in Latin characters
_FIRST_WIDE_CHARACTER = "\u2e80"


class _PlacedLine(NamedTuple):
    words: list[Word]
    box: Box
    """Without the page's skew, and mirrored on a right-to-left page."""


def sort_lines(words: Sequence[Word], size: Size, skew: float, *, by_row: bool, by_column: bool) -> list[Word]:
    """Reorder and renumber the lines. The boxes are unchanged, so they still fit the page image.

    `skew` is in radians. Rows are sorted if `by_row` is set, or if the page is skewed or runs right to left.
    """
    is_mirrored = is_right_to_left(join_words(words))
    lines = [_place_line(line, size, skew, is_mirrored) for line in group_lines(words)]
    ordered = _sort_by_row(lines) if by_row or skew or is_mirrored else lines
    ordered = _sort_by_column(ordered) if by_column else ordered
    return [word._replace(line=line_index) for line_index, line in enumerate(ordered) for word in line.words]


def is_right_to_left(text: str) -> bool:
    """Whether right-to-left letters make up a third of the letters. Their words are shorter than Latin ones."""
    counts = Counter(map(unicodedata.bidirectional, text))
    return 2 * (counts["R"] + counts["AL"]) > counts["L"]


def _place_line(words: list[Word], size: Size, skew: float, is_mirrored: bool) -> _PlacedLine:
    boxes = [word.box for word in words]
    if skew:
        boxes = [
            convert_from_pixels(remove_skew(Box(*convert_to_pixels(box, size)), size, skew), size) for box in boxes
        ]
    box = enclose_boxes(boxes)
    return _PlacedLine(words, Box(1 - box.x1, box.y0, 1 - box.x0, box.y1) if is_mirrored else box)


def _sort_by_row(lines: list[_PlacedLine]) -> list[_PlacedLine]:
    rows: list[list[_PlacedLine]] = []
    for line in sorted(lines, key=lambda line: line.box.center[1]):
        first = rows[-1][0].box if rows else None
        if first and math.isclose(first.center[1], line.box.center[1], abs_tol=min(first.height, line.box.height) / 2):
            rows[-1].append(line)
        else:
            rows.append([line])
    return [line for row in rows for line in sorted(row, key=lambda line: line.box.x0)]


def _sort_by_column(lines: list[_PlacedLine]) -> list[_PlacedLine]:
    """Reorders only prose, since tables are read row by row."""
    left_edges = sorted({round(line.box.x0, 2) for line in lines})
    for gutter in (edge - 0.011 for edge in left_edges[1:]):
        ordered: list[_PlacedLine] = []
        band: list[_PlacedLine] = []
        for line in lines:  # a heading or figure that spans the gutter ends the columns above it
            if line.box.x0 < gutter < line.box.x1:
                ordered += [*_split_columns(band, gutter), line]
                band = []
            else:
                band.append(line)
        if (ordered := ordered + _split_columns(band, gutter)) != lines:
            return ordered
    return lines


def _split_columns(band: list[_PlacedLine], gutter: float) -> list[_PlacedLine]:
    left, right = [line for line in band if line.box.x1 <= gutter], [line for line in band if line.box.x0 >= gutter]
    if len(left) < _MIN_COLUMN_LINES or len(right) < _MIN_COLUMN_LINES or not (_is_prose(left) and _is_prose(right)):
        return band
    return left + _sort_by_column(right)


def _is_prose(lines: list[_PlacedLine]) -> bool:
    """Whether `lines` are long and often continue a sentence, unlike table cells."""
    texts = [join_words(line.words) for line in lines]
    widths = [sum(3 if character >= _FIRST_WIDE_CHARACTER else 1 for character in text) for text in texts]
    continuation_count = sum(
        unicodedata.category(text[0]) in ("Ll", "Lo") or text[0] >= _FIRST_WIDE_CHARACTER for text in texts
    )
    return statistics.median(widths) >= _MIN_PROSE_LINE_WIDTH and continuation_count > 0.4 * len(texts)
