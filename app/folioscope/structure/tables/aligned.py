"""Detects tables from the alignment of their cells. Ruling lines are evidence, but are not required."""

import itertools
import math
from collections.abc import Callable, Sequence

from folioscope.structure import lexicon
from folioscope.structure.phrases import Row, TextRun, compute_overlap, group_rows
from folioscope.structure.raster import PageRaster
from folioscope.structure.tables.columns import (
    Column,
    add_row,
    has_conflict,
    infer_columns,
)
from folioscope.structure.tables.grid import Grid, is_data_row, is_numeric_column
from folioscope.structure.tables.headers import assign_headers
from folioscope.structure.tables.line_roles import (
    has_header_style,
    has_text_over_numbers,
    is_body_row,
    is_body_start,
    is_cell_continuation,
    is_field_list,
    is_header_row,
    is_lone_value,
    is_over_values,
    is_regular,
    is_section_row,
    is_title,
)
from folioscope.structure.tables.validation import is_numeric_table, is_text_table
from folioscope.structure.tables.wrapping import attach_centered_labels, build_logical_rows

_MAX_LABEL_ROW_COUNT = 6
_MAX_HEADER_LINE_COUNT = 7
_MAX_ROW_GAP = 3.2  # in line heights
_MAX_SPLIT_DEPTH = 3


def _get_last_gap(rows: Sequence[Row]) -> float:
    return rows[-1][0].y0 - rows[-2][0].y1 if len(rows) > 1 else math.inf


