"""Merges the printed lines of a table body into logical rows."""

import itertools
import statistics
from collections.abc import Sequence

from folioscope.structure import lexicon
from folioscope.structure.phrases import Row, TextRun, merge_phrases
from folioscope.structure.raster import PageRaster
from folioscope.structure.tables.columns import Column, find_nearest, find_overlapping
from folioscope.structure.tables.grid import Cells, is_numeric_column


def build_logical_rows(lines: Sequence[Row], columns: Sequence[Column], raster: PageRaster) -> list[Cells]:
    placed = [_place_cells(line, columns) for line in lines]
    numeric = [index for index in range(1, len(columns)) if is_numeric_column(columns[index].cells)]
    is_record = [
        any(cells[i] for i in numeric) if numeric else bool(cells[0]) and len(line) > 1
        for cells, line in zip(placed, lines, strict=True)
    ]
    pitches = [lower[0].center_y - upper[0].center_y for upper, lower in itertools.pairwise(lines)]
    is_separated = _find_separators(lines, pitches, is_record, raster)
    groups = [[0]]
    for index in range(1, len(lines)):
        has_record = any(is_record[member] for member in groups[-1])
        if has_record and is_record[index]:
            is_joined = False
        elif not has_record and len(lines[index]) == 1 and _is_sentence_end(lines, groups[-1][0], index):
            is_joined = True
        elif pitches[index - 1] < 0.75 * lines[index][0].size:
            is_joined = True  # values centered beside a label of several lines
        elif is_separated is not None and (is_separated[index - 1] or not placed[index - 1][0]):
            is_joined = not is_separated[index - 1]
        else:
            above = next((cell for member in reversed(groups[-1]) if (cell := placed[member][0])), None)
            is_joined = _is_same_row(above, placed[index][0], has_record, is_separated is not None, columns)
        if is_joined:
            groups[-1].append(index)
        else:
            groups.append([index])
    return [_merge_lines([placed[member] for member in group]) for group in groups]


def attach_centered_labels(lines: Sequence[Row]) -> list[Row]:
    """Move each group label that is centered between two records, left of their labels, into the upper record."""
    pitches = [b[0].center_y - a[0].center_y for a, b in itertools.pairwise(lines) if len(a) > 1 and len(b) > 1]
    attached: list[Row] = []
    for index, line in enumerate(lines):
        if pitches and 0 < index < len(lines) - 1 and len(line) == 1 and not line[0].is_value:
            above, below = lines[index - 1], lines[index + 1]
            is_between = below[0].center_y - above[0].center_y < 1.3 * statistics.median_low(pitches)
            if is_between and len(above) > 1 and line[0].x1 < min(above[0].x0, below[0].x0):
                attached[-1] = [*line, *attached[-1]]
                continue
        attached.append(line)
    return attached


def _place_cells(line: Row, columns: Sequence[Column]) -> Cells:
    parts: list[list[TextRun]] = [[] for _ in columns]
    spans: list[list[int]] = []
    for phrase in line:
        indexes = find_overlapping(columns, phrase) or [find_nearest(columns, phrase)]
        if len(line) == 1 and (lexicon.is_period(phrase.text) or not phrase.is_value):
            is_cell = len(indexes) == 1 and not is_numeric_column(columns[indexes[0]].cells)
            indexes = indexes if is_cell else [0]  # a section row can be centered over the values
        elif (
            phrase is line[0]
            and len(line) == 2
            and line[1].is_value
            and _is_misplaced_label(phrase, columns[indexes[0]])
        ):
            indexes = [0]  # an invoice prints it next to the amount
        parts[indexes[0]].append(phrase)
        if indexes[0] > 0:
            spans.append(indexes)
    cells: Cells = [merge_phrases(part) if part else None for part in parts]
    for first, *others in spans:
        for index in others:
            cells[index] = cells[index] or cells[first]
    return cells


def _find_separators(
    lines: Sequence[Row], pitches: Sequence[float], is_record: Sequence[bool], raster: PageRaster
) -> list[bool] | None:
    """Return whether each pair of lines is in different rows, if rules or spacing separate all records."""
    if all(is_record):
        return None
    between_records = [index for index in range(len(pitches)) if is_record[index] and is_record[index + 1]]
    x = min(line[0].x0 for line in lines) + lines[0][0].size
    is_ruled = [bool(raster.find_rules_between(a[0].center_y, b[0].center_y, x)) for a, b in itertools.pairwise(lines)]
    if sum(is_ruled) >= 0.9 * (sum(is_record) - 1) > 0 and all(is_ruled[index] for index in between_records):
        return is_ruled
    size = statistics.median(line[0].size for line in lines)
    row_pitch = statistics.median([pitches[index] for index in between_records] or [max(pitches, default=0.0)])
    if min(pitches, default=row_pitch) < row_pitch - 0.25 * size:
        return [pitch >= row_pitch - 0.2 * size for pitch in pitches]
    return None


def _is_same_row(
    above: TextRun | None, label: TextRun | None, has_record: bool, is_tight: bool, columns: Sequence[Column]
) -> bool:
    """Whether the line with `label` continues the row whose last label line is `above`."""
    if label is None or above is None:
        return label is None
    if above.text.endswith(":") or lexicon.is_total(label.text):
        return False
    if lexicon.is_wrapped(above.text, label.text) or (has_record and label.text[0] + label.text[-1] == "()"):
        return True
    unwrapped_x1 = above.x1 + label.tokens[0].x1 - label.tokens[0].x0 + 0.3 * label.size
    if is_tight:
        return unwrapped_x1 > columns[0].x1
    is_full = unwrapped_x1 > max(columns[0].x1, columns[1].x0 - 4 * label.size) and len(above.tokens) >= 5
    is_full &= not above.text.endswith(".")
    return is_full and not has_record and above.text.isupper() == label.text.isupper() and label.x0 > above.x0 - 2


def _is_sentence_end(lines: Sequence[Row], start: int, index: int) -> bool:
    return lexicon.is_sentence(" ".join(phrase.text for line in lines[start : index + 1] for phrase in line))


def _merge_lines(lines: Sequence[Cells]) -> Cells:
    if len(lines) == 1:
        return lines[0]
    columns = [[cell for cell in column if cell] for column in zip(*lines, strict=True)]
    return [merge_phrases(cells) if cells else None for cells in columns]


def _is_misplaced_label(phrase: TextRun, column: Column) -> bool:
    return not phrase.is_value and not lexicon.has_digit(phrase.text[0]) and column.cells[0].is_number
