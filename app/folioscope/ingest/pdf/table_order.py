"""Sorts the words of a converted table in grid order. LibreOffice draws wrapped cells after all others."""

import bisect
import itertools
from collections.abc import Sequence

from folioscope.domain.geometry import Box
from folioscope.domain.pages import Word

GRID_KEYWORD = "folioscope-grid"  # marks converted PDFs, whose tables always have a black grid
_TOLERANCE = 0.002


def sort_by_row(words: list[Word], grid_lines: Sequence[Box]) -> list[Word]:
    """Sort `words` by cell, with one line per row. Words outside a grid keep their order and their lines."""
    verticals = [grid_line for grid_line in grid_lines if grid_line.height > grid_line.width]
    if not verticals:
        return words
    vertical_xs = {grid_line.center[0] for grid_line in verticals}
    # An underline does not start at a vertical line.
    horizontals = [
        grid_line
        for grid_line in grid_lines
        if grid_line.height <= grid_line.width and any(abs(grid_line.x0 - x) < _TOLERANCE for x in vertical_xs)
    ]
    row_edges = [0.0, *sorted({grid_line.center[1] for grid_line in horizontals}), 1.0]
    column_edges = [
        sorted(grid_line.center[0] for grid_line in verticals if grid_line.y0 < (top + bottom) / 2 < grid_line.y1)
        for top, bottom in itertools.pairwise(row_edges)
    ]

    def get_cell_key(word: Word) -> tuple[int, int]:
        row = min(bisect.bisect(row_edges, word.box.center[1]), len(column_edges)) - 1
        return row, bisect.bisect(column_edges[row], word.box.center[0])

    def get_line_key(word: Word) -> tuple[int, int | None]:
        row, _ = get_cell_key(word)
        return row, None if column_edges[row] else word.line

    lines = itertools.groupby(sorted(words, key=get_cell_key), key=get_line_key)
    return [word._replace(line=line_index) for line_index, (_, line) in enumerate(lines) for word in line]
