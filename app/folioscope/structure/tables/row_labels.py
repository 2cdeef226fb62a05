"""Derives the header path of each row from header columns, section rows and indentation."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from folioscope.structure import lexicon
from folioscope.structure.phrases import TextRun, get_median_size
from folioscope.structure.tables.grid import Cells, Grid, is_numeric_column
from folioscope.text.numbers import parse_quantity

_MAX_HEADER_COLUMN_COUNT = 3
_MAX_INDENT = 8  # in line heights; a section row further right is centered


@dataclass
class _Section:
    label: TextRun
    indent: float
    has_indented_rows: bool = False
    has_rows: bool = False
    is_record: bool = False


def count_header_columns(grid: Grid) -> int:
    """Return how many leading columns identify a row."""
    count = 1
    records = [row for row in grid.rows if len(set(filter(None, row))) > 1]
    while count < min(len(grid.headers) - 1, _MAX_HEADER_COLUMN_COUNT):
        following = grid.get_column(count)
        keys = [tuple(cell.text if cell else "" for cell in row[:count]) for row in records if row[count]]
        is_unique = len(set(keys)) == len(keys) and all(key[-1] for key in keys)
        is_period = all(lexicon.is_period(cell.text) for cell in following)
        if all(len(cell.text) < 2 for cell in following) or (
            is_numeric_column(following) and (is_unique or not is_period)
        ):
            break
        is_code = all(
            lexicon.has_digit(key[-1]) and " " not in key[-1] and not lexicon.is_period(key[-1]) for key in keys
        )
        if is_unique and not (is_code and count == 1):
            break
        count += 1
    return count


def is_section_row(row: Cells) -> bool:
    cells = set(filter(None, row))
    return len(cells) == 1 and row[0] is not None


def build_row_paths(rows: Sequence[Cells], header_column_count: int) -> list[list[TextRun]]:
    """Return the header path of each row, outermost first."""
    own_labels = _fill_group_labels(rows, header_column_count)
    indents = _measure_indents(rows)

    sections: list[_Section] = []
    paths = []
    for index, (row, labels) in enumerate(zip(rows, own_labels, strict=True)):
        label, indent = row[0], indents[index]
        if label and is_section_row(row) and lexicon.is_sentence(label.text):
            paths.append([label])  # a remark between the rows
            continue
        if label and is_section_row(row):
            _close_before_section(sections, label, indent)
            paths.append([*(section.label for section in sections), label])
            sections.append(_Section(label, indent))
            continue
        is_total = label is not None and lexicon.is_total(label.text)
        if label:
            _close_before_record(sections, label, indent)
        is_subtotal = not is_total and _is_indented_subtotal(indents, index, sections)
        enclosing = sections[:-1] if is_subtotal else sections
        paths.append(
            [*(s.label for s in enclosing if not (label and is_total and _is_broader_total(label, s.label))), *labels]
        )
        for section in sections:
            section.has_indented_rows |= indent > section.indent + 0.3 and not section.has_rows
            section.has_rows = True
        is_summary = bool(label and sections and _is_net_of_section(label, sections[-1].label))
        if (is_total or is_summary or not labels) and sections and _is_closed_by_total(sections[-1], label, indent):
            sections.pop()
        elif label and index + 1 < len(rows) and (child := rows[index + 1][0]) and indents[index + 1] > indent + 0.3:
            # Statements also indent subtotals, so indentation alone does not make a record a parent.
            is_dependent = child.text.lower().startswith(("of which", "% ", "as a %"))
            if is_dependent or _is_sum_of_indented(rows[index:], indents[index:]):
                sections.append(_Section(label, indent, has_indented_rows=True, has_rows=True, is_record=True))
    return paths


def _fill_group_labels(rows: Sequence[Cells], count: int) -> list[list[TextRun]]:
    """An empty cell in an outer header column has the label of its group, which is at its top, middle or bottom."""
    filled = [list(row[:count]) for row in rows]
    for column in range(count - 1):
        members = [index for index, row in enumerate(rows) if row[column + 1] and row[column + 1] is not row[column]]
        labeled = [position for position, index in enumerate(members) if rows[index][column]]
        starts = _find_group_starts([rows[index][column : column + 2] for index in members], labeled)
        for position, (start, end) in zip(labeled, itertools.pairwise([*starts, len(members)]), strict=False):
            for index in members[start:end]:
                filled[index][column] = rows[members[position]][column]
    return [list(dict.fromkeys(filter(None, labels))) for labels in filled]


def _find_group_starts(pairs: Sequence[Cells], labeled: list[int]) -> list[int]:
    """Return the first row of each group, or nothing if that is not determined. `pairs` are outer and inner labels."""
    row_ys = [inner.center_y for _, inner in pairs if inner]
    labels = [outer for outer, _ in pairs if outer]
    if len(labels) in (0, len(pairs)):
        return labeled
    starts = [0]
    for label in labels:
        offsets = {
            end: abs((row_ys[starts[-1]] + row_ys[end - 1]) / 2 - label.center_y)
            for end in range(starts[-1] + 1, len(pairs) + 1)
        }
        ends = [end for end, offset in offsets.items() if offset < 0.3 * label.size]
        if not ends:
            break
        starts.append(min(ends, key=offsets.__getitem__))
    is_centered = len(starts) > len(labels) and starts[-1] == len(pairs)
    is_level = all(abs(label.center_y - row_ys[i]) < 0.3 * label.size for label, i in zip(labels, labeled, strict=True))
    if labeled[0] == 0 and (is_level or not is_centered):
        return labeled
    if is_centered:
        return starts[:-1]
    return [0, *(index + 1 for index in labeled[:-1])] if labeled[-1] == len(pairs) - 1 else []


def _measure_indents(rows: Sequence[Cells]) -> list[float]:
    """Return each row's indent in line heights: -1 for a centered section row, 0 if labels are not left-aligned."""
    labels = [label for row in rows if (label := row[0]) and not is_section_row(row)]
    if not labels:
        return [0.0] * len(rows)
    size = get_median_size(labels)
    left = min(label.x0 for row in rows if (label := row[0]))
    spreads = [max(edges) - min(edges) for edges in zip(*((p.x0, p.x1, p.center_x) for p in labels), strict=True)]
    is_left_aligned = spreads[0] <= min(spreads[1:]) or min(spreads[1:]) > 0.5 * size
    indents = [(row[0].x0 - left) / size if row[0] and is_left_aligned else 0.0 for row in rows]
    deepest = max(label.x0 - left for label in labels) / size
    return [
        -1.0 if is_section_row(row) and indent > min(deepest + 2, _MAX_INDENT) else indent
        for row, indent in zip(rows, indents, strict=True)
    ]


