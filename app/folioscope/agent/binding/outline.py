"""Questions about the document itself: its pages, sections, tables and figures."""

import re
from collections.abc import Callable, Sequence

from folioscope.agent.binding.documents import BindingDocument, Scope
from folioscope.agent.binding.results import demote_result
from folioscope.domain.bindings import BindingResult, BoundValue, Calculation
from folioscope.domain.elements import OutlineEntry
from folioscope.domain.geometry import WHOLE_PAGE
from folioscope.text.queries import ELEMENT_REFERENCE, Query
from folioscope.text.stems import extract_stems, stem_phrase

_STRUCTURE_WORDS = extract_stems("""
    page slide long contain include appear have article presentation deck book guidebook guide manual number used
    numbered title heading caption called name titled section chapter subsection start begin located illustrated
    presented under part figure table chart graph whole entire discuss cover mention
    times word
""")
_ELEMENT_KIND = r"(?P<kind>table|figure|chart|graph)s?\b"
_SECTION_NUMBER = re.compile(
    r"\b(?:section|chapter|part|item|note)\s+(\d+[a-z]?(?:\.\d+)*|(?-i:[IVX]+))\b", re.IGNORECASE
)
_HEADING_NUMBER = re.compile(
    r"(?:(?:section|chapter|part|item|note)\s+)?(\d+[a-z]?(?:\.\d+)*|[IVX]+)(?:[.:)]\s*|\s+(?:- )?)", re.I
)
_QUOTED = re.compile(r"[\"\u201c]([^\"\u201d]+)[\"\u201d]|(?<!\w)['\u2018`]([^'\u2019`]+)['\u2019`](?!\w)")
_ROMAN_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_UNNUMBERED = "The document does not number them, so the layout analysis may have missed or merged some."

_Handler = Callable[[Query, BindingDocument, re.Match[str]], BindingResult | None]


def answer_from_outline(query: Query, scope: Scope) -> BindingResult | None:
    """Return None unless the question is about the structure of a single, complete document."""
    if len(scope.documents) != 1 or not scope.is_complete or not scope.documents[0].is_complete or query.periods:
        return None
    references = [match.span() for pattern in (_SECTION_NUMBER, _QUOTED) for match in pattern.finditer(query.text)]
    document = scope.documents[0]
    known = _STRUCTURE_WORDS | document.subject_stems
    if any(term.stem not in known for term in query.remove_spans(*references).required_terms):
        return None
    for pattern, handler in _HANDLERS:
        if match := re.search(pattern, query.text, re.IGNORECASE):
            return handler(query, document, match)
    return None


def _build_result(
    document: BindingDocument, answer: str, entries: Sequence[OutlineEntry], operation: str = ""
) -> BindingResult:
    evidence = tuple(
        BoundValue(
            kind="outline",
            document_id=document.document_id,
            document_name=document.name,
            page=entry.page,
            text=entry.title,
            value_box=entry.box or WHOLE_PAGE,
            box=entry.box or WHOLE_PAGE,
            quote=entry.title,
        )
        for entry in entries
    )
    expression = ", ".join(f"page {entry.page}" for entry in entries)
    calculation = Calculation(operation=operation, expression=expression, result=answer) if operation else None
    return BindingResult(outcome="bound", answer=answer, evidence=evidence, calculation=calculation, score=1.0)


def _count_pages(query: Query, document: BindingDocument, match: re.Match[str]) -> BindingResult | None:
    if _QUOTED.search(query.text) or _SECTION_NUMBER.search(query.text) or not document.structure.pages:
        return None
    last = document.structure.pages[-1].page
    return _build_result(
        document, str(last), [OutlineEntry(kind="section", title="", level=1, page=last, last_page=last)], "count"
    )


def _find_elements(query: Query, document: BindingDocument, kind: str) -> tuple[list[OutlineEntry], bool]:
    """Return the tables or figures, and whether their captions are numbered from 1 without a gap."""
    is_table = kind.lower() == "table"
    entries = [entry for entry in document.structure.outline if entry.kind == ("table" if is_table else "figure")]
    numbered: dict[str, OutlineEntry] = {}
    for page in document.structure.pages:
        titles = [(block.text, block.box) for block in page.blocks if block.kind == "caption"]
        titles += [(entry.title, entry.box or WHOLE_PAGE) for entry in entries if entry.page == page.page]
        for title, box in titles:
            if (reference := ELEMENT_REFERENCE.match(title)) and reference[1].lower().startswith(kind[:3].lower()):
                entry = OutlineEntry(kind="figure", title=title, level=1, page=page.page, last_page=page.page, box=box)
                numbered.setdefault(reference[2], entry)
    mentioned = {
        reference[2]
        for page in document.structure.pages
        for block in page.blocks
        for reference in ELEMENT_REFERENCE.finditer(block.text)
        if reference[1].lower().startswith(kind[:3].lower())
    }
    sequences = ({str(n + 1) for n in range(len(numbered))}, set(_ROMAN_NUMERALS[: len(numbered)]))
    is_reliable = bool(numbered) and mentioned <= set(numbered) and set(numbered) in sequences
    entries = list(numbered.values()) if 2 * len(numbered) >= len(entries) else entries
    is_reliable = is_reliable and len(entries) == len(numbered)
    return [entry for entry in entries if not query.pages or entry.page in query.pages], is_reliable


def _count_elements(query: Query, document: BindingDocument, match: re.Match[str]) -> BindingResult | None:
    entries, is_reliable = _find_elements(query, document, match["kind"])
    if not entries or _QUOTED.search(query.text) or _SECTION_NUMBER.search(query.text):
        return None
    pages = sorted({entry.page for entry in entries})
    if not re.search(r"\b(?:pages|slides)\b|which (?:page|slide)", query.text, re.IGNORECASE):
        result = _build_result(document, str(len(entries)), entries, "count")
    elif query.answer_type == "count":
        result = _build_result(document, str(len(pages)), entries, "count")
    else:
        result = _build_result(document, ", ".join(map(str, pages)), entries, "list")
    return result if is_reliable else demote_result(result, _UNNUMBERED)


