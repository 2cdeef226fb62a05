"""Converts HTML data tables. Tables that only position content, as in most email, are read as running text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from folioscope.ingest.html.dom import parse_integer
from folioscope.ingest.table_layout import find_header_index, is_row_label
from folioscope.ingest.text.blocks import Block, Paragraph, StyledCell, TextSpan, TextTable, get_cell_text

_MAX_DATA_CELL_CHARS = 1000
_MAX_COLUMN_SPAN = 1000  # as in the HTML standard
_MAX_HEADER_ROWS = 6


def is_data_table(table: Any) -> bool:
    rows = _list_rows(table)
    if table.find(".//table") is not None or not any(len(_list_cells(row)) > 1 for row in rows):
        return False
    if table.find(".//th") is not None:
        return True
    cell_lengths = (len("".join(cell.itertext())) for row in rows for cell in _list_cells(row))
    return len(rows) > 1 and (
        len(rows) > 10 or (table.find(".//h1") is None and max(cell_lengths) < _MAX_DATA_CELL_CHARS)
    )


def parse_table(table: Any, parse_element: Callable[[Any], list[Block]]) -> list[Block]:
    """The caption, the table, and then the images of its cells."""
    captions = [block for caption in table.iterchildren("caption") for block in parse_element(caption)]
    row_elements, images = _list_rows(table), list[Block]()

    def parse_cell(element: Any) -> StyledCell:
        blocks = parse_element(element)
        images.extend(block for block in blocks if not isinstance(block, Paragraph))
        spans = [span for block in blocks if isinstance(block, Paragraph) for span in (TextSpan("\n"), *block.spans)]
        return StyledCell(spans[1:], min(parse_integer(element.get("colspan"), 1) or 1, _MAX_COLUMN_SPAN))

    header_row_count = _count_header_rows(row_elements)
    rows = _limit_column_spans(list(_expand_row_spans(row_elements, parse_cell, header_row_count)))
    is_filled = [any(cell.spans for cell in row) for row in rows]
    header_row_count = sum(is_filled[:header_row_count])
    rows = [row for row, has_text in zip(rows, is_filled, strict=True) if has_text]
    if not header_row_count and rows and max(map(len, rows)) > 2:  # exports rarely mark their header
        header_row_count = find_header_index([get_cell_text(cell) for cell in row] for row in rows) + 1
    return [*captions, *([TextTable(rows, header_row_count)] if rows else []), *images]


def _list_rows(table: Any) -> list[Any]:
    return [*table.xpath("thead/tr"), *table.xpath("tr | tbody/tr"), *table.xpath("tfoot/tr")]


def _list_cells(row: Any) -> list[Any]:
    return list(row.iterchildren("td", "th"))


def _count_header_rows(rows: Sequence[Any]) -> int:
    for index, row in enumerate(rows[: _MAX_HEADER_ROWS + 1]):
        if row.getparent().tag != "thead" and any("".join(cell.itertext()).strip() for cell in row.iterchildren("td")):
            return index
    return 1


def _expand_row_spans(
    rows: Sequence[Any], parse_cell: Callable[[Any], StyledCell], header_row_count: int
) -> Iterator[list[StyledCell]]:
    """A label that spans rows is repeated in each, since a page break may fall between them."""
    spanning: dict[int, tuple[StyledCell, int]] = {}  # by column: the continuation, and the index of its last row
    for row_index, row in enumerate(rows):
        spanning = {column: entry for column, entry in spanning.items() if entry[1] >= row_index}
        elements, cells, column = _list_cells(row)[::-1], [], 0
        last_spanning_column = max(spanning, default=-1)
        while elements or column <= last_spanning_column:
            if column in spanning:
                cell = spanning[column][0]
            elif elements:
                cell = parse_cell(element := elements.pop())
                is_label = row_index >= header_row_count and is_row_label(get_cell_text(cell))
                last_row_index = row_index + (parse_integer(element.get("rowspan"), 1) or len(rows)) - 1
                spanning[column] = cell if is_label else StyledCell([], cell.column_span), last_row_index
            else:
                cell = StyledCell([])
            cells.append(cell)
            column += cell.column_span
        yield cells


def _limit_column_spans(rows: list[list[StyledCell]]) -> list[list[StyledCell]]:
    """Authors write colspan="100" for a cell that extends to the last column."""
    last_starts = [sum(cell.column_span for cell in row[:-1]) for row in rows]
    column_count = max(last_starts) + 1
    return [
        [*row[:-1], StyledCell(row[-1].spans, min(row[-1].column_span, column_count - start))] if row else row
        for row, start in zip(rows, last_starts, strict=True)
    ]
