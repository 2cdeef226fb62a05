"""Tells the role of a printed line near the columns of an aligned table: header, section, record or title."""

import statistics
from collections.abc import Sequence

from folioscope.structure import lexicon
from folioscope.structure.phrases import Row
from folioscope.structure.raster import PageRaster
from folioscope.structure.tables.columns import Column, find_nearest, find_overlapping
from folioscope.structure.tables.grid import is_data_row, is_numeric_column


def is_body_start(row: Row) -> bool:
    return is_data_row(row) and not (len(row) < 4 and lexicon.BULLET.fullmatch(row[0].text))


def is_over_values(row: Row, columns: Sequence[Column]) -> bool:
    """Whether `row` has text above the value columns, and no text that runs from the first column into them."""
    boundary = (columns[0].x1 + columns[1].x0) / 2
    headers = [phrase for phrase in row if phrase.center_x > columns[0].x1 and phrase.x1 > boundary]
    if not headers or headers[0].x0 > columns[-1].x1 + (4 if len(row) == len(columns) else 1) * headers[0].size:
        return False
    if len(row) == 1 and headers[0].text.endswith(".") and len(headers[0].tokens) > 5:
        return False
    if len(row) == 1 and headers[0].x1 < columns[1].x0 - 2 * headers[0].size:
        return False
    return headers[0].x0 > min(columns[0].x1, columns[1].x0 - 6 * headers[0].size) - (len(row) > 1) * headers[0].size


def is_title(row: Row, below: Row, columns: Sequence[Column], page_width: int) -> bool:
    """Whether `row` is one line that is centered on the page or the whole table rather than on the value columns."""
    if len(row) > 1 or (
        lexicon.PERIOD_HEADER.search(row[0].text) and len(row[0].tokens) < 8 and row[0].x0 > columns[0].x1
    ):
        return False
    table_offset, value_offset = (
        abs(row[0].center_x - (x0 + columns[-1].x1) / 2) for x0 in (columns[0].x0, columns[1].x0)
    )
    is_on_page_center = abs(row[0].center_x - page_width / 2) < 0.25 * row[0].size
    is_apart = row[0].size > 1.05 * below[-1].size or below[0].y0 - row[0].y1 > 0.7 * row[0].size
    is_on_table_center = table_offset < min(2.5 * row[0].size, 0.5 * value_offset)
    return (is_on_table_center or (is_on_page_center and is_apart and len(below) > 1)) and len(row[0].text) > 8


def is_body_row(header_rows: Sequence[Row], columns: Sequence[Column]) -> bool:
    """Whether the last of `header_rows` is a section row, or a record without a number, below the real header."""
    row = header_rows[-1]
    if not is_over_values(row, columns):
        return True
    has_full_header = any(len(above) >= len(columns) for above in header_rows[:-1])
    numeric = [column for column in columns[1:] if is_numeric_column(column.cells)]
    return (
        has_full_header
        and len(row) > 1
        and not any(find_overlapping(numeric, phrase) for phrase in row)
        and (row[0].x0 < columns[0].x1 and row[0].y0 - header_rows[-2][0].y1 > 0.3 * row[0].size)
    )


def is_section_row(body: Sequence[Row], columns: Sequence[Column]) -> bool:
    """For a table without a header: whether its first line is a section row rather than a title."""
    label, below = body[0][0], body[1][0]
    return label.size < 1.1 * below.size and label.x1 < columns[1].x0 and not label.text.endswith(".")


def is_header_row(row: Row, columns: Sequence[Column]) -> bool:
    """Whether `row` starts another table or a paragraph, since it has text in the numeric columns."""
    numeric = [column for column in columns[1:] if is_numeric_column(column.cells)]
    if len(row) == 1:
        is_sentence = row[0].text.endswith((".", ":")) and len(row[0].tokens) > 8
        return is_sentence and len(find_overlapping(columns, row[0])) > 1
    nearest = (find_overlapping(columns, phrase) or [find_nearest(columns, phrase)] for phrase in row)
    covered = {index for indexes in nearest for index in indexes if columns[index] in numeric}
    if len(numeric) == 1 and len(columns) == 2:
        return bool(covered) and lexicon.is_period(row[-1].text) and row[0].x0 > columns[0].x1
    return (
        len(covered) > 1
        or 2 * len(covered) > len(numeric)
        or sum(phrase.x0 > columns[0].x1 for phrase in row) >= len(columns) - 1 > len(numeric) * 2
    )


def has_text_over_numbers(row: Row, columns: Sequence[Column]) -> bool:
    """For a row that is set apart from the records above it: whether it is the header of another table."""
    nearest = (columns[find_nearest(columns, phrase)] for phrase in row[1:])
    return any(column is not columns[0] and is_numeric_column(column.cells) for column in nearest)


def has_header_style(rows: Sequence[Row], raster: PageRaster) -> bool:
    """Whether the first row has integers that differ in style from both of the next rows, as no striped record does."""
    return (
        len(rows) > 2
        and all(len(row) > 1 for row in rows[:3])
        and all(phrase.text.isdigit() for phrase in rows[0][1:])
        and not lexicon.is_total(rows[0][0].text)
        and all(raster.has_distinct_style(rows[0][1:], row[1:]) for row in rows[1:3])
    )


def is_field_list(rows: Sequence[Row]) -> bool:
    """Whether each row is a capitalized label and one value."""
    return all(len(row) == 2 and row[0].text[0].isupper() for row in rows)


def is_lone_value(row: Row, above: Row, columns: Sequence[Column]) -> bool:
    """Whether `row` is a value without a label, such as a total or the value of a wrapped label."""
    if len(row) > 1 or not row[0].is_value or lexicon.is_year(row[0].text):
        return False
    return row[0].y0 - above[0].y1 < row[0].size and len(find_overlapping(columns[1:], row[0])) == 1


def is_cell_continuation(above: Row, row: Row, columns: Sequence[Column]) -> bool:
    gap = (row[0].y0 - above[0].y1) / row[0].size
    if gap > 0.45 or any(len(find_overlapping(columns, phrase)) != 1 for phrase in row):
        return False
    if row[0].x0 > columns[0].x1:
        return True
    return gap < -0.25 or lexicon.is_wrapped(above[0].text, row[0].text)


def is_regular(columns: Sequence[Column]) -> bool:
    """Whether most cells share an edge or center with their column. Scattered labels in a diagram do not."""
    if lexicon.LIST_MARKER.fullmatch(columns[0].cells[0].text) and len(columns) == 2:
        return False
    aligned_count = 0
    for column in columns:
        tolerance = 0.6 * column.cells[0].size
        counts = []
        for edges in zip(*((cell.x0, cell.x1, cell.center_x) for cell in column.cells), strict=True):
            median = statistics.median_low(edges)
            counts.append(sum(abs(edge - median) < tolerance for edge in edges))
        if column is columns[0]:
            counts.append(len(column.cells))
        aligned_count += max(counts) if max(counts) > 1 or len(columns[0].cells) == 1 else 0
    return aligned_count >= 0.75 * sum(len(column.cells) for column in columns)