def _find_referenced_entries(query: Query, document: BindingDocument) -> list[OutlineEntry]:
    outline = document.structure.outline
    if query.element_reference:
        references = ((entry, ELEMENT_REFERENCE.match(entry.title)) for entry in outline)
        return [
            entry
            for entry, match in references
            if match and (match[1][:3].lower(), match[2]) == query.element_reference
        ]
    sections = [(entry, _HEADING_NUMBER.match(entry.title)) for entry in outline if entry.kind == "section"]
    if number := _SECTION_NUMBER.search(query.text):
        return [entry for entry, match in sections if match and match[1].lower() == number[1].lower()]
    quoted = _QUOTED.search(query.text)
    stems = stem_phrase(quoted[1] or quoted[2]) if quoted else None
    return [entry for entry, _ in sections if stem_phrase(_strip_number(entry.title)) == stems]


def _strip_number(title: str) -> str:
    match = ELEMENT_REFERENCE.match(title) or _HEADING_NUMBER.match(title) or re.match(r"[A-Z]\. ", title)
    return title[match.end() if match else 0 :].lstrip(".:-\u2013\u2014 ")


def _describe_entry(query: Query, document: BindingDocument, match: re.Match[str]) -> BindingResult | None:
    entries = _find_referenced_entries(query, document)
    if len({_strip_number(entry.title).rstrip(".").lower() for entry in entries}) != 1:
        return None
    entry = entries[-1]  # an earlier one is in the table of contents
    if match.groupdict().get("location"):
        return _build_result(document, f"Page {entry.page}", entries)
    if not match.groupdict().get("children"):
        return _build_result(document, title, entries) if (title := _strip_number(entry.title)) else None
    sections = [item for item in document.structure.outline if item.kind == "section"]
    following = sections[sections.index(entry) + 1 :] if entry in sections else []
    end = next((index for index, item in enumerate(following) if item.level <= entry.level), len(following))
    children = [item for item in following[:end] if item.level == min(other.level for other in following[:end])]
    if not children:
        return None
    answer = str(len(children)) if query.answer_type == "count" else ", ".join(_strip_number(c.title) for c in children)
    result = _build_result(document, answer, children, "count" if query.answer_type == "count" else "list")
    return result if all(_HEADING_NUMBER.match(item.title) for item in children) else demote_result(result, _UNNUMBERED)


def _find_phrase(query: Query, document: BindingDocument, match: re.Match[str]) -> BindingResult | None:
    quoted = _QUOTED.search(query.text)
    stems = frozenset(stem_phrase(quoted[1] or quoted[2])) if quoted else frozenset()
    if not quoted or not stems:
        return None
    pattern = re.compile(rf"(?<!\w){re.escape(quoted[1] or quoted[2])}(?!\w)", re.IGNORECASE)
    entries = []
    for page in document.structure.pages:
        labels = {(label.text, label.box) for f in page.iter_facts() for label in (*f.row_labels, *f.column_labels)}
        texts = [(block.text, block.box) for block in page.blocks] + [(f.text, f.box) for f in page.iter_facts()]
        texts += sorted(labels)
        for text, box in texts if not query.pages or page.page in query.pages else ():
            entry = OutlineEntry(
                kind="section", title=text[:200], level=1, page=page.page, last_page=page.page, box=box
            )
            entries += [entry] * len(pattern.findall(text))
    pages = sorted({entry.page for entry in entries})
    count = len(entries) if "times" in match[0] else len(pages)
    answer = str(count) if query.answer_type == "count" else ", ".join(map(str, pages))
    result = _build_result(document, answer, entries, "count" if query.answer_type == "count" else "list")
    return demote_result(result, "Occurrences inside images may be missing.") if entries else None


def _describe_page(query: Query, document: BindingDocument, match: re.Match[str]) -> BindingResult | None:
    pages = query.pages or {1}
    entries = [entry for entry in document.structure.outline if entry.page in pages and entry.title]
    entries = entries[:1] if "title" in match[0].lower() else entries
    result = _build_result(document, "; ".join(entry.title for entry in entries), entries)
    return demote_result(result, "This is taken from the headings and captions only.") if entries else None


_HANDLERS: tuple[tuple[str, _Handler], ...] = (
    (r"\b(?P<children>sub-?sections?)\b", _describe_entry),
    (
        r"\b(?P<location>wh(?:ich|at) (?:page|slide)\b(?=.*\b(?:table|figure|section|chapter)\b ?[\d\"IVX])|where)",
        _describe_entry,
    ),
    (
        rf"(?:how many|number of|which|what|list)\b.*\b(?:pages?|slides)\b"
        rf".*\b(?:an?|have|with|contain|include) {_ELEMENT_KIND}",
        _count_elements,
    ),
    (rf"(?:how many|number of) {_ELEMENT_KIND}", _count_elements),
    (r"how many times|(?:which|what|how many) (?:pages?|slides?)\b(?=.*[\"'\u201c\u2018])", _find_phrase),
    (r"(?:how many|number of) (?:pages|slides)\b|page count", _count_pages),
    (
        r"\b(?:title|heading|caption|name|called)\b(?!.*\bpage\b)(?=.*\b(?:table|figure|section|chapter|item|note)\b)|\bcalled\b",
        _describe_entry,
    ),
    (r"\bwhat(?: is|'s) (?:on (?:page|slide)|the title of)", _describe_page),
)
