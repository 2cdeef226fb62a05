"""Converts a grid to a `Table` whose cells carry their header paths, unit and scale."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from folioscope.domain.elements import Fact, Label, Table, TableColumn, TableRow
from folioscope.domain.geometry import enclose_boxes
from folioscope.structure import lexicon
from folioscope.structure.phrases import TextRun
from folioscope.structure.tables.grid import Grid, is_numeric_column
from folioscope.structure.tables.row_labels import build_row_paths, count_header_columns, is_section_row
from folioscope.structure.titles import Titles
from folioscope.structure.units import find_value_unit, merge_measures, parse_label_measure


def build_table(grid: Grid, titles: Titles, page: int, table_id: str) -> Table:
    offset = count_header_columns(grid)
    paths = build_row_paths(grid.rows, offset)
    labels = {phrase: phrase.to_label(page) for path in (*paths, *grid.headers) for phrase in path}
    rows = [
        TableRow(
            labels=tuple(labels[phrase] for phrase in path),
            box=enclose_boxes(cell.get_page_box() for cell in cells if cell),
            is_section=is_section_row(cells),
            is_total=any(lexicon.is_total(cell.text) for cell in cells[:offset] if cell) or not any(cells[:offset]),
        )
        for cells, path in zip(grid.rows, paths, strict=True)
    ]
    box = enclose_boxes(phrase.get_page_box() for phrase in grid.iter_phrases())
    columns = [
        TableColumn(
            labels=tuple(labels[phrase] for phrase in grid.headers[index]),
            box=enclose_boxes([cell.get_page_box() for cell in grid.get_column(index)] or [box]),
        )
        for index in range(offset, len(grid.headers))
    ]
    dimensions = dict.fromkeys(phrase for path in grid.headers[:offset] for phrase in path)
    table = Table(
        id=table_id,
        page=page,
        box=box,
        title=titles.title,
        context=titles.context,
        row_dimensions=tuple(labels[phrase] for phrase in dimensions),
        rows=tuple(rows),
        columns=tuple(columns),
    )
    is_numeric = [is_numeric_column(grid.get_column(index)) for index in range(len(grid.headers))]
    ambiguous_columns = grid.ambiguous_columns | _find_columns_under_values(grid)
    cells = [
        _create_cell(
            cell,
            page,
            row_index,
            index - offset,
            index in ambiguous_columns or (is_numeric[index] and _is_garbled(cell)),
        )
        for row_index, row in enumerate(grid.rows)
        for index, cell in enumerate(row)
        if cell and index >= offset and cell not in row[:offset]
    ]
    return label_cells(table, cells)


def label_cells(table: Table, cells: Sequence[Fact]) -> Table:
    """Return `table` with `cells` as its facts, each given the labels, unit and scale of its position."""
    notes = [label.text for label in (*table.row_dimensions, *reversed(table.context), table.title) if label]
    shared_headers = set.intersection(*({label.text for label in column.labels} for column in table.columns))
    default = merge_measures([*sorted(shared_headers), *notes] if len(table.columns) > 1 else notes)
    note = " ".join([*notes, *sorted(shared_headers)])
    row_measures = [parse_label_measure(_list_texts(row.labels), note) for row in table.rows]
    column_measures = [parse_label_measure(_list_texts(column.labels[-1:]), note) for column in table.columns]
    group_measures = [merge_measures(_list_texts(column.labels)) for column in table.columns]
    column_units = _find_column_units(cells)
    is_doubtful_column = _find_doubtful_columns(table.columns, cells)
    facts = []
    for cell in cells:
        row_index, column_index = cell.row_index - table.first_row_index, cell.column_index
        row, column = table.rows[row_index], table.columns[column_index]
        measures = (row_measures[row_index], column_measures[column_index], group_measures[column_index])
        unit, scale = None, 1
        if lexicon.is_number(cell.text) and not lexicon.is_year(cell.text):
            stated_unit = next((measure.unit for measure in measures if measure.unit), None)
            unit = find_value_unit(cell.text) or stated_unit or column_units.get(column_index) or default.unit
            scale = next((measure.scale for measure in (*measures, default) if measure.scale), 1)
            scale = 1 if unit == "%" or cell.text[-1].isalpha() else scale
        update = {
            "row_labels": row.labels,
            "column_labels": _remove_superseded(column.labels, row.labels),
            "row_dimensions": table.row_dimensions,
            "title": table.title,
            "context": table.context,
            "unit": unit,
            "scale": scale,
            "container_id": table.id,
            "is_total": row.is_total or any(lexicon.is_total(label.text) for label in column.labels),
            "is_ambiguous": cell.is_ambiguous or is_doubtful_column[column_index] or not row.labels,
        }
        facts.append(cell.model_copy(update=update))
    return table.model_copy(update={"facts": tuple(facts), "unit": default.unit, "scale": default.scale or 1})


def _create_cell(cell: TextRun, page: int, row_index: int, column_index: int, is_ambiguous: bool) -> Fact:
    return Fact(
        kind="cell",
        text=cell.get_clean_text(),
        box=cell.get_page_box(),
        page=page,
        row_index=row_index,
        column_index=column_index,
        is_ambiguous=is_ambiguous or _has_several_values(cell),
    )


def _find_columns_under_values(grid: Grid) -> set[int]:
    """Return the columns whose header path includes a decimal number below a name, which is probably a record."""
    return {
        index
        for index, path in enumerate(grid.headers)
        if len(path) > 2 and path[-1].is_number and "." in path[-1].text
    }


def _has_several_values(cell: TextRun) -> bool:
    return (
        not cell.is_value
        and len(cell.tokens) > 1
        and all(lexicon.is_number(token.text) for token in cell.tokens)
        and (cell.y1 - cell.y0 > 1.5 * cell.size or not cell.text.replace(" ", "").isdecimal())
    )


def _list_texts(labels: Sequence[Label]) -> list[str]:
    return [label.text for label in reversed(labels)]


def _find_column_units(cells: Sequence[Fact]) -> dict[int, str]:
    """Statements print `$` or `%` only on the first and the total rows of a column."""
    printed: dict[int, list[str]] = defaultdict(list)
    for cell in cells:
        if lexicon.is_number(cell.text):
            printed[cell.column_index].append(find_value_unit(cell.text) or "")
    return {
        index: units[0]
        for index, units in printed.items()
        if units[0] != "%" or (units[-1] == "%" and set(units) <= {"%", ""})
    }


def _find_doubtful_columns(columns: Sequence[TableColumn], cells: Sequence[Fact]) -> list[bool]:
    """A column among several is doubtful if it has no header, or the same header path and unit as another."""
    percentages = {cell.column_index for cell in cells if "%" in cell.text}
    keys = [
        (tuple(label.text for label in column.labels), index in percentages) for index, column in enumerate(columns)
    ]
    counts = Counter(keys)
    return [len(keys) > 1 and (not key[0] or counts[key] > 1) for key in keys]


def _remove_superseded(column_labels: tuple[Label, ...], row_labels: tuple[Label, ...]) -> tuple[Label, ...]:
    """A section row with a period replaces the period that spans the columns above the first section."""
    if len(column_labels) < 2 or len(row_labels) < 2 or not lexicon.YEAR.search(column_labels[0].text):
        return column_labels
    templates = [lexicon.YEAR.sub("", label.text) for label in (column_labels[0], row_labels[0])]
    is_superseded = lexicon.YEAR.search(row_labels[0].text) and templates[0][:8] == templates[1][:8]
    return column_labels[1:] if is_superseded else column_labels


def _is_garbled(cell: TextRun) -> bool:
    """For a cell of a numeric column: whether it looks like a misrecognized number, such as "S67" or "18.7%6"."""
    return not cell.is_value and len(cell.tokens) == 1 and lexicon.has_digit(cell.text) and "-" not in cell.text
