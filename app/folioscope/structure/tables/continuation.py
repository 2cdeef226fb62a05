"""Joins the parts of tables that continue on the next page, with or without a repeated header."""

import itertools
import re
from collections.abc import Sequence

from folioscope.domain.elements import Fact, Label, PageStructure, Table, TableRow, TextBlock
from folioscope.domain.geometry import enclose_boxes
from folioscope.structure import lexicon
from folioscope.structure.phrases import compute_overlap
from folioscope.structure.tables.builder import label_cells
from folioscope.text.dates import find_periods

_CONTINUED = re.compile(r"\bcont(?:inued|'d|\u2019d|d?\.)", re.IGNORECASE)
_MAX_INTERVENING_WORD_COUNT = 25
_FULL_PAGE_Y = 0.8


def join_continued_tables(pages: Sequence[PageStructure]) -> list[PageStructure]:
    """Running headers and footers must already be identified, since other text separates two tables."""
    joined: list[PageStructure] = []
    for page in pages:
        tables = list(page.tables)
        order = sorted(range(len(tables)), key=lambda index: tables[index].box.y0)
        if tables and joined and joined[-1].page == page.page - 1:
            tables[order[0]] = _continue_from_page(joined[-1], tables[order[0]], page)
        for upper, lower in itertools.pairwise(order):
            if _is_interrupted(tables[upper], tables[lower], page):
                tables[lower] = _continue_table(tables[upper], tables[lower])
        joined.append(page.model_copy(update={"tables": tuple(tables)}))
    return joined


def _continue_from_page(before: PageStructure, table: Table, page: PageStructure) -> Table:
    previous = max(before.tables, key=lambda other: other.box.y1, default=None)
    candidate = _demote_false_header(table, previous, page) if previous else table
    if previous and _is_last_on_page(previous, before) and _is_continuation(previous, candidate, page):
        return _continue_table(previous, candidate)
    return table if _list_blocks_above(table, page) else _inherit_title(before, table)


def _inherit_title(before: PageStructure, table: Table) -> Table:
    """A page break can fall between a table and its title or introducing sentence."""
    bottom = max((other.box.y1 for other in before.tables), default=0.0)
    blocks = [b for b in before.blocks if b.kind not in ("header", "footer") and b.box.y0 > bottom][::-1]
    labels: list[Label] = []
    for block in blocks[:4]:
        is_title = block.kind == "heading" or (block.kind == "caption" and not bottom and block.text.startswith("Tab"))
        if not is_title and not (block.text[0] + block.text[-1] == "()" or block.text.endswith(":")):
            break
        labels.insert(0, Label(text=block.text, box=block.box, page=block.page))
        if is_title:
            return label_cells(table.model_copy(update={"title": labels[0], "context": tuple(labels[1:])}), table.facts)
    return label_cells(table.model_copy(update={"context": tuple(labels)}), table.facts) if labels else table


def _is_interrupted(upper: Table, lower: Table, page: PageStructure) -> bool:
    """Whether `lower` is the rest of `upper`, from which only a gap or a long section row separates it."""
    if _has_header(lower) or len(upper.columns) != len(lower.columns) or not 0 < lower.box.y0 - upper.box.y1 < 0.1:
        return False
    between = [block for block in _list_blocks_above(lower, page) if block.box.center[1] > upper.box.y1]
    if any(b.kind == "caption" or b.box.x1 > upper.columns[0].box.x0 or lexicon.YEAR.search(b.text) for b in between):
        return False
    return _has_header(upper) and _has_aligned_columns(upper, lower, 0.0)


def _has_aligned_columns(previous: Table, table: Table, offset: float) -> bool:
    return all(
        compute_overlap(old.box.x0, old.box.x1, new.box.x0 - offset, new.box.x1 - offset) > 0
        for old, new in zip(previous.columns, table.columns, strict=True)
    )


def _list_texts(labels: Sequence[Label]) -> list[str]:
    return [label.text for label in labels]


def _has_header(table: Table) -> bool:
    return any(column.labels for column in table.columns)


def _is_last_on_page(table: Table, page: PageStructure) -> bool:
    below = [b for b in page.blocks if b.box.y0 >= table.box.y1 and b.kind not in ("header", "footer")]
    text = [
        block for block in below if block.kind != "list_item" and not block.text.startswith(("*", "Note", "Source"))
    ]
    return not any(block.kind in ("heading", "caption") and not _CONTINUED.search(block.text) for block in below) and (
        sum(len(block.words) for block in text) <= _MAX_INTERVENING_WORD_COUNT
    )


