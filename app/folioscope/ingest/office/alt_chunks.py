"""Expands the files that a Word document embeds as `altChunk` parts. LibreOffice imports only those in .docx format."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import detection
from folioscope.ingest.email import mime
from folioscope.ingest.email.rendering import parse_bodies
from folioscope.ingest.email.rtf_body import extract_rtf_text
from folioscope.ingest.html.parsing import parse_html
from folioscope.ingest.office.package import OfficePackage, add_child, get_attribute
from folioscope.ingest.office.sheet_xml import Element
from folioscope.ingest.office.supplements import Supplement, make_paragraphs
from folioscope.ingest.office.word_content import add_text
from folioscope.ingest.reporting import collect_report, report_warning
from folioscope.ingest.text.blocks import Block, ImageBlock, Paragraph, StyledCell, TextSpan, TextTable
from folioscope.ingest.text.decoding import decode_text

_RUN_PROPERTIES = {
    "bold": ("b", "1"),
    "italic": ("i", "1"),
    "struck": ("strike", "1"),
    "superscript": ("vertAlign", "superscript"),
    "subscript": ("vertAlign", "subscript"),
}
_INDENT_TWIPS, _TABLE_WIDTH_TWIPS = 360, 9000
_FIRST_BOOKMARK_ID = 2_000_000


def expand_alt_chunks(part: Element, package: OfficePackage, part_name: str) -> Iterator[Supplement]:
    """Replace each chunk with paragraphs and tables. Yields its images."""
    relationships = package.get_relationships(part_name)
    for chunk_index, chunk in enumerate(part.findall(".//{*}altChunk")):
        relationship = relationships.get(get_attribute(chunk, "id") or "")
        content = package.read_part(relationship.part_name) if relationship else b""
        if content.startswith(b"PK"):
            continue
        blocks = _parse_chunk(content, relationship.part_name) if relationship else None
        if blocks is None:
            report_warning(
                "embedded_file_not_read", "An embedded file is missing or unreadable. Save the file in Word."
            )
        container = add_child(part, "body")
        for index, block in enumerate(blocks or ()):
            if isinstance(block, ImageBlock):
                name, paragraph = f"folioscopeimage{chunk_index}x{index}", add_child(container, "p")
                bookmark_id = str(_FIRST_BOOKMARK_ID + 10_000 * chunk_index + index)
                add_child(paragraph, "bookmarkStart", id=bookmark_id, name=name)
                add_child(paragraph, "bookmarkEnd", id=bookmark_id)
                yield Supplement(name, "Image", [block])
            elif isinstance(block, TextTable):
                _add_table(container, block)
            else:
                _add_paragraph(container, block)
        for element in list(container) or [add_child(container, "p")]:
            chunk.addprevious(element)
        part.remove(container)
        chunk.getparent().remove(chunk)


def list_nested_documents(package: OfficePackage) -> set[str]:
    """The lowercase names of the chunks in .docx format."""
    names = package.list_related_parts("word/document.xml", "aFChunk")
    return {name.lower() for name in names if package.read_part(name).startswith(b"PK")}


def _parse_chunk(content: bytes, part_name: str) -> list[Block] | None:
    """None if its format is not supported."""
    if not content.strip():
        return []
    with collect_report() as report:  # the chunk's encoding is not the document's
        try:
            # Parts are often named .dat, so HTML is the default.
            name = part_name if PurePosixPath(part_name).suffix in (".txt", ".mht") else "chunk.html"
            blocks = _parse_content(content, detection.detect_media_type(content[: detection.HEAD_BYTES], name))
        except UnreadableFileError:
            blocks = None
    for warning in report.warnings:
        report_warning(warning.code, warning.message)
    return blocks


def _parse_content(content: bytes, media_type: str) -> list[Block] | None:
    if media_type == detection.HTML:
        return parse_html(decode_text(content))
    if media_type == detection.EMAIL:
        return list(parse_bodies(mime.split_message(mime.parse_message(content))))
    if media_type in (detection.RTF, detection.TEXT):
        text = extract_rtf_text(content) if media_type == detection.RTF else decode_text(content)
        return make_paragraphs(text.splitlines())
    return None


def _add_paragraph(parent: Element, block: Paragraph) -> None:
    paragraph = add_child(parent, "p")
    properties = add_child(paragraph, "pPr")
    add_child(properties, "spacing", after="120")
    add_child(properties, "ind", left=str(_INDENT_TWIPS * min(block.indent, 6)))
    if block.heading:
        add_child(properties, "outlineLvl", val=str(block.heading - 1))
    _add_runs(paragraph, block.spans, block.heading)


def _add_runs(paragraph: Element, spans: Iterable[TextSpan], heading: int = 0) -> None:
    for span in spans:
        run = add_child(paragraph, "r")
        properties = add_child(run, "rPr")
        for style, (name, value) in _RUN_PROPERTIES.items():
            if style in span.styles or (heading and style == "bold"):
                add_child(properties, name, val=value)
        if heading:
            add_child(properties, "sz", val=str(max(40 - 6 * heading, 22)))
        for index, line in enumerate(span.text.replace("\f", "").split("\n")):
            if index:
                add_child(run, "br")
            add_text(run, line)


def _add_table(parent: Element, block: TextTable) -> None:
    rows: Sequence[Sequence[StyledCell]] = [
        [StyledCell([TextSpan(cell)]) if isinstance(cell, str) else cell for cell in row] for row in block.rows
    ]
    column_count = max(sum(cell.column_span for cell in row) for row in rows)
    table = add_child(parent, "tbl")
    properties, grid = add_child(table, "tblPr"), add_child(table, "tblGrid")
    add_child(properties, "tblW", w="5000", type="pct")
    borders = add_child(properties, "tblBorders")
    for side in ("top", "left", "bottom", "right", "insideH", "insideV"):
        add_child(borders, side, val="single", sz="4")
    for _ in range(column_count):
        add_child(grid, "gridCol", w=str(_TABLE_WIDTH_TWIPS // column_count))
    for index, cells in enumerate(rows):
        row = add_child(table, "tr")
        if index < block.header_row_count:
            add_child(add_child(row, "trPr"), "tblHeader")
        for cell in cells:
            element = add_child(row, "tc")
            add_child(add_child(element, "tcPr"), "gridSpan", val=str(cell.column_span))
            _add_runs(add_child(element, "p"), cell.spans)
    add_child(parent, "p")  # adjacent tables would merge, and a cell must end with a paragraph
