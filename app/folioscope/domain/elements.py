"""The structure of a page and of a document: text blocks, tables, charts, figures and form fields."""

from collections.abc import Iterator
from typing import Literal

from folioscope.domain.geometry import Box
from folioscope.domain.pages import Word
from folioscope.domain.values import FrozenModel

FactKind = Literal["cell", "point", "field"]
BlockKind = Literal["heading", "caption", "paragraph", "list_item", "header", "footer"]
ChartKind = Literal["bar", "horizontal_bar", "line", "pie"]
OutlineKind = Literal["section", "table", "figure"]


class Label(FrozenModel):
    """Printed text that defines a value. In a continued table, `page` can differ from the page of the value."""

    text: str
    box: Box
    page: int


class Fact(FrozenModel):
    """A table cell, chart point or form field: a printed value and the labels that define it."""

    kind: FactKind
    text: str
    """The value as printed, with a detached sign or symbol attached and footnote marks removed: `$(1,234)`, `12%`."""
    box: Box
    page: int
    row_labels: tuple[Label, ...] = ()
    """Outermost first: section rows, then the row's own headers. A point's category; a field's label."""
    column_labels: tuple[Label, ...] = ()
    """Outermost first: spanning headers, then the column's own header. A point's series."""
    row_dimensions: tuple[Label, ...] = ()
    """What the row labels are: the headers of the row header columns, or the title of the category axis."""
    title: Label | None = None
    context: tuple[Label, ...] = ()
    """Other text that applies to the whole table or chart: subtitles, the introducing sentence, an axis title."""
    section_path: tuple[str, ...] = ()
    unit: str | None = None
    """The symbol or name as printed on the value, its column, its labels or the title: `$`, `%`, `tonnes`."""
    scale: int = 1
    """The multiplier that a label or note states for the printed number: 1000000 for `(in millions)`."""
    container_id: str | None = None
    """The `id` of the table or chart. All parts of a continued table have the same one."""
    row_index: int = 0
    column_index: int = 0
    is_total: bool = False
    """Whether the row or column is a total or subtotal of others."""
    is_ambiguous: bool = False
    """Whether the layout permits other labels. Such a fact must not be the only support of an answer."""


class TextBlock(FrozenModel):
    kind: BlockKind
    text: str
    """The words joined by spaces, without line-end hyphens."""
    words: tuple[Word, ...]
    box: Box
    page: int
    level: int | None = None
    """The depth of a heading, from 1."""
    font_size: float = 0.0
    """The line height, as a fraction of the page width."""
    is_bold: bool = False
    section_path: tuple[str, ...] = ()
    """The enclosing headings, outermost first. That of a heading excludes the heading itself."""


class TableRow(FrozenModel):
    labels: tuple[Label, ...]
    """The row header path, outermost first."""
    box: Box
    is_section: bool = False
    """Whether the row has no values and labels the rows below it."""
    is_total: bool = False


class TableColumn(FrozenModel):
    labels: tuple[Label, ...]
    """The column header path, outermost first. Empty if the table has no header on this page."""
    box: Box


class Table(FrozenModel):
    """The part of a table that is on one page. `columns` excludes the row header columns."""

    id: str
    page: int
    box: Box
    title: Label | None = None
    context: tuple[Label, ...] = ()
    unit: str | None = None
    scale: int = 1
    row_dimensions: tuple[Label, ...] = ()
    rows: tuple[TableRow, ...] = ()
    columns: tuple[TableColumn, ...] = ()
    facts: tuple[Fact, ...] = ()
    """The non-empty cells. `row_index - first_row_index` indexes `rows`, and `column_index` indexes `columns`."""
    first_row_index: int = 0
    """The number of rows on earlier pages."""
    is_continuation: bool = False
    section_path: tuple[str, ...] = ()


class Chart(FrozenModel):
    id: str
    kind: ChartKind
    page: int
    box: Box
    title: Label | None = None
    context: tuple[Label, ...] = ()
    categories: tuple[Label, ...] = ()
    series: tuple[Label, ...] = ()
    facts: tuple[Fact, ...] = ()
    """The printed values. `row_index` indexes `categories`, and `column_index` indexes `series` if there are any."""
    section_path: tuple[str, ...] = ()


class Figure(FrozenModel):
    """A captioned illustration. If it is a labelled chart, `chart_id` identifies the chart."""

    id: str
    page: int
    box: Box
    caption: Label | None = None
    chart_id: str | None = None
    section_path: tuple[str, ...] = ()


class PageStructure(FrozenModel):
    version: int
    """The `STRUCTURE_VERSION` of the extractor."""
    page: int
    blocks: tuple[TextBlock, ...] = ()
    """The text outside tables and charts, in reading order."""
    tables: tuple[Table, ...] = ()
    charts: tuple[Chart, ...] = ()
    figures: tuple[Figure, ...] = ()
    fields: tuple[Fact, ...] = ()
    other_text: tuple[Label, ...] = ()
    """The words that are in no block, label or fact: axis ticks, values without a category, detached footnote marks."""

    def iter_facts(self) -> Iterator[Fact]:
        for table in self.tables:
            yield from table.facts
        for chart in self.charts:
            yield from chart.facts
        yield from self.fields


class OutlineEntry(FrozenModel):
    kind: OutlineKind
    title: str
    """Empty for a table or figure without a title."""
    level: int
    """The depth of a section, from 1. A table or figure is one level below its section."""
    page: int
    last_page: int
    box: Box | None = None
    element_id: str | None = None
    """The `id` of the table, figure or chart."""


class DocumentStructure(FrozenModel):
    """Pages with continued tables joined, running headers identified and section paths set."""

    version: int
    pages: tuple[PageStructure, ...]
    outline: tuple[OutlineEntry, ...] = ()

    def iter_facts(self) -> Iterator[Fact]:
        for page in self.pages:
            yield from page.iter_facts()
