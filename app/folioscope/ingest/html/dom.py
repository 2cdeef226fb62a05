"""Builds the tree of the displayed elements of an HTML document, and reads their styles."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import css_inline
from lxml import etree

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.text.decoding import check_text_size, remove_control_codes

_UNDISPLAYED_TAGS = ("script", "style", "title", "template", "datalist", "xml", "rp", "audio", "video", "noembed")
_BLOCK_TAGS = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|dialog|div|fieldset|figcaption|figure|footer"
    "|form|h[1-6r]|header|legend|li|main|menu|nav|[ou]l|p|pre|section|summary|table|t[dhr]|textarea"
)
_SPACED_TAGS = ("button", "input", "select", "label", "rt")
_SPACING_PROPERTIES = ("float", "margin", "margin-left", "margin-right", "padding", "padding-left", "padding-right")
_STYLES_BY_TAG = {
    **dict.fromkeys(("b", "strong", "th", "dt"), "bold"),
    **dict.fromkeys(("i", "em", "cite"), "italic"),
    **dict.fromkeys(("s", "strike", "del"), "struck"),
    **dict.fromkeys(("code", "pre", "tt", "kbd", "samp"), "code"),
    "sup": "superscript",
    "sub": "subscript",
}
_STYLES_BY_CSS = (
    ("font-weight", "bold|[6-9]00", "bold"),
    ("font-style", "italic", "italic"),
    ("text-decoration", "line-through", "struck"),
    ("text-decoration-line", "line-through", "struck"),
    ("vertical-align", "super", "superscript"),
    ("vertical-align", "sub", "subscript"),
)
_LIST_KINDS = {"none": "none", "decimal": "1", "lower-roman": "i", "upper-roman": "I"} | {
    f"{case}-{alphabet}": letter for case, letter in (("lower", "a"), ("upper", "A")) for alphabet in ("alpha", "latin")
}
_ZERO = re.compile(r"0+(\.0+)?[a-z%]*")
_SELF_CLOSED_RAW_TEXT = re.compile(r"<(script|title|textarea|iframe|style)\b([^<>]*)/>", re.IGNORECASE)


def parse_document(html: str) -> Any:
    """The root element, with style sheets applied and hidden elements removed."""
    html = _SELF_CLOSED_RAW_TEXT.sub(r"<\1\2></\1>", html)  # in XHTML, which an HTML parser would read as unclosed
    # The inliner also repairs the markup as a browser does. link_tags="remove" keeps it from loading style sheets.
    inliner = css_inline.CSSInliner(link_tags="remove", keep_uninlined_css="none", keep_important=False)
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True, no_network=True)
    try:
        root = etree.fromstring(remove_control_codes(inliner.inline(html)).encode(), parser)
    except css_inline.InlineError as error:
        raise _build_parse_error(str(error)) from error
    if fatal_errors := parser.error_log.filter_from_fatals():
        raise _build_parse_error(fatal_errors[0].message.strip())
    for element in root.iterfind(".//*"):
        if element.tag != "body" and _is_hidden(element, parse_style(element)):  # scripts often reveal the body
            element.tag = _UNDISPLAYED_TAGS[0]
    etree.strip_elements(root, *_UNDISPLAYED_TAGS, with_tail=False)
    check_text_size(sum(map(len, root.itertext())))
    return root


def parse_style(element: Any) -> dict[str, str]:
    declarations = (declaration.partition(":") for declaration in element.get("style", "").lower().split(";"))
    return {name.strip(): value.replace("!important", "").strip() for name, _, value in declarations}


def parse_integer(value: str | None, default: int) -> int:
    return int(match[1]) if (match := re.match(r"\s*(\d{1,9})", value or "")) else default


def get_display(element: Any, css: Mapping[str, str]) -> str:
    """One of block, inline-block (separated from its neighbors by spaces) and inline."""
    display = css.get("display") or ("block" if _BLOCK_TAGS.fullmatch(element.tag) else "inline")
    if not display.startswith("inline") and display != "contents":
        return "block"
    is_spaced = any(not _ZERO.fullmatch(css.get(name, "0")) for name in _SPACING_PROPERTIES)
    return "inline-block" if is_spaced or display != "inline" or element.tag in _SPACED_TAGS else "inline"


def is_row_container(element: Any, css: Mapping[str, str]) -> bool:
    """Whether CSS places the children of `element` side by side, and it has no text of its own."""
    is_row = css.get("display") in ("flex", "grid", "table-row") and "column" not in css.get("flex-direction", "")
    has_own_text = any((text or "").strip() for text in (element.text, *(child.tail for child in element)))
    return is_row and not has_own_text and element.tag not in ("ol", "ul")


def list_text_styles(element: Any, css: Mapping[str, str]) -> Iterator[str]:
    if element.tag in _STYLES_BY_TAG and not (element.tag == "b" and css.get("font-weight") == "normal"):
        yield _STYLES_BY_TAG[element.tag]
    yield from (style for name, pattern, style in _STYLES_BY_CSS if name in css and re.search(pattern, css[name]))


def get_list_kind(element: Any) -> str:
    """none, bullet, or a value of the `type` attribute of an ordered list."""
    css = parse_style(element)
    keywords = f"{css.get('list-style-type', '')} {css.get('list-style', '')}".split()
    kind = next((_LIST_KINDS[keyword] for keyword in keywords if keyword in _LIST_KINDS), None)
    if element.tag != "ol":
        return kind or "bullet"
    return kind if kind and kind != "none" else str(element.get("type", "1"))  # CSS counters often replace the numbers


def get_control_text(element: Any) -> str:
    """The value that an `input` or `select` element displays."""
    if element.tag == "select":
        options = element.xpath(".//option[@selected]") or element.xpath("(.//option)[1]")
        return ", ".join("".join(option.itertext()) for option in options)
    kind = element.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return "[ ]" if element.get("checked") is None else "[x]"
    return "" if kind in ("hidden", "password") else str(element.get("value", ""))


def _is_hidden(element: Any, css: Mapping[str, str]) -> bool:
    is_collapsed = css.get("overflow") == "hidden" and _ZERO.fullmatch(css.get("max-height", css.get("height", "")))
    is_leaf_without_size = len(element) == 0 and element.tag != "img" and _ZERO.fullmatch(css.get("font-size", ""))
    return bool(
        element.get("hidden") not in (None, "until-found")
        or css.get("display") == "none"
        or css.get("visibility") in ("hidden", "collapse")
        or is_collapsed
        or (is_leaf_without_size and element.tag not in ("td", "br"))
    )


def _build_parse_error(cause: str) -> UnreadableFileError:
    hint = "Open it in a browser, and print it to PDF."
    return UnreadableFileError("conversion_failed", f"The HTML cannot be parsed: {cause}", hint)
