"""Renders a page's structure as text, for a reader's prompt and the page route."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from folioscope.domain.elements import Chart, Fact, Label, PageStructure, Table, TextBlock
from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.structure.document import list_elements

OMISSION_MARK = "[...]"
_PATH_SEPARATOR = " > "
_HEADING_DISTANCE_FACTOR = 0.2


class _TextLine(NamedTuple):
    text: str
    box: Box


def format_page_text(page: PageStructure) -> str:
    """Return the page as Markdown. Tables and charts are pipe tables with full header paths."""
    return "\n\n".join("\n".join(line.text for line in lines) for lines in _format_elements(page))


def format_page_excerpt(page: PageStructure, focus: Sequence[Box], max_chars: int) -> str:
    """Return the lines of `format_page_text` that are nearest to `focus`, with "[...]" where lines are left out."""
    lines = [line for element in _format_elements(page) for line in element]

    def compute_distance(index: int) -> float:
        line = lines[index]
        gaps = (
            max(box.y0 - line.box.y1, line.box.y0 - box.y1, 0) + max(box.x0 - line.box.x1, line.box.x0 - box.x1, 0)
            for box in focus
        )
        return min(gaps, default=0) * (_HEADING_DISTANCE_FACTOR if line.text.startswith("#") else 1)

    texts: list[str | None] = [None] * len(lines)
    for index in sorted(range(len(lines)), key=compute_distance):
        if max_chars <= 0:
            break
        texts[index] = lines[index].text
        max_chars -= len(lines[index].text) + 1
    runs = itertools.groupby(texts, key=lambda text: text is None)
    return "\n".join(OMISSION_MARK if is_omitted else "\n".join(filter(None, run)) for is_omitted, run in runs)


def _format_elements(page: PageStructure) -> Iterator[list[_TextLine]]:
    for element in list_elements(page):
        if isinstance(element, TextBlock):
            yield [_TextLine(f"{'#' * element.level} {element.text}" if element.level else element.text, element.box)]
        elif isinstance(element, Table):
            lines = _format_table(element)
            boxes = [element.box] * (len(lines) - len(element.rows)) + [row.box for row in element.rows]
            yield list(map(_TextLine, lines, boxes))
        elif isinstance(element, Chart):
            yield [_TextLine(line, element.box) for line in _format_chart(element)]
    fields = [_TextLine(_format_fact(field, field.row_labels), field.box) for field in page.fields]
    other_lines = [_TextLine(label.text, label.box) for label in page.other_text]
    for title, members in (("Form fields:", fields), ("Other text:", other_lines)):
        if members:
            yield [_TextLine(title, enclose_boxes(line.box for line in members)), *members]


def _join_labels(labels: Iterable[Label]) -> str:
    return _PATH_SEPARATOR.join(label.text for label in labels)


def _format_fact(fact: Fact, labels: Sequence[Label]) -> str:
    return f"{_join_labels(labels)}: {fact.text}" if labels else fact.text


def _group_by_row(facts: Iterable[Fact]) -> dict[int, list[Fact]]:
    rows: dict[int, list[Fact]] = defaultdict(list)
    for fact in facts:
        rows[fact.row_index].append(fact)
    return rows


def _format_grid(
    header: Sequence[str], labels: Sequence[str], facts: Iterable[Fact], first_row_index: int
) -> list[str]:
    by_row = _group_by_row(facts)
    rows = [list(header), ["---"] * len(header)]
    for index, label in enumerate(labels, first_row_index):
        values = [
            ", ".join(f.text for f in by_row[index] if f.column_index == column) for column in range(len(header) - 1)
        ]
        rows.append([label, *values])
    return [format_table_row(row) for row in rows]


def format_table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _format_table(table: Table) -> list[str]:
    """The title is repeated only if it is not a block of this page."""
    header = [_join_labels(table.row_dimensions), *(_join_labels(column.labels) for column in table.columns)]
    grid = _format_grid(header, [_join_labels(row.labels) for row in table.rows], table.facts, table.first_row_index)
    notes = [
        label.text
        for label in (table.title, *table.context)
        if label and (label.page != table.page or table.box.contains_center(label.box))
    ]
    return [*notes, *grid]


def _format_chart(chart: Chart) -> list[str]:
    header = [_join_labels(chart.facts[0].row_dimensions), *(label.text for label in chart.series)]
    if any(not fact.column_labels for fact in chart.facts):
        header.append("Total" if all(fact.is_total for fact in chart.facts if not fact.column_labels) else "Value")
    notes = [label.text for label in chart.context if chart.box.contains_center(label.box)]
    grid = _format_grid(header, [label.text for label in chart.categories], chart.facts, 0)
    return [f"Chart ({chart.kind.replace('_', ' ')}):", *notes, *grid]
