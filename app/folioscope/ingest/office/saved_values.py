"""Freezes the values that an Office file displayed when it was saved. LibreOffice would recompute them differently."""

import re

from lxml import etree

from folioscope.ingest.office.package import OfficePackage, qualify_in_namespace
from folioscope.ingest.office.sheet_xml import Element, qualify_name

_VOLATILE_FIELD = re.compile(r"\s*(DATE|TIME|SAVEDATE|PRINTDATE|FILENAME|USERNAME)\b", re.IGNORECASE)
_FULL_CALC_ON_LOAD = re.compile(rb'fullCalcOnLoad="(1|true)"')
_LOCALE_DATE_FORMATS = {"14": "yyyy-mm-dd", "22": "yyyy-mm-dd hh:mm"}  # Excel's locale-dependent built-in formats
_UNWRAP_TAG = "unwrapped"


def freeze_sheet(sheet: Element, package: OfficePackage) -> None:
    if package.has_part("xl/workbook.xml") and _FULL_CALC_ON_LOAD.search(package.read_part("xl/workbook.xml")):
        _drop_placeholders(sheet)
    else:
        _freeze_formula_results(sheet)


def freeze_odf_text(content: Element) -> None:
    etree.strip_elements(content, qualify_name("text:tracked-changes"), with_tail=False)
    etree.strip_tags(content, *(qualify_name(f"text:{field}") for field in ("date", "time", "file-name")))


def _freeze_formula_results(sheet: Element) -> None:
    """A function that LibreOffice lacks would evaluate to an error, or to the fallback of IFERROR."""
    results = {cell: _get_saved_result(cell) for cell in sheet.findall(".//{*}c[{*}f]")}
    if set(results.values()) <= {"0", None}:
        _drop_placeholders(sheet)
        return
    shared_formula_ids = {cell.find("{*}f").get("si") for cell, result in results.items() if result is None} - {None}
    for cell, result in results.items():
        if result is not None and cell.find("{*}f").get("si") not in shared_formula_ids:
            cell.remove(cell.find("{*}f"))
            if cell.get("t") in ("str", "e"):  # LibreOffice keeps line breaks and unknown errors only inline
                cell.remove(cell.find("{*}v"))
                cell.set("t", "inlineStr")
                etree.SubElement(
                    etree.SubElement(cell, qualify_in_namespace(cell, "is")), qualify_in_namespace(cell, "t")
                ).text = result


def _get_saved_result(cell: Element) -> str | None:
    saved: str | None = cell.findtext("{*}v")
    return saved if saved or cell.get("t") == "str" else None


def _drop_placeholders(sheet: Element) -> None:
    """Libraries that write formulas without evaluating them save 0 as each result."""
    for value in sheet.findall(".//{*}c[{*}f]/{*}v"):
        if value.text == "0":
            value.getparent().remove(value)


def set_iso_date_formats(styles: Element) -> None:
    if (formats := styles.find("{*}numFmts")) is None:
        styles.insert(0, formats := etree.Element(qualify_in_namespace(styles, "numFmts")))
    for format_id, code in _LOCALE_DATE_FORMATS.items():
        if formats.find(f"*[@numFmtId='{format_id}']") is None:
            etree.SubElement(formats, qualify_in_namespace(styles, "numFmt"), numFmtId=format_id, formatCode=code)


def freeze_docx_text(part: Element) -> None:
    _accept_tracked_changes(part)
    _freeze_volatile_fields(part)


def _accept_tracked_changes(part: Element) -> None:
    """Deleted text would be concatenated with inserted text: 30 changed to 45 would be extracted as 3045."""
    deletion_tags = qualify_in_namespace(part, "del"), qualify_in_namespace(part, "moveFrom")
    for row in part.findall(".//{*}tr/{*}trPr/{*}del/../.."):
        row.getparent().remove(row)
    merged_properties = [
        marker.getparent()
        for marker in part.findall(".//{*}p/{*}pPr/{*}rPr")
        if any(child.tag in deletion_tags for child in marker)
    ]
    etree.strip_elements(part, *deletion_tags, with_tail=False)
    # Without its paragraph mark, a paragraph merges into the next and loses its list number.
    for properties in merged_properties:
        paragraph = properties.getparent()
        following = paragraph.getnext()
        if following is not None and following.tag == paragraph.tag and properties.find("{*}sectPr") is None:
            start = len(following.findall("{*}pPr"))
            following[start:start] = [child for child in paragraph if child is not properties]
            paragraph.getparent().remove(paragraph)


def _freeze_volatile_fields(part: Element) -> None:
    for field in part.iter(qualify_in_namespace(part, "fldSimple")):
        if _VOLATILE_FIELD.match(field.get(qualify_in_namespace(part, "instr"), "")):
            field.tag = _UNWRAP_TAG
    open_fields: list[list[Element]] = []
    for marker in list(part.iter(qualify_in_namespace(part, "fldChar"), qualify_in_namespace(part, "instrText"))):
        marker_type = marker.get(qualify_in_namespace(part, "fldCharType"))
        if marker_type == "begin":
            open_fields.append([])
        if open_fields:
            open_fields[-1].append(marker)
        markers = open_fields.pop() if open_fields and marker_type == "end" else []
        if _VOLATILE_FIELD.match("".join(element.text or "" for element in markers)):
            for element in markers:
                element.getparent().remove(element)
    etree.strip_tags(part, _UNWRAP_TAG)


def freeze_slide_dates(slide: Element) -> None:
    for field in slide.findall(".//{*}fld[@type]"):
        if field.get("type").startswith("datetime"):
            field.tag = qualify_in_namespace(field, "r")
            field.attrib.clear()
            etree.strip_elements(field, "{*}pPr")
