"""Builds document structures directly, so that binding tests do not depend on layout analysis."""

from folioscope.agent.binding import BindingDocument
from folioscope.domain.elements import DocumentStructure, Fact, Label, OutlineEntry, PageStructure, Table, TextBlock
from folioscope.domain.geometry import WHOLE_PAGE, Box
from folioscope.domain.pages import Word


def make_box(row_index: int, column_index: int) -> Box:
    return Box(0.02 * column_index, 0.02 * row_index, 0.02 * column_index + 0.015, 0.02 * row_index + 0.015)


def make_labels(path: str, box: Box, page: int) -> tuple[Label, ...]:
    return tuple(Label(text=text.strip(), box=box, page=page) for text in path.split(">") if text.strip())


def make_table(title: str, grid: str, *, page: int = 1, **fact_fields) -> Table:
    """`grid` has one row per line, with "|" between cells and ">" between the levels of a header."""
    header, *rows = ([cell.strip() for cell in line.split("|")] for line in grid.strip().splitlines())
    title_label = Label(text=title, box=make_box(0, 0), page=page)
    facts = tuple(
        Fact(
            kind="cell",
            text=text,
            box=make_box(row_index + 2, column_index + 1),
            page=page,
            row_labels=make_labels(row[0], make_box(row_index + 2, 0), page),
            column_labels=make_labels(header[column_index + 1], make_box(1, column_index + 1), page),
            row_dimensions=make_labels(header[0], make_box(1, 0), page),
            title=title_label,
            container_id=title,
            row_index=row_index,
            column_index=column_index,
            is_total="Total" in row[0] or header[column_index + 1] == "Total",
            **fact_fields,
        )
        for row_index, row in enumerate(rows)
        for column_index, text in enumerate(row[1:])
        if text
    )
    return Table(id=title, page=page, box=WHOLE_PAGE, title=title_label, facts=facts)


def make_block(text: str, *, page: int = 1, kind: str = "paragraph") -> TextBlock:
    words = tuple(Word(word, make_box(index // 40, index % 40), index // 40) for index, word in enumerate(text.split()))
    return TextBlock(kind=kind, text=text, words=words, box=WHOLE_PAGE, page=page)


def make_fields(values: dict[str, str]) -> list[Fact]:
    return [
        Fact(
            kind="field",
            text=text,
            box=make_box(index, 1),
            page=1,
            row_labels=make_labels(label, make_box(index, 0), 1),
        )
        for index, (label, text) in enumerate(values.items())
    ]


def make_document(*elements: Table | TextBlock | Fact | OutlineEntry, name: str = "report.pdf", **fields):
    pages = tuple(
        PageStructure(
            version=1,
            page=page,
            blocks=tuple(item for item in elements if isinstance(item, TextBlock) and item.page == page),
            tables=tuple(item for item in elements if isinstance(item, Table) and item.page == page),
            fields=tuple(item for item in elements if isinstance(item, Fact) and item.page == page),
        )
        for page in range(1, max(item.page for item in elements) + 1)
    )
    outline = tuple(item for item in elements if isinstance(item, OutlineEntry))
    return BindingDocument(f"id-{name}", name, DocumentStructure(version=1, pages=pages, outline=outline), **fields)