def _close_before_section(sections: list[_Section], label: TextRun, indent: float) -> None:
    while sections and sections[-1].indent > indent - 0.3:
        last = sections[-1]
        is_same_level = abs(last.indent - indent) <= 0.3
        if is_same_level and _is_period_section(last.label) and not _is_period_section(label):
            return
        if is_same_level and not last.has_rows and last.label.text.isupper() and not label.text.isupper():
            return
        sections.pop()


def _close_before_record(sections: list[_Section], label: TextRun, indent: float) -> None:
    while sections:
        last = sections[-1]
        is_own_total = label.text.lower() == "total"
        is_outdented = indent < last.indent - 0.3 and last.has_rows
        if not is_outdented and (indent > last.indent + 0.3 or not last.has_indented_rows or is_own_total):
            return
        sections.pop()


def _is_closed_by_total(section: _Section, label: TextRun | None, indent: float) -> bool:
    if section.indent < 0 or _is_period_section(section.label):
        return False
    return label is None or not section.has_indented_rows or indent <= section.indent + 0.3


def _is_period_section(label: TextRun) -> bool:
    return lexicon.YEAR.search(label.text) is not None and len(label.tokens) <= 8


def _is_sum_of_indented(rows: Sequence[Cells], indents: Sequence[float]) -> bool:
    """Whether the first row's last value is the sum of the rows indented below it."""
    count = sum(
        1 for _ in itertools.takewhile(lambda indent: indent > indents[0] + 0.3, itertools.islice(indents, 1, None))
    )
    quantities = [parse_quantity(cell.text) if (cell := row[-1]) else None for row in rows[: count + 1]]
    total, *parts = (float(quantity.number) if quantity else 0.0 for quantity in quantities)
    return count > 1 and total != 0 and abs(sum(parts) - total) <= 0.005 * abs(total)


def _is_indented_subtotal(indents: Sequence[float], index: int, sections: Sequence[_Section]) -> bool:
    """Whether the row ends its section with an extra indent, as "Operating income" does after the expenses."""
    if not sections or not sections[-1].has_rows or sections[-1].is_record or index + 1 == len(indents):
        return False
    section_indent = sections[-1].indent + 0.3
    return indents[index] > indents[index - 1] + 0.3 > section_indent + 0.3 and indents[index + 1] < section_indent


def _is_broader_total(total: TextRun, section: TextRun) -> bool:
    """Whether `total` covers more than `section`, as "Total assets" does below "Other assets"."""
    total_words, section_words = (
        set(phrase.text.lower().rstrip(":").split()) - {"total"} for phrase in (total, section)
    )
    return bool(total_words) and (
        total_words < section_words or ("and" in total_words - section_words and section_words < total_words)
    )


def _is_net_of_section(label: TextRun, section: TextRun) -> bool:
    """Whether `label` sums up `section`, as "Net cash used in investing activities" does."""
    text = label.text.lower()
    return (
        text.startswith("net ")
        and len(section.tokens) > 1
        and text.endswith(" ".join(section.text.lower().rstrip(":").split()[-2:]))
    )
