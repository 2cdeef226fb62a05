"""Reads the cells and styles of a spreadsheet in flat OpenDocument XML, as LibreOffice writes it."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from lxml import etree

_NAMESPACES = {
    **{
        name: f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"
        for name in ("office", "style", "table", "text", "meta", "chart")
    },
    "draw": "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0",
    "number": "urn:oasis:names:tc:opendocument:xmlns:datastyle:1.0",
    "fo": "urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0",
    "svg": "urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0",
}
_POINTS_PER_UNIT = {"pt": 1.0, "in": 72.0, "cm": 72 / 2.54, "mm": 72 / 25.4}
_DEFAULT_FONT_PT = 10
Element = Any


def parse_xml(source: Path | IO[bytes]) -> Any:
    return etree.parse(source, etree.XMLParser(huge_tree=True, resolve_entities=False))


def qualify_name(prefixed_name: str) -> str:
    prefix, local_name = prefixed_name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local_name}"


def select_elements(element: Element, xpath: str) -> list[Element]:
    return list(element.xpath(xpath, namespaces=_NAMESPACES))


def add_element(parent: Element, tag: str, attributes: dict[str, str] | None = None) -> Element:
    return etree.SubElement(
        parent, qualify_name(tag), {qualify_name(key): value for key, value in (attributes or {}).items()}
    )


def parse_points(length: str | None) -> float:
    match = re.fullmatch(r"(-?[\d.]+)(pt|in|cm|mm)", length or "")
    return float(match[1]) * _POINTS_PER_UNIT[match[2]] if match else 0.0


def get_repeat_count(element: Element, attribute: str) -> int:
    return int(element.get(qualify_name(f"table:number-{attribute}"), 1))


def is_visible(row_or_column: Element) -> bool:
    return bool(row_or_column.get(qualify_name("table:visibility"), "visible") == "visible")


def iter_rows_or_columns(sheet: Element, kind: str) -> Iterator[Element]:
    """The rows or columns of `sheet`, including grouped ones but not those of the tables inside its charts."""
    for child in sheet:
        if child.tag == qualify_name(f"table:table-{kind}"):
            yield child
        elif child.tag in [
            qualify_name(f"table:table-{group}") for group in (f"{kind}s", f"header-{kind}s", f"{kind}-group")
        ]:
            yield from iter_rows_or_columns(child, kind)


def list_paragraphs(cell: Element) -> list[Element]:
    return list(cell.iterchildren(qualify_name("text:p")))


def list_drawings(parent: Element) -> list[Element]:
    return list(parent.iterchildren(qualify_name("draw:*")))


@dataclass(frozen=True)
class SheetCell:
    element: Element
    column: int
    text: str


def iter_cells(row: Element) -> Iterator[SheetCell]:
    """The non-empty cells of `row`."""
    column = 0
    for element in row:
        repeat_count = get_repeat_count(element, "columns-repeated")
        if len(element) and element.tag == qualify_name("table:table-cell"):
            text = "\n".join(map(_get_paragraph_text, list_paragraphs(element)))
            yield from (SheetCell(element, column + offset, text) for offset in range(repeat_count))
        column += repeat_count


def _get_paragraph_text(paragraph: Element) -> str:
    space_count = sum(int(run.get(qualify_name("text:c"), 1)) for run in paragraph.iter(qualify_name("text:s")))
    return " " * space_count + "".join(paragraph.itertext())


class SheetStyles:
    def __init__(self, document: Element) -> None:
        [self.automatic] = select_elements(document, "office:automatic-styles")
        self._styles_by_name = {
            style.get(qualify_name("style:name")): style for style in select_elements(document, "*/*[@style:name]")
        }
        self._property_cache: dict[tuple[str | None, str], str | None] = {}

    def get_property(self, style_name: str | None, attribute: str) -> str | None:
        """The value of `attribute` in the style, or else in its nearest ancestor."""
        if (style_name, attribute) not in self._property_cache and style_name in self._styles_by_name:
            style = self._styles_by_name[style_name]
            own = select_elements(style, f"*/@{attribute}")
            parent = style.get(qualify_name("style:parent-style-name"))
            self._property_cache[style_name, attribute] = str(own[0]) if own else self.get_property(parent, attribute)
        return self._property_cache.get((style_name, attribute))

    def get_font_pt(self, style_name: str | None) -> float:
        return parse_points(self.get_property(style_name, "fo:font-size")) or _DEFAULT_FONT_PT

    def add_style(self, family: str, properties: dict[str, str], attributes: dict[str, str] | None = None) -> str:
        own = {"style:name": f"fitted{len(self._styles_by_name)}", "style:family": family}
        style = self._styles_by_name[own["style:name"]] = add_element(
            self.automatic, "style:style", own | (attributes or {})
        )
        add_element(style, f"style:{family}-properties", properties)
        return own["style:name"]

    def copy_style(self, style_name: str) -> Element:
        """Insert a copy of the style under a new name, after the original."""
        clone = copy.deepcopy(self._styles_by_name[style_name])
        self._styles_by_name[style_name].addnext(clone)
        clone.set(qualify_name("style:name"), f"fitted{len(self._styles_by_name)}")
        clone.attrib.pop(qualify_name("style:display-name"), None)
        self._styles_by_name[clone.get(qualify_name("style:name"))] = clone
        return clone
