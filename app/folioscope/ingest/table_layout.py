"""Estimates the size of table cells. It overestimates widths, since a narrow cell breaks words."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from folioscope.domain.errors import UnreadableFileError

A4_PT = 595, 842
MARGIN_PT = 40
MAX_PAGE_PT = 14_400  # the maximum that PDF viewers accept
LINE_PITCH = 1.3
PADDING_PT = 10
_WRAP_WIDTH_EM = 30
_MAX_WORD_EM = 60
_MAX_COLUMN_PT = 2800  # LibreOffice's limit
_HEADER_SEARCH_ROWS = 10
_MAX_LABEL_CHARS = 80
_AMOUNT = re.compile(r"(?:[A-Z]{3})?\W*(\d[\d\W]*\w*\W*)?")


def estimate_width_em(text: str) -> float:
    return sum(map(_estimate_character_em, text))


def estimate_width_pt(text: str, font_pt: float) -> float:
    """Short text gets one line. Longer text wraps, and very long text gets a roughly square cell."""
    widest_line = max(map(estimate_width_em, text.split("\n")))
    if widest_line > _WRAP_WIDTH_EM:
        widest_word = min(max(map(estimate_width_em, text.split()), default=0), _MAX_WORD_EM)
        widest_line = min(widest_line, max(_WRAP_WIDTH_EM, widest_word, math.sqrt(2 * estimate_width_em(text))))
    return min(widest_line * font_pt + PADDING_PT, _MAX_COLUMN_PT)


def estimate_height_pt(text: str, font_pt: float, width_pt: float) -> float:
    available_em = max((width_pt - PADDING_PT) / font_pt, 1) + 0.01
    return (
        sum(max(1, math.ceil(estimate_width_em(line) / available_em)) for line in text.split("\n"))
        * font_pt
        * LINE_PITCH
    )


def compute_page_size_pt(content_width_pt: float, content_height_pt: float = 0) -> tuple[float, float]:
    """A4, enlarged to fit `content_width_pt` and an unbreakable `content_height_pt`."""
    width = min(max(A4_PT[0], content_width_pt + 2 * MARGIN_PT), MAX_PAGE_PT)
    return width, min(max(A4_PT[1], content_height_pt + 4 * MARGIN_PT), MAX_PAGE_PT)


def build_too_wide_error(column_count: int) -> UnreadableFileError:
    message = f"A table with {column_count:,} columns is too wide to show its rows whole."
    return UnreadableFileError("too_many_columns", message, "Split the table.")


def find_header_index(rows: Iterable[Sequence[str]]) -> int:
    """The first row with more than half as many non-empty cells as the fullest leading row. This skips titles."""
    filled_counts = [
        sum(bool(cell.strip()) for cell in row) for row, _ in zip(rows, range(_HEADER_SEARCH_ROWS), strict=False)
    ]
    return next((index for index, count in enumerate(filled_counts) if count > max(filled_counts) / 2), 0)


def is_row_label(text: str) -> bool:
    """Whether a vertically merged cell may be repeated in each row. A repeated amount would look like the row's own."""
    is_year = re.fullmatch(r"(19|20)\d\d", text.strip()) is not None
    return is_year or (len(text) <= _MAX_LABEL_CHARS and not _AMOUNT.fullmatch(text.strip()))


def _estimate_character_em(character: str) -> float:
    if character in "MWmw@%" or (character > "\u10ff" and unicodedata.east_asian_width(character) in "WF"):
        return 1.05
    return 0.4 if character in " .,:;'|il" else 0.8 if character.isupper() else 0.68
