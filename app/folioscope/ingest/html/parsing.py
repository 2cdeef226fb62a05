"""Parses HTML into paragraphs, tables and images in reading order."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.equations import linearize_mathml
from folioscope.ingest.html import dom, tables
from folioscope.ingest.html.images import load_image, report_linked_content
from folioscope.ingest.text.blocks import Block, ImageBlock, Paragraph, TextSpan
from folioscope.ingest.text.decoding import check_text_size, decode_text

MAX_HTML_BYTES = 100_000_000  # including embedded images
_MAX_DEPTH = 150  # deeper elements are flattened, to stay within the recursion limit
_MAX_INLINE_CELL_CHARS = 200
_HEADING = re.compile(r"h[1-6]")
_WHITESPACE = re.compile(r"[ \t\n\f\r]+")
_INVISIBLE_CHARACTERS = re.compile("[\u00ad\u034f\u200b\u2060]")
_ROMAN_NUMERALS = {100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}


@dataclasses.dataclass(frozen=True)
class _InheritedStyle:
    styles: tuple[str, ...] = ()
    heading: int = 0
    indent: int = 0
    keeps_whitespace: bool = False
    depth: int = 0


def parse_html_file(path: Path, encoding: str | None) -> list[Block]:
    check_text_size(path.stat().st_size, MAX_HTML_BYTES)
    if blocks := parse_html(decode_text(path.read_bytes(), encoding)):
        return blocks
    message = "The web page has no content unless its scripts run or its links are loaded."
    raise UnreadableFileError("empty_file", message, "Open it in a browser, and print it to PDF.")


def parse_html(html: str, resources: Mapping[str, bytes] | None = None) -> list[Block]:
    """`resources` has the content of the images that accompany `html`, by URL."""
    return _BlockBuilder(resources or {}).build_blocks(dom.parse_document(html), _InheritedStyle())


class _BlockBuilder:
    def __init__(self, resources: Mapping[str, bytes]) -> None:
        self._resources = resources
        self._blocks: list[Block] = []
        self._spans: list[TextSpan] = []
        self._list_marker = ""

    def build_blocks(self, element: Any, inherited: _InheritedStyle) -> list[Block]:
        self._add_element(element, inherited)
        self._end_paragraph(inherited)
        return self._blocks

    def _add_element(self, element: Any, parent_style: _InheritedStyle) -> None:
        css = dom.parse_style(element)
        style, display = _inherit_style(element, css, parent_style), dom.get_display(element, css)
        if display == "block":
            self._end_paragraph(parent_style)
        elif display == "inline-block":
            self._add_text(" ", _InheritedStyle())
        if element.tag == "br":
            self._spans.append(TextSpan("\n"))
        elif element.tag in ("img", "svg"):
            self._add_image(element, style)
        elif element.tag in ("iframe", "frame", "object", "embed"):
            report_linked_content(element, self._resources)
        elif element.tag == "math":
            self._add_text(linearize_mathml(element), style)
        elif element.tag in ("input", "select"):
            self._add_text(dom.get_control_text(element), style)
        elif style.depth > _MAX_DEPTH:
            self._add_text(" ".join(element.itertext()), style)
        elif element.tag == "table" and tables.is_data_table(element):
            self._add_blocks(tables.parse_table(element, lambda cell: self._parse_apart(cell, style)), style)
        elif element.tag == "tr" or dom.is_row_container(element, css):
            self._add_row(element, style)
        else:
            self._add_children(element, style)
        if display == "block":
            self._end_paragraph(style)
        elif display == "inline-block":
            self._add_text(" ", _InheritedStyle())

    def _add_children(self, element: Any, style: _InheritedStyle) -> None:
        self._add_text(element.text, style)
        markers = _iter_list_markers(element)
        for child in element:
            if child.tag == "li":
                self._end_paragraph(style)
                self._list_marker = next(markers)
            self._add_element(child, style)
            if child.tag == "li":
                self._list_marker = ""
            self._add_text(child.tail, style)

    def _add_row(self, row: Any, style: _InheritedStyle) -> None:
        """Short cells stay on one line, so that a label stays next to its value."""
        cells = [self._parse_apart(cell, style) for cell in row]
        blocks = [block for cell in cells for block in cell]
        paragraphs = [
            block
            for block in blocks
            if isinstance(block, Paragraph) and sum(len(span.text) for span in block.spans) < _MAX_INLINE_CELL_CHARS
        ]
        if len(blocks) > 1 and len(paragraphs) == len(blocks) == sum(map(bool, cells)):
            spans = [span for paragraph in paragraphs for span in (TextSpan("   "), *paragraph.spans)]
            blocks = [Paragraph(spans[1:], indent=style.indent)]
        self._add_blocks(blocks, style)

    def _parse_apart(self, element: Any, style: _InheritedStyle) -> list[Block]:
        return _BlockBuilder(self._resources).build_blocks(element, style)

    def _add_blocks(self, blocks: Sequence[Block], style: _InheritedStyle) -> None:
        self._end_paragraph(style)
        self._blocks += blocks

    def _add_image(self, element: Any, style: _InheritedStyle) -> None:
        image = load_image(element, self._resources)
        if isinstance(image, ImageBlock):
            self._add_blocks([image], style)
        elif image:
            self._add_text(f" {image} ", style)

    def _add_text(self, text: str | None, style: _InheritedStyle) -> None:
        text = _INVISIBLE_CHARACTERS.sub("", text or "")
        if style.keeps_whitespace:
            text = text.expandtabs()
        else:
            text = _WHITESPACE.sub(" ", text)
            text = text.lstrip(" ") if not self._spans or self._spans[-1].text[-1] in " \n" else text
        if text:
            self._spans.append(TextSpan(text.replace("\xa0", " "), style.styles))

    def _end_paragraph(self, style: _InheritedStyle) -> None:
        spans, self._spans = self._spans, []
        indexes = [index for index, span in enumerate(spans) if span.text.strip(" \n\u200c")]
        if indexes:
            spans[indexes[-1]] = TextSpan(spans[indexes[-1]].text.rstrip(" \n"), spans[indexes[-1]].styles)
            marker = [TextSpan(self._list_marker)] if self._list_marker else []
            self._blocks.append(Paragraph(marker + spans[indexes[0] : indexes[-1] + 1], style.heading, style.indent))
            self._list_marker = ""


def _inherit_style(element: Any, css: Mapping[str, str], parent: _InheritedStyle) -> _InheritedStyle:
    return _InheritedStyle(
        tuple(dict.fromkeys((*parent.styles, *dom.list_text_styles(element, css)))),
        int(element.tag[1]) if _HEADING.fullmatch(element.tag) else parent.heading,
        parent.indent + (element.tag in ("ul", "ol", "dd", "blockquote")),
        parent.keeps_whitespace or element.tag in ("pre", "textarea") or css.get("white-space", "").startswith("pre"),
        parent.depth + 1,
    )


def _iter_list_markers(element: Any) -> Iterator[str]:
    number, kind = dom.parse_integer(element.get("start"), 1), dom.get_list_kind(element)
    for item in element.iterchildren("li"):
        number = dom.parse_integer(item.get("value"), number)
        yield {"none": "", "bullet": "• "}.get(kind, f"{_format_list_number(number, kind)}. ")
        number += 1


def _format_list_number(number: int, kind: str) -> str:
    """`kind` is a value of the `type` attribute: 1, a, A, i or I."""
    label = ""
    if kind in ("a", "A") and 0 < number <= 26:
        label = chr(ord("a") + number - 1)
    elif kind in ("i", "I") and number < 400:
        remainder = number
        for value, numeral in _ROMAN_NUMERALS.items():
            count, remainder = divmod(remainder, value)
            label += numeral * count
    return (label.upper() if kind.isupper() else label) or str(number)
