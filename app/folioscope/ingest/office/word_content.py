"""Rewrites the content of a Word file that LibreOffice would omit, or whose meaning its layout would lose."""

import copy
import itertools
import zlib
from collections.abc import Iterator

from lxml import etree

from folioscope.ingest.equations import linearize_omml
from folioscope.ingest.office.charts import read_ooxml_chart
from folioscope.ingest.office.package import OfficePackage, add_child, get_attribute, qualify_in_namespace
from folioscope.ingest.office.sheet_xml import Element
from folioscope.ingest.office.supplements import Supplement, make_paragraphs
from folioscope.ingest.table_layout import is_row_label

CLIPPED_TEXT_HEADING = "Text that does not fit its box"
CHECKBOX_SYMBOLS = {False: "\u2610", True: "\u2612"}
_FIRST_BOOKMARK_ID = 1_000_000
_FALSE_VALUES = ("0", "false", "off")


def linearize_word_equations(part: Element) -> None:
    for equation in [
        *part.iter("{*}oMathPara"),
        *part.xpath(".//*[local-name()='oMath'][not(parent::*[local-name()='oMathPara'])]"),
    ]:
        parent = equation.getparent()
        is_inline = any(
            ancestor.tag == qualify_in_namespace(part, "p")
            for ancestor in itertools.islice(equation.iterancestors(), 3)
        )
        replacement = add_child(part, "r" if is_inline else "p")
        add_text(replacement if is_inline else add_child(replacement, "r"), linearize_omml(equation))
        parent.replace(equation, replacement)


def replace_checkbox_fields(part: Element) -> None:
    """LibreOffice draws a legacy form checkbox as lines, without text."""
    for checkbox in part.findall(".//{*}fldChar/{*}ffData/{*}checkBox"):
        begin, checked = checkbox.getparent().getparent(), checkbox.find("{*}checked")
        state = checkbox.find("{*}default") if checked is None else checked
        is_checked = state is not None and get_attribute(state, "val") not in _FALSE_VALUES
        paragraph = next(begin.iterancestors("{*}p"), part)
        markers = list(paragraph.iter("{*}fldChar", "{*}instrText"))
        del markers[: markers.index(begin)]
        types = [get_attribute(marker, "fldCharType") for marker in markers]
        if "end" in types:
            add_text(begin.getparent(), CHECKBOX_SYMBOLS[is_checked] + " ")
            for marker in markers[: types.index("end") + 1]:
                marker.getparent().remove(marker)


def repeat_merged_labels(part: Element) -> None:
    """Copy a vertically merged label into each of its rows, since a page break may fall between them."""
    for table in part.iter(qualify_in_namespace(part, "tbl")):
        merged_cells: dict[int, list[list[Element]]] = {}  # by column: each group of merged cells
        for row in table.iterchildren("{*}tr"):
            column = int(get_attribute(row.find("{*}trPr/{*}gridBefore"), "val") or 0)
            for cell in row.iterchildren("{*}tc"):
                groups, merge = merged_cells.setdefault(column, [[]]), cell.find("{*}tcPr/{*}vMerge")
                if merge is None or get_attribute(merge, "val") == "restart":
                    groups.append([])
                if merge is not None:
                    groups[-1].append(cell)
                column += int(get_attribute(cell.find("{*}tcPr/{*}gridSpan"), "val") or 1)
        for first, *others in (group for groups in merged_cells.values() for group in groups if len(group) > 1):
            is_header = first.getparent() is table.find("{*}tr") and len(others) < 3
            is_plain = (
                next(
                    first.iter(
                        "{*}drawing", "{*}pict", "{*}tbl", "{*}numPr", "{*}footnoteReference", "{*}textDirection"
                    ),
                    None,
                )
                is None
            )
            if is_plain and not is_header and is_row_label(_get_visible_text(first)):
                etree.strip_elements(first, "{*}vMerge")
                for cell in others:
                    cell[:] = map(copy.deepcopy, first)
                    etree.strip_elements(cell, "{*}bookmarkStart", "{*}bookmarkEnd", "{*}commentReference")


def iter_word_supplements(part: Element, package: OfficePackage, part_name: str) -> Iterator[Supplement]:
    """Adds a bookmark for each supplement, which identifies its page after the conversion."""
    relationships = package.get_relationships(part_name)
    fixed_rows = [
        height.getparent().getparent()
        for height in part.iter("{*}trHeight")
        if get_attribute(height, "hRule") == "exact"
    ]
    for index, element in enumerate([*part.iter("{*}chart", "{*}txbxContent"), *fixed_rows]):
        if next(element.iterancestors("{*}Fallback"), None) is not None or _is_hidden_shape(element):
            continue
        name = f"folioscope{zlib.crc32(part_name.encode())}x{index}"
        if etree.QName(element).localname != "chart":
            texts = [_get_visible_text(paragraph) for paragraph in element.iter("{*}p") if _is_static(paragraph)]
            supplements = [Supplement(name, CLIPPED_TEXT_HEADING, make_paragraphs(texts), only_if_clipped=True)]
        elif relationship := relationships.get(get_attribute(element, "id") or ""):
            supplements = list(read_ooxml_chart(package, relationship.part_name, name))
        else:
            continue
        if supplements := [supplement for supplement in supplements if supplement.blocks]:
            _add_bookmark(part, element, name, str(_FIRST_BOOKMARK_ID + index))
            yield from supplements


def add_text(run: Element, text: str) -> None:
    element = add_child(run, "t")
    element.text = text
    element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


def _add_bookmark(part: Element, element: Element, name: str, bookmark_id: str) -> None:
    """Add it before the outermost run that contains `element`, or else at the start of its first paragraph."""
    markers = (
        add_child(part, "bookmarkStart", id=bookmark_id, name=name),
        add_child(part, "bookmarkEnd", id=bookmark_id),
    )
    runs = list(element.iterancestors(qualify_in_namespace(part, "r"))) or [next(element.iter("{*}r"), element)]
    for marker in markers:
        runs[-1].addprevious(marker)


def _is_hidden_shape(element: Element) -> bool:
    return any(
        "visibility:hidden" in ancestor.get("style", "")
        or get_attribute(ancestor.find("{*}docPr"), "hidden") in ("1", "true")
        or ancestor.find("{*}rPr/{*}vanish") is not None
        for ancestor in element.iterancestors()
    )


def _is_static(paragraph: Element) -> bool:
    """Whether its rendered text can be compared with its source text."""
    generated = (
        "{*}fldChar",
        "{*}fldSimple",
        "{*}footnoteReference",
        "{*}endnoteReference",
        "{*}txbxContent",
        "{*}sym",
    )
    return next(paragraph.iter(*generated), None) is None


def _get_visible_text(element: Element) -> str:
    def is_visible(run: Element) -> bool:
        is_redacted = get_attribute(run.find("{*}rPr/{*}highlight"), "val") == "black"
        return not is_redacted and not any(
            get_attribute(flag, "val") not in _FALSE_VALUES for flag in run.iterfind("{*}rPr/{*}vanish")
        )

    runs = filter(is_visible, element.iter("{*}r"))
    return "".join(item.text or " " for run in runs for item in run.iterchildren("{*}t", "{*}tab", "{*}br"))
