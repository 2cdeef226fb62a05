"""Responses that describe the structure of a page or a document."""

from typing import Literal, Self

from folioscope.domain.elements import Chart, Fact, Figure, OutlineEntry, PageStructure, Table, TextBlock
from folioscope.domain.geometry import Box
from folioscope.domain.values import FrozenModel


class TextElement(FrozenModel):
    type: Literal["heading", "caption", "paragraph", "list_item", "header", "footer"]
    text: str
    box: Box
    level: int | None
    section_path: tuple[str, ...]


class TableElement(Table):
    type: Literal["table"] = "table"


class ChartElement(Chart):
    type: Literal["chart"] = "chart"


class FigureElement(Figure):
    type: Literal["figure"] = "figure"


class FieldElement(Fact):
    type: Literal["field"] = "field"


class PageElements(FrozenModel):
    page: int
    text: str
    """The page as Markdown, with tables and charts under their headers."""
    elements: list[TextElement | TableElement | ChartElement | FigureElement | FieldElement]
    """Text in reading order, then tables, charts, figures and form fields."""
    structure_version: int

    @classmethod
    def from_structure(cls, page: PageStructure, text: str) -> Self:
        elements = [
            *map(_build_text_element, page.blocks),
            *(TableElement(**dict(table)) for table in page.tables),
            *(ChartElement(**dict(chart)) for chart in page.charts),
            *(FigureElement(**dict(figure)) for figure in page.figures),
            *(FieldElement(**dict(field)) for field in page.fields),
        ]
        return cls.model_validate(
            {"page": page.page, "text": text, "elements": elements, "structure_version": page.version}
        )


class Outline(FrozenModel):
    items: tuple[OutlineEntry, ...]
    """Sections, tables and figures, in document order."""
    pages: int
    pages_examined: int
    """Less than `pages` if a page is unreadable, or beyond page 2,000."""


def _build_text_element(block: TextBlock) -> TextElement:
    return TextElement(
        type=block.kind, text=block.text, box=block.box, level=block.level, section_path=block.section_path
    )
