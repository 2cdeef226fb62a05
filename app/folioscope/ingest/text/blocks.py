"""The paragraphs, tables and images that parsers produce and the typesetter consumes."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TextSpan:
    text: str
    styles: tuple[str, ...] = ()
    """Of bold, italic, struck, code, superscript and subscript."""


@dataclass(frozen=True)
class Paragraph:
    spans: Sequence[TextSpan]
    heading: int = 0
    indent: int = 0
    new_page: bool = False


@dataclass(frozen=True)
class StyledCell:
    spans: Sequence[TextSpan]
    column_span: int = 1


Cell = str | StyledCell


@dataclass(frozen=True)
class TextTable:
    rows: Sequence[Sequence[Cell]]
    header_row_count: int = 1


@dataclass(frozen=True)
class ImageBlock:
    content: bytes
    """A PNG or JPEG file."""
    width_pt: float
    height_pt: float


Block = Paragraph | TextTable | ImageBlock


def get_cell_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else "".join(span.text for span in cell.spans)
