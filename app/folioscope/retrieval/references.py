"""Explicit references in a query: "page 14", "the third slide", "the cover", "Figure 2"."""

import re
from collections.abc import Iterator, Sequence

from folioscope.text.numbers import CARDINAL_PATTERN, ORDINAL_PATTERN, parse_integer
from folioscope.text.tokens import fold_text

_NUMBER = rf"(?:\d{{1,5}}|{CARDINAL_PATTERN})\b"
_PAGE = r"(?:page|slide)"
_PAGE_LIST = re.compile(
    rf"\b(?:{_PAGE}s?|pp?\.)\s*(?:no\.?|#)?\s*({_NUMBER}(?:\s*(?:,|and|&|to|-|\u2013)\s*{_NUMBER})*)"
)
_NTH_PAGE = re.compile(rf"\b({ORDINAL_PATTERN})\s+{_PAGE}\b")
_COVER = re.compile(rf"\b(?:(?:on the|front) cover\b|(?:cover|title|front) {_PAGE}\b)")
_LAST_PAGE = re.compile(rf"\b(?:(?:last|final) {_PAGE}|back cover)\b")
_CAPTION_NUMBER = r"\d+(?:[.-]\d+)*|[ivx]+\b|(?<=(?:hibit|endix) )[a-z]\b"
_CAPTION_LABEL = rf"(fig(?:ure)?|table|chart|exhibit|appendix|algorithm)s?\.?\s*({_CAPTION_NUMBER})"
_CAPTION = re.compile(rf"(?i:{_CAPTION_LABEL})(?!\d)(?:\s*[:.|\u2013\u2014-]|\s+[^a-z\s]|$)")
_MAX_RANGE = 20


def parse_query_anchors(query: str) -> list[str]:
    """Return the anchors that `query` references."""
    query = fold_text(query)
    anchors = [f"page:{number}" for number in _iter_page_numbers(query)]
    anchors += ["page:1"] * bool(_COVER.search(query)) + ["page:last"] * bool(_LAST_PAGE.search(query))
    anchors += [f"{kind[:3]}:{number}" for kind, number in re.findall(rf"\b{_CAPTION_LABEL}", query)]
    return list(dict.fromkeys(anchors))


def list_page_anchors(number: int, page_count: int, label: str | None, lines: Sequence[str]) -> list[str]:
    """Return a page's anchors: its number, its printed label and its captions."""
    anchors = [f"page:{number}"] + ["page:last"] * (number == page_count)
    if label:
        anchors.append(f"page:{fold_text(label)}")
    anchors += filter(None, map(parse_caption_anchor, lines))
    return list(dict.fromkeys(anchors))


def parse_caption_anchor(line: str) -> str | None:
    """The anchor of a line that opens a caption. In "Table 2 shows" the text only mentions the table."""
    match = _CAPTION.match(line)
    return f"{match[1][:3].lower()}:{match[2].lower()}" if match else None


def _iter_page_numbers(query: str) -> Iterator[int]:
    for ordinal in _NTH_PAGE.findall(query):
        yield parse_integer(ordinal) or 0
    for page_list in _PAGE_LIST.findall(query):
        previous = 0
        for separator, token in re.findall(rf"(\bto|-|\u2013)?\s*\b({_NUMBER})", page_list):
            number = parse_integer(token) or 0
            yield from range(previous + 1, number + 1) if separator and 0 < number - previous < _MAX_RANGE else [number]
            previous = number
