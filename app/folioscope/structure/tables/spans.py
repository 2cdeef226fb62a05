"""Chooses the columns that each spanning header covers, where no rule shows them."""

import functools
from collections.abc import Sequence

from folioscope.structure.phrases import Row, TextRun, measure_misalignment
from folioscope.structure.tables.columns import Column
from folioscope.structure.units import parse_measure

Candidates = Sequence[Sequence[tuple[float, range]]]
"""For each header of a row, its possible spans with their costs."""

MAX_SPAN_COST = 0.3  # the distance from the center of a span, in column pitches
_UNCOVERED_COST = 0.3
_MIN_COST_MARGIN = 0.1


def measure_offset(phrase: TextRun, columns: Sequence[Column], span: range) -> float:
    """Return the distance of `phrase` from the center of `span`, in column pitches.

    The center is anywhere between that of the text and that of the cells, which aligned text fills on one side only.
    """
    first, last = columns[span.start], columns[span[-1]]
    if len(columns) < 3:
        return 0.0
    pitch = (columns[-1].center_x - columns[1].center_x) / (len(columns) - 2)
    cells = [(cell, column) for column in columns[span.start : span.stop] for cell in column.cells[-12:]]
    left_error = sum(cell.x0 - column.x0 for cell, column in cells)
    right_error = sum(column.x1 - cell.x1 for cell, column in cells)
    low = high = (first.x0 + last.x1) / 2
    if right_error <= 0.6 * left_error + len(cells):
        low -= max(first.x0 - max(columns[span.start - 1].x1, first.x1 - pitch), 0) / 2
    if left_error <= 0.6 * right_error + len(cells):
        high += max(last.x0 + pitch - last.x1, 0) / 2
    return max(low - phrase.center_x, phrase.center_x - high, 0.0) / pitch


def is_spanning_note(row: Row, columns: Sequence[Column]) -> bool:
    """Whether `row` is a note such as "(in millions)" that is centered over all value columns."""
    if len(row) > 1 or len(columns) < 3 or row[0].text[0] + row[0].text[-1] != "()":
        return False
    if not parse_measure(row[0].text).scale and any(measure_misalignment(row[0], c.cells[0]) < 0.3 for c in columns):
        return False
    return measure_offset(row[0], columns, range(1, len(columns))) < MAX_SPAN_COST


def choose_spans(candidates: Candidates) -> tuple[list[range], set[int]]:
    """Return the best spans that do not overlap, and the columns on which an almost equally good choice differs."""
    best_cost, best = _solve(candidates)
    doubtful_columns: set[int] = set()
    for index, span in enumerate(best):
        others = [candidate for candidate in candidates[index] if candidate[1] != span]
        cost, alternative = _solve([*candidates[:index], others, *candidates[index + 1 :]])
        if cost < best_cost + _MIN_COST_MARGIN:
            doubtful_columns |= set(span) ^ set(alternative[index])
    return list(best), doubtful_columns


def _solve(candidates: Candidates) -> tuple[float, tuple[range, ...]]:
    @functools.cache
    def solve_from(index: int, first_free: int) -> tuple[float, tuple[range, ...]]:
        if index == len(candidates):
            return 0.0, ()
        best: tuple[float, tuple[range, ...]] = (float("inf"), ())
        for cost, span in candidates[index]:
            if span.start >= first_free:
                rest_cost, rest = solve_from(index + 1, span.stop)
                if (total := cost - _UNCOVERED_COST * len(span) + rest_cost) < best[0]:
                    best = total, (span, *rest)
        return best

    return solve_from(0, 0)
