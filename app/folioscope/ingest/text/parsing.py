"""Parses plain text, Markdown and CSV into the blocks that are typeset."""

import itertools
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from folioscope.ingest.table_layout import find_header_index
from folioscope.ingest.text.blocks import Block, Paragraph, StyledCell, TextSpan, TextTable
from folioscope.text.csv_dialect import detect_delimiter, iter_csv_rows

_STYLES = {"strong": "bold", "em": "italic", "s": "struck", "code_inline": "code"}


def parse_plain_text(text: str) -> Iterator[Block]:
    """Uses a monospace font, so that aligned columns stay aligned. A form feed starts a new page."""
    for page_index, page in enumerate(text.split("\f")):
        for index, spans in enumerate(_split_verbatim(page)):
            yield Paragraph(spans, new_page=page_index > 0 and index == 0)


def parse_markdown(text: str) -> Iterator[Block]:
    # HTML and reference definitions are disabled, so that the parser keeps them as text instead of dropping them.
    parser = MarkdownIt("js-default").disable("reference")
    return _parse_blocks(SyntaxTreeNode(parser.parse(text)).children, indent=0)


def parse_csv(text: str) -> Iterator[Block]:
    rows = list(iter_csv_rows(text, detect_delimiter(text)))
    header_index = find_header_index(rows)
    yield from (Paragraph([TextSpan(" ".join(row))]) for row in rows[:header_index])
    if rows:
        yield TextTable(rows[header_index:])


def _split_verbatim(text: str) -> Iterator[list[TextSpan]]:
    """Split `text` into runs of at most 500 lines: a paragraph is typeset whole, and a log has no blank lines."""
    for has_text, group in itertools.groupby(text.expandtabs().split("\n"), key=lambda line: bool(line.strip())):
        while has_text and (lines := list(itertools.islice(group, 500))):
            yield [TextSpan("\n".join(lines), ("code",))]


def _parse_blocks(nodes: Sequence[SyntaxTreeNode], indent: int) -> Iterator[Block]:
    for node in nodes:
        if node.type in ("paragraph", "heading"):
            yield Paragraph(list(_parse_spans(node)), int(node.tag[1]) if node.type == "heading" else 0, indent)
        elif node.type in ("fence", "code_block"):
            yield from (Paragraph(spans, indent=indent) for spans in _split_verbatim(node.content))
        elif node.type == "table":
            rows = [row for part in node.children for row in part.children]
            yield TextTable([[StyledCell(list(_parse_spans(cell))) for cell in row.children] for row in rows])
        elif node.type in ("bullet_list", "ordered_list"):
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                yield from _parse_list_item(item, f"{number}. " if node.type == "ordered_list" else "• ", indent + 1)
        else:
            yield from _parse_blocks(node.children, indent + 1)


def _parse_list_item(item: SyntaxTreeNode, marker: str, indent: int) -> Iterator[Block]:
    for index, block in enumerate(_parse_blocks(item.children, indent)):
        if index == 0 and isinstance(block, Paragraph):
            block = Paragraph([TextSpan(marker), *block.spans], block.heading, indent)
        yield block


def _parse_spans(node: SyntaxTreeNode, styles: tuple[str, ...] = ()) -> Iterator[TextSpan]:
    if node.type in _STYLES and _STYLES[node.type] not in styles:
        styles = (*styles, _STYLES[node.type])
    if node.type in ("softbreak", "hardbreak"):
        yield TextSpan("\n" if node.type == "hardbreak" else " ")
    elif node.type in ("text", "code_inline"):
        yield TextSpan(node.content, styles)
    for child in node.children:
        yield from _parse_spans(child, styles)
    if node.type == "link" and node.markup != "autolink" and not str(node.attrs["href"]).startswith(("#", "data:")):
        yield TextSpan(f" ({node.attrs['href']})")