class AlignedTableDetector:
    """Finds the tables of one page region. `obstacles` are phrases that no table can contain."""

    def __init__(self, obstacles: Sequence[TextRun], raster: PageRaster) -> None:
        self._obstacles, self._raster = list(obstacles), raster

    def find_numeric_grids(self, rows: list[Row], depth: int = 0) -> list[Grid]:
        grids: list[Grid] = []
        index = first_free = 0
        while index < len(rows):
            if not is_body_start(rows[index]):
                index += 1
                continue
            end = self._find_body_end(rows, index, is_data_row)
            columns = infer_columns(rows[index:end])
            if len(columns) < 2:
                index = end
                continue
            start = self._find_header_start(rows, index, first_free, columns)
            split_x = (
                self._find_split(rows[start:index], rows[index:end], columns) if depth < _MAX_SPLIT_DEPTH else None
            )
            if split_x is not None:
                for is_right in (False, True):
                    side = [p for row in rows[start:end] for p in row if (p.x0 > split_x) == is_right]
                    grids += self.find_numeric_grids(group_rows(side), depth + 1)
                first_free = end
            elif grid := self._build_numeric_grid(rows[start:index], rows[index:end]):
                grids.append(grid)
                first_free = end
            index = end
        return grids

    def find_text_grids(self, rows: list[Row]) -> list[Grid]:
        """Find aligned rows of any content. The first row of each is taken as its header."""
        grids: list[Grid] = []
        index = 0
        while index < len(rows):
            end = self._find_body_end(rows, index, lambda row: len(row) > 1) if len(rows[index]) > 1 else index + 1
            body = rows[index:end]
            columns = infer_columns(body)
            if sum(len(row) > 1 for row in body) >= 3 and self._has_header(body, columns) and is_regular(columns):
                logical_rows = build_logical_rows(body[1:], columns, self._raster)
                grid = Grid([[header] for header in body[0]], logical_rows)
                grids += [grid] if len(logical_rows) > 1 and is_text_table(grid) else []
            index = end
        return grids

    def _has_header(self, rows: Sequence[Row], columns: Sequence[Column]) -> bool:
        """Whether the first of `rows` can head a text table. Two columns of long texts need a rule or a style."""
        header, cells = rows[0], [phrase for row in rows[1:] for phrase in row]
        if (
            len(header) != len(columns)
            or not all(p.text[0].isalnum() for p in header[:1])
            or any(p.text[-1] in ",;" or len(p.tokens) > 7 for p in header)
            or any(p.text[0].islower() for p in (header[:1] if is_field_list(rows) else header))
        ):
            return False
        if sum(len(cell.tokens) for cell in cells) <= 4 * len(cells):
            return True
        is_ruled = self._raster.find_rules_between(header[0].center_y, rows[1][0].center_y, header[0].center_x)
        return bool(is_ruled) or self._raster.has_distinct_style(header, cells[:8])

    def _is_blocked(self, upper: Row, lower: Row, columns: Sequence[Column]) -> bool:
        top, bottom = upper[0].center_y, lower[0].center_y
        return any(
            top < phrase.center_y < bottom and compute_overlap(phrase.x0, phrase.x1, columns[0].x0, columns[-1].x1) > 0
            for phrase in self._obstacles
        )

    def _find_body_end(self, rows: Sequence[Row], start: int, is_record: Callable[[Row], bool]) -> int:
        columns: list[Column] = []
        add_row(columns, rows[start])
        end, max_gap = start + 1, _MAX_ROW_GAP * rows[start][-1].size
        for index in range(start + 1, len(rows)):
            above, row = rows[index - 1], rows[index]
            gap = row[0].y0 - above[0].y1
            if gap > max_gap or index - end > _MAX_LABEL_ROW_COUNT or self._is_blocked(above, row, columns):
                break
            if lexicon.CAPTION.match(row[0].text) or row[0].size > 1.45 * rows[start][0].size:
                break
            has_year_label = len(row) > 1 and row[0].x0 < columns[0].x1 and lexicon.is_year(row[0].text)
            if is_record(row) or has_year_label or is_lone_value(row, above, columns):
                if has_conflict(columns, row):
                    break
                add_row(columns, row)
                end = index + 1
            elif is_header_row(row, columns) or (
                (index > end or gap > _get_last_gap(rows[start:end]) + row[0].size)
                and has_text_over_numbers(row, columns)
            ):
                break
            elif index == end:
                is_text_record = len(row) >= max(len(columns) - 1, 2) and not has_conflict(columns, row)
                end += is_text_record or is_cell_continuation(above, row, columns)
        return end

    def _find_header_start(self, rows: Sequence[Row], body_start: int, limit: int, columns: Sequence[Column]) -> int:
        """Return the index of the first row of the header, or of the section rows if there is no header."""
        start, has_header = body_start, False
        first, second = rows[body_start], rows[min(body_start + 1, len(rows) - 1)]
        body_gap = (second[0].y0 - first[0].y1) / first[-1].size
        for index in range(body_start - 1, max(limit, body_start - _MAX_HEADER_LINE_COUNT - 4) - 1, -1):
            row, below = rows[index], rows[index + 1]
            gap = (below[0].y0 - row[0].y1) / below[-1].size
            max_header_gap = max(1.7, min(1.15 * body_gap, _MAX_ROW_GAP)) if len(row) > 1 else 1.7
            if gap > (max_header_gap if has_header else _MAX_ROW_GAP) or self._is_blocked(row, below, columns):
                break
            if any(lexicon.CAPTION.match(p.text) for p in row) or row[-1].size > 1.45 * rows[body_start][-1].size:
                break
            is_sentence = row[-1].text.endswith(".") and len(row[0].tokens) > 3 and row[0].x0 < columns[0].x1
            if has_header and (is_sentence or is_title(row, below, columns, self._raster.size.width)):
                break
            if is_over_values(row, columns):
                start, has_header = index, True
            elif (row[-1].x1 > columns[1].x1 and row[0].x0 < columns[0].x1) or (has_header and gap > -0.2):
                break
            elif not has_header and index + 1 == start and gap < 1.0 and len(row[0].tokens) <= 14:
                start = index
        return start

    def _find_split(self, header_rows: Sequence[Row], body: Sequence[Row], columns: Sequence[Column]) -> float | None:
        """Return the x that separates two tables that are side by side."""
        is_numeric = [is_numeric_column(column.cells) for column in columns]
        for index in range(2, len(columns) - 1):
            is_text = sum(cell.is_value for cell in columns[index].cells) <= 0.2 * len(columns[index].cells)
            if not is_text or not is_numeric[index - 1] or not any(is_numeric[index:]):
                continue
            x = (columns[index - 1].x1 + columns[index].x0) / 2
            sides = [(row[0].x0 < x, row[-1].x0 > x) for row in body]
            header_texts = [
                [p.text for row in header_rows for p in row if (p.x0 > x) == side] for side in (False, True)
            ]
            rules = self._raster.find_rules_between(body[0][0].y0 - 2 * body[0][0].size, body[-1][0].y1, x)
            side_rules = self._raster.find_rules_between(
                body[0][0].y0 - 2 * body[0][0].size, body[-1][0].y1, columns[0].x1
            )
            is_mirrored = is_numeric[:index] == is_numeric[index:]
            gaps = [right.x0 - left.x1 for left, right in itertools.pairwise(columns)]
            if (
                sum(left != right for left, right in sides) > 0.4 * len(body)
                or (side_rules and not rules)
                or (not rules and is_mirrored)
                or (set(header_texts[0]) & set(header_texts[1]) and is_mirrored)
                or (not rules and gaps[index - 1] > 1.5 * max(gaps[1 : index - 1] or [1e6]) and is_numeric[index + 1])
            ):
                return x
        return None

    def _build_numeric_grid(self, header_rows: list[Row], body: list[Row]) -> Grid | None:
        body = attach_centered_labels(body)
        columns = infer_columns(body)
        if len(columns) < 2:
            return None
        header_rows, body = list(header_rows), list(body)
        if len(body) > 2 and self._is_numeric_header(header_rows, body, columns):
            header_rows.append(body.pop(0))
        while header_rows and is_body_row(header_rows, columns):
            body.insert(0, header_rows.pop())
        if sum(map(is_data_row, body)) < (1 if header_rows else 2) or not is_regular(columns):
            return None
        if not header_rows:
            while len(body[0]) == 1 and not is_section_row(body, columns):
                del body[0]
        headers, ambiguous_columns = assign_headers(header_rows, columns, self._raster)
        grid = Grid(headers, build_logical_rows(body, columns, self._raster), ambiguous_columns=ambiguous_columns)
        return grid if is_numeric_table(grid) else None

    def _is_numeric_header(self, header_rows: Sequence[Row], body: Sequence[Row], columns: Sequence[Column]) -> bool:
        """Whether the first row of numbers is a header, such as sizes or sample counts."""
        word_counts = [sum(len(phrase.tokens) for phrase in row if phrase.x0 > columns[0].x1) for row in header_rows]
        if (
            any(len(row) >= len(columns) - 1 for row in header_rows)
            or max(word_counts, default=0) > 6
            or len(body[0]) < 3
        ):
            return False
        if body[0][0].x0 > columns[0].x1 and not is_numeric_column(columns[0].cells):
            return all(len(phrase.text) <= 5 for phrase in body[0])
        if not all(phrase.text.isdigit() for phrase in body[0][1:]):
            return False
        if has_header_style(body, self._raster):
            return True
        x = (columns[0].x1 + columns[1].x0) / 2
        is_ruled = [
            bool(self._raster.find_rules_between(a[0].center_y, b[0].center_y, x))
            for a, b in itertools.pairwise(body[:3])
        ]
        return is_ruled == [True, False] and len(body) > 3
