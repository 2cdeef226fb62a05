"""Rejects grids that arise by chance: from the labels of a diagram, from an index or from justified text."""

import re

from folioscope.structure import lexicon
from folioscope.structure.phrases import TextRun
from folioscope.structure.tables.grid import Grid, is_note_reference, is_numeric_column

_MAX_HEADER_DEPTH = 4
_MAX_HEADER_WORD_COUNT = 24
_MAX_LABEL_WORD_COUNT = 40
_STRAY_SYMBOL = re.compile(r"[|~^\\{}_]|^[^\w(\[$%#\u20ac\u00a3\u201c\"<>+*.-]|[(]$")
_CHECK_MARK = re.compile(r"[\u2713-\u2718\u2022\u25a0-\u25ff\u2610-\u2612\ue000-\uf8ff]+")


def is_legible(grid: Grid) -> bool:
    """Whether the cells are mostly filled, and with whole texts rather than fragments or stray symbols."""
    records = [row for row in grid.rows if any(row[1:])]
    filled_count = sum(cell is not None for row in records for cell in row)
    if not records or filled_count < 0.35 * len(records) * len(grid.headers):
        return False
    if any(
        len(path) > _MAX_HEADER_DEPTH or any(len(p.tokens) > _MAX_HEADER_WORD_COUNT for p in path)
        for path in grid.headers
    ):
        return False
    phrases = set(grid.iter_phrases())
    return sum(map(_is_fragment, phrases)) <= 0.2 * len(phrases)


def is_numeric_table(grid: Grid) -> bool:
    """The stricter check for a grid that has no rules to confirm it."""
    records = [row for row in grid.rows if any(row[1:])]
    if not is_legible(grid) or sum(cell is not None for row in records for cell in row) < 0.55 * len(records) * len(
        grid.headers
    ):
        return False
    columns = [grid.get_column(index) for index in range(len(grid.headers))]
    if not any(is_numeric_column(column) and 2 * len(column) >= len(records) for column in columns[1:]) and not all(
        map(is_numeric_column, columns[1:])
    ):
        return False
    if any(_is_quantity(header) for path in grid.headers for header in path[:-1]) or len(grid.headers[0]) > 2:
        return False
    if len(records) == 1 and not _is_single_record_table(grid):
        return False
    number_count = sum(map(_is_quantity, columns[0]))
    if 2 * number_count >= len(columns[0]):  # an index column, whose table has complete headers and rows
        return (
            all(grid.headers)
            and number_count >= max(len(records) - 1, 2)
            and not any(_is_quantity(path[-1]) for path in grid.headers[:1])
        )
    labeled_count = sum(any(cell and not _is_quantity(cell) for cell in row[:2]) for row in records)
    return number_count <= 0.25 * len(columns[0]) and 2 * labeled_count >= len(records)


def is_text_table(grid: Grid) -> bool:
    """Wrapped labels that are side by side, as above the bars of a chart, continue in lowercase in the first row."""
    is_wrapped = all(
        cell is not None and cell.text[0].islower() and len(cell.tokens) > 1 and len(path[-1].tokens) > 2
        for cell, path in zip(grid.rows[0], grid.headers, strict=True)
    )
    return not is_wrapped and is_legible(grid)


def _is_single_record_table(grid: Grid) -> bool:
    """One line with a number is also a running footer, or a line of text that ends with a number."""
    label = grid.rows[-1][0]
    if not all(grid.headers[1:]) or label is None or len(label.tokens) > _MAX_LABEL_WORD_COUNT or len(grid.rows) > 2:
        return False
    headers = [path[-1] for path in grid.headers[1:]]
    is_near = grid.rows[0][0] is not None and grid.rows[0][0].y0 - headers[0].y1 < 1.5 * label.size
    return is_near and not any(header.text[0].islower() or _is_fragment(header) for header in headers)


def _is_quantity(phrase: TextRun) -> bool:
    return phrase.is_number and not lexicon.is_year(phrase.text) and not is_note_reference(phrase, phrase)


def _is_fragment(phrase: TextRun) -> bool:
    text = phrase.text
    if phrase.is_value or _CHECK_MARK.fullmatch(text):
        return False
    if len(phrase.tokens) > 3 and not text.endswith(","):
        return text.count("(") != text.count(")") and not lexicon.LIST_MARKER.match(text)
    has_stray_symbol = _STRAY_SYMBOL.search(text) is not None and not text.isidentifier()
    is_unfinished = text.endswith(",") and not lexicon.has_digit(text)
    return has_stray_symbol or is_unfinished or text.count("(") != text.count(")") or not any(map(str.isalnum, text))
