"""Infers the columns of a table from the horizontal extents of its cells."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from folioscope.structure.phrases import Row, TextRun, compute_overlap


@dataclass(slots=True, eq=False)
class Column:
    x0: float
    x1: float
    cells: list[TextRun]

    @property
    def center_x(self) -> float:
        return (self.x0 + self.x1) / 2

    def add_cell(self, cell: TextRun) -> None:
        self.x0, self.x1 = min(self.x0, cell.x0), max(self.x1, cell.x1)
        self.cells.append(cell)


def find_overlapping(columns: Sequence[Column], phrase: TextRun) -> list[int]:
    """A short value also matches a column that it nearly touches: dashes and parentheses hang outside the digits."""
    x0, x1 = phrase.x0 + 1, phrase.x1 - 1
    indexes = [index for index, column in enumerate(columns) if column.x0 < x1 and x0 < column.x1]
    if indexes or not phrase.is_value or len(phrase.text) > 4:
        return indexes
    x0, x1 = x0 - 0.4 * phrase.size, x1 + 0.4 * phrase.size
    return [index for index, column in enumerate(columns) if column.x0 < x1 and x0 < column.x1][:1]


def find_nearest(columns: Sequence[Column], phrase: TextRun) -> int:
    overlaps = [compute_overlap(column.x0, column.x1, phrase.x0, phrase.x1) for column in columns]
    return overlaps.index(max(overlaps))


def add_row(columns: list[Column], row: Row) -> None:
    """Extend `columns` by the phrases of `row`. A phrase that spans several columns changes none."""
    for phrase in row:
        indexes = find_overlapping(columns, phrase)
        if len(indexes) == 1:
            columns[indexes[0]].add_cell(phrase)
        elif not indexes:
            columns.append(Column(phrase.x0, phrase.x1, [phrase]))
            columns.sort(key=lambda column: column.x0)


def infer_columns(rows: Sequence[Row]) -> list[Column]:
    columns: list[Column] = []
    for row in sorted(rows, key=lambda row: -len(row)):
        if len(row) > 1:
            add_row(columns, row)
    row_indexes = {phrase: index for index, row in enumerate(rows) for phrase in row}
    merged = columns[:1]
    for column in columns[1:]:
        previous = merged[-1]
        if {row_indexes[cell] for cell in previous.cells}.isdisjoint(map(row_indexes.get, column.cells)) and (
            _is_same_column(previous, column)
        ):
            for cell in column.cells:
                previous.add_cell(cell)
        else:
            merged.append(column)
    return merged


def has_conflict(columns: Sequence[Column], row: Row) -> bool:
    """Whether the phrases of `row` after the first contradict `columns`, so that `row` is in another table."""
    matches = [find_overlapping(columns, phrase) for phrase in row[1:]]
    conflict_count = sum(len(indexes) > 1 for indexes in matches)
    conflict_count += sum(bool(left) and left == right for left, right in itertools.pairwise(matches))
    new_count = sum(not indexes and phrase.is_number for phrase, indexes in zip(row[1:], matches, strict=True))
    is_established = len(columns[-1].cells) > 1 and len(row) > 2
    return (conflict_count > 0 and 3 * conflict_count > len(matches)) or (
        is_established and 2 * new_count > len(matches)
    )


def _is_same_column(left: Column, right: Column) -> bool:
    """For neighbors that share no row: centered dashes and indented labels do not overlap the other cells."""
    gap = (right.x0 - left.x1) / left.cells[0].size
    has_only_placeholders = any(all(c.is_value and not c.is_number for c in side.cells) for side in (left, right))
    return gap < (2.5 if has_only_placeholders else 0.8)