def _is_continuation(previous: Table, table: Table, page: PageStructure) -> bool:
    if len(previous.columns) != len(table.columns):
        return False
    above = _list_blocks_above(table, page)
    is_marked = any(_CONTINUED.search(block.text) for block in above)
    known = {label.text for label in (previous.title, *previous.context) if label}
    new_blocks = [block for block in above if block.text not in known]
    if _has_header(table):
        headers = [[_list_texts(column.labels) for column in part.columns] for part in (previous, table)]
        return headers[0] == headers[1] and (is_marked or not new_blocks)
    is_new_subject = any(len(b.words) > 8 or b.kind == "caption" or lexicon.YEAR.search(b.text) for b in new_blocks)
    if not is_marked and (len(new_blocks) > 1 or is_new_subject):
        return False
    shift = table.columns[-1].box.x1 - previous.columns[-1].box.x1  # facing pages can have different margins
    is_shifted = abs(shift - (table.box.x0 - previous.box.x0)) < 0.02
    return _has_aligned_columns(previous, table, 0.0) or (is_shifted and _has_aligned_columns(previous, table, shift))


def _continue_table(previous: Table, table: Table) -> Table:
    first_row_index = previous.first_row_index + len(previous.rows)
    columns = table.columns
    if not _has_header(table):
        columns = tuple(
            new.model_copy(update={"labels": old.labels}) for old, new in zip(previous.columns, columns, strict=True)
        )
    continued = table.model_copy(
        update={
            "id": previous.id,
            "title": previous.title or table.title,
            "context": previous.context or table.context,
            "row_dimensions": (table.row_dimensions if _has_header(table) else ()) or previous.row_dimensions,
            "columns": columns,
            "rows": _continue_section(previous, table.rows),
            "first_row_index": first_row_index,
            "is_continuation": True,
        }
    )
    # Without a header every cell was ambiguous. Now only those are whose column was ambiguous before.
    clear_columns = {fact.column_index for fact in previous.facts if not fact.is_ambiguous}
    cells = [
        fact.model_copy(
            update={
                "row_index": fact.row_index + first_row_index,
                "is_ambiguous": fact.is_ambiguous
                and (_has_header(table) or fact.column_index not in clear_columns or _can_be_misread(fact)),
            }
        )
        for fact in table.facts
    ]
    return label_cells(continued, cells)


def _continue_section(previous: Table, rows: Sequence[TableRow]) -> tuple[TableRow, ...]:
    """Add the section that was open at the end of `previous` to the rows before the next section or total."""
    last = previous.rows[-1]
    section_labels = {row.labels[-1] for row in previous.rows if row.is_section} | {
        label for row in previous.rows for label in row.labels[:-1] if label.page < previous.page
    }
    open_labels = () if last.is_total else tuple(label for label in last.labels if label in section_labels)
    group_labels = last.labels[-len(previous.row_dimensions) : -1] if len(previous.row_dimensions) > 1 else ()
    continued = []
    for row in rows:
        group_labels = group_labels if len(row.labels) == 1 and not row.is_section and not row.is_total else ()
        is_outdented = bool(open_labels and row.labels) and row.labels[-1].box.x0 < last.labels[-1].box.x0 - 0.006
        open_labels = () if row.is_section or (is_outdented and not row.is_total) else open_labels
        continued.append(row.model_copy(update={"labels": (*open_labels, *group_labels, *row.labels)}))
        open_labels = () if row.is_total else open_labels
    return tuple(continued)


def _demote_false_header(table: Table, previous: Table, page: PageStructure) -> Table:
    """Return `table` with its header as a record, if it is a text table that directly follows a full page.

    On a page of its own the first row of such a table cannot be told from a header.
    """
    headers = [label for column in table.columns for label in column.labels]
    known = {label.text for column in previous.columns for label in column.labels}
    if len(headers) != len(table.columns) or not known or not known.isdisjoint(_list_texts(headers)):
        return table
    if (
        previous.box.y1 < _FULL_PAGE_Y
        or _list_blocks_above(table, page)
        or any(lexicon.is_number(f.text) for f in table.facts)
    ):
        return table
    row = TableRow(
        labels=table.row_dimensions, box=enclose_boxes(label.box for label in (*table.row_dimensions, *headers))
    )
    cells = [Fact(kind="cell", text=h.text, box=h.box, page=h.page, column_index=i) for i, h in enumerate(headers)]
    cells += [fact.model_copy(update={"row_index": fact.row_index + 1}) for fact in table.facts]
    columns = tuple(column.model_copy(update={"labels": ()}) for column in table.columns)
    return table.model_copy(
        update={"row_dimensions": (), "rows": (row, *table.rows), "columns": columns, "facts": tuple(cells)}
    )


def _list_blocks_above(table: Table, page: PageStructure) -> list[TextBlock]:
    return [b for b in page.blocks if b.box.center[1] <= table.box.y0 and b.kind not in ("header", "footer")]


def _can_be_misread(fact: Fact) -> bool:
    """Whether a missing header is not the only possible reason why `fact` is ambiguous."""
    return lexicon.has_digit(fact.text) and not lexicon.is_number(fact.text) and not find_periods(fact.text)
