"""Does for OpenDocument what `word_content` and `slides` do for OOXML. Legacy formats are converted to it first."""

import copy
import posixpath
from collections.abc import Iterator

from lxml import etree

from folioscope.ingest.equations import linearize_mathml
from folioscope.ingest.office.charts import read_odf_chart
from folioscope.ingest.office.package import OfficePackage, get_attribute, replace_with_text
from folioscope.ingest.office.sheet_xml import Element, get_repeat_count, qualify_name, select_elements
from folioscope.ingest.office.slides import NOTES_HEADING
from folioscope.ingest.office.supplements import Supplement, make_paragraphs
from folioscope.ingest.office.word_content import CHECKBOX_SYMBOLS, CLIPPED_TEXT_HEADING
from folioscope.ingest.table_layout import is_row_label

_SPACE_TAGS = tuple(qualify_name(f"text:{name}") for name in ("s", "tab", "line-break"))
_STATIC_TAGS = (*_SPACE_TAGS, *(qualify_name(f"text:{name}") for name in ("span", "a", "bookmark")))


def prepare_odf_text(content: Element, package: OfficePackage) -> Iterator[Supplement]:
    """Rewrite a text document, and yield its supplements."""
    _replace_checkbox_fields(content)
    _repeat_merged_labels(content)
    hidden_styles = set(select_elements(content, "*/style:style[*/@text:display='none']/@style:name"))
    for index, shape in enumerate(select_elements(content, "office:body//draw:frame | office:body//draw:custom-shape")):
        name, embedded = f"folioscope{index}", _parse_embedded_object(shape, package)
        paragraphs = select_elements(shape, "ancestor::text:p | ancestor::text:h")
        if embedded is not None and etree.QName(embedded).localname == "math":
            if paragraphs:
                replace_with_text(shape, " ".join(linearize_mathml(embedded).split()))
            continue
        anchor = name if paragraphs else int(shape.get(qualify_name("text:anchor-page-number"), 1))
        texts = [
            _get_text(paragraph)
            for paragraph in select_elements(
                shape, "(. | draw:text-box)/text:p | (. | draw:text-box)/text:list//text:p"
            )
            if all(child.tag in _STATIC_TAGS for child in paragraph.iterdescendants())
            and hidden_styles.isdisjoint(select_elements(paragraph, ".//@text:style-name"))
        ]
        supplements = [Supplement(anchor, CLIPPED_TEXT_HEADING, make_paragraphs(texts), only_if_clipped=True)]
        supplements += () if embedded is None else read_odf_chart(embedded, anchor)
        if supplements := [supplement for supplement in supplements if supplement.blocks]:
            for paragraph in paragraphs[:1]:
                paragraph.insert(0, etree.Element(qualify_name("text:bookmark"), {qualify_name("text:name"): name}))
            yield from supplements


def iter_odf_slide_supplements(content: Element, package: OfficePackage) -> Iterator[Supplement]:
    for page, slide in enumerate(select_elements(content, "office:body/*/draw:page"), 1):
        for frame in slide.iter(qualify_name("draw:frame")):
            if (embedded := _parse_embedded_object(frame, package)) is not None:
                yield from read_odf_chart(embedded, page)
        shapes = [shape for shape in slide.iterfind("{*}notes/*") if get_attribute(shape, "class") in (None, "notes")]
        if blocks := make_paragraphs([_get_text(p) for shape in shapes for p in shape.iter(qualify_name("text:p"))]):
            yield Supplement(page, NOTES_HEADING, blocks)


def _parse_embedded_object(frame: Element, package: OfficePackage) -> Element | None:
    directory = get_attribute(frame.find(qualify_name("draw:object")), "href")
    part_name = posixpath.normpath(f"{directory}/content.xml")
    return package.parse_part(part_name) if directory and package.has_part(part_name) else None


def _get_text(element: Element) -> str:
    children = (" " if child.tag in _SPACE_TAGS else _get_text(child) for child in element)
    return (element.text or "") + "".join(
        text + (child.tail or "") for text, child in zip(children, element, strict=True)
    )


def _replace_checkbox_fields(content: Element) -> None:
    for field in content.findall(".//{*}fieldmark"):
        if (get_attribute(field, "type") or "").endswith("FORMCHECKBOX"):
            values = {get_attribute(parameter, "name"): get_attribute(parameter, "value") for parameter in field}
            replace_with_text(field, CHECKBOX_SYMBOLS[values.get("Checkbox_Checked") == "true"] + " ")


def _repeat_merged_labels(content: Element) -> None:
    for cell in select_elements(content, ".//table:table-cell[@table:number-rows-spanned > 1]"):
        row, row_count = cell.getparent(), get_repeat_count(cell, "rows-spanned")
        is_header = not select_elements(row, "preceding-sibling::*[self::table:table-row or table:table-row]")
        is_plain = not select_elements(cell, ".//draw:* | .//table:table | .//text:list | .//text:note")
        column = row.index(cell)
        covered_cells = [
            next_row[column]
            for next_row in select_elements(row, f"following-sibling::table:table-row[position() < {row_count}]")
            if len(next_row) == len(row) and next_row[column].tag == qualify_name("table:covered-table-cell")
        ]
        is_label = is_plain and is_row_label(_get_text(cell)) and not (is_header and row_count <= 3)
        if is_label and len(covered_cells) == row_count - 1:
            del cell.attrib[qualify_name("table:number-rows-spanned")]
            for covered in covered_cells:
                covered.getparent().replace(covered, copy.deepcopy(cell))
