"""Extracts the words of a PDF page's text layer, with boxes in the coordinates of the displayed page."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from folioscope.domain.geometry import Box
from folioscope.domain.pages import Word
from folioscope.domain.scripts import is_unspaced
from folioscope.imaging.boxes import rotate_box
from folioscope.ingest.pdf.characters import LINE_END_HYPHEN, PageCharacters

_TOKEN = re.compile(r"\n|[☐☑☒]|[^\s\x02☐☑☒]+\x02?")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_TYPOGRAPHIC_HYPHEN = re.compile("[\u2010\u2011](?=\r\n)")


class PageFrame(NamedTuple):
    """Converts PDFium's rectangles, which ignore /Rotate and /CropBox and have a bottom-left origin, to page boxes."""

    left: float
    top: float
    width: float
    height: float
    quarter_turns: int

    @classmethod
    def from_page(cls, page: Any) -> "PageFrame":
        left, bottom, right, top = page.get_bbox()
        return cls(left, top, (right - left) or 1, (top - bottom) or 1, page.get_rotation() // 90)

    def convert_rect(self, left: float, bottom: float, right: float, top: float) -> Box:
        x0, x1 = (left - self.left) / self.width, (right - self.left) / self.width
        return rotate_box(
            Box(x0, (self.top - top) / self.height, x1, (self.top - bottom) / self.height), self.quarter_turns
        )


def read_words(
    page: Any,
    frame: PageFrame | None = None,
    is_hidden: Callable[[Any, int], bool] | None = None,
    repair: Callable[[PageCharacters], None] | None = None,
) -> list[Word]:
    """`is_hidden` is called for each character with PDFium's text page and the character's index.

    `repair` edits the visible characters before they are split into words.
    """
    with contextlib.closing(page.get_textpage()) as text_page:
        characters = PageCharacters(text_page.raw, is_hidden)
        if repair:
            repair(characters)
    return _build_words(characters, frame or PageFrame.from_page(page))


def _build_words(characters: PageCharacters, frame: PageFrame) -> list[Word]:
    parts = [characters.parts[index] for index in characters.order.tolist()]
    text = _TYPOGRAPHIC_HYPHEN.sub("-", "".join(parts))
    spans = list(_iter_word_spans(text))
    bounds = np.array(spans, np.intp).reshape(-1, 3)[:, :2]
    indexes = np.repeat(characters.order, list(map(len, parts)))
    # The extra row makes the end of the last word a valid index.
    character_rects = np.vstack([characters.page_rects[indexes], np.zeros(4)])
    lows, highs = (function.reduceat(character_rects, bounds.ravel())[::2] for function in (np.minimum, np.maximum))
    rects = np.hstack([lows[:, :2], highs[:, 2:]])
    boxes = np.column_stack(frame.convert_rect(*rects.T))
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    is_on_page = ((centers >= 0) & (centers <= 1) & (boxes[:, 2:] > boxes[:, :2])).all(axis=1)
    return [
        Word(word, Box(*corners), line_index)
        for (start, end, line_index), corners in itertools.compress(
            zip(spans, boxes.clip(0, 1).round(5).tolist(), strict=True), is_on_page
        )
        if (word := _normalize_word(text[start:end]))
    ]


def _iter_word_spans(text: str) -> Iterator[tuple[int, int, int]]:
    """The start, the end and the line index of each word."""
    line_index = 0
    for token in _TOKEN.finditer(text):
        for start, end in split_unspaced(text, *token.span()) if token[0] != "\n" else ():
            yield start, end, line_index
        line_index += token[0][-1] in ("\n", LINE_END_HYPHEN)


def split_unspaced(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield each character of an unspaced script as its own span, so that a citation's box can be precise."""
    if not text[start:end].isascii():
        for index in range(start + 1, end):
            if is_unspaced(text[index]) or is_unspaced(text[index - 1]):
                yield start, index
                start = index
    yield start, end


def _normalize_word(word: str) -> str:
    word = word.replace(LINE_END_HYPHEN, "-").replace("\xad", "")
    if word.isascii():
        return word
    word = word.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # PDFium returns surrogate halves
    return unicodedata.normalize("NFC", _LIGATURE.sub(lambda glyph: unicodedata.normalize("NFKC", glyph[0]), word))
