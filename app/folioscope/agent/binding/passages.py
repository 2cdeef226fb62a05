"""Best guesses from the text, for questions that no value binds: a list, a page number or the nearest sentence."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from folioscope.agent.binding.absence import find_missing_terms, quote_all
from folioscope.agent.binding.candidates import SentenceSpan
from folioscope.agent.binding.documents import BindingDocument, Container, Scope
from folioscope.agent.binding.lookup import find_sentence_value
from folioscope.agent.binding.results import build_evidence, build_span_evidence, format_value
from folioscope.agent.binding.sentences import split_sentences
from folioscope.domain.bindings import BindingResult, BoundValue, Calculation
from folioscope.domain.elements import TextBlock
from folioscope.text.answer_formats import format_text
from folioscope.text.dates import find_periods
from folioscope.text.numbers import find_quantities
from folioscope.text.operations import COMPARATIVE, DIFFERENCE, SUPERLATIVE
from folioscope.text.queries import Query, Term
from folioscope.text.stems import extract_stems, split_tokens, stem_phrase

_PAGE_QUESTION = re.compile(r"\b(?:(?:which|what|all|the) (?:pages|slides)|wh(?:ich|at) (?:page|slide))\b", re.I)
_LIST_QUESTION = re.compile(r"\b(?:wh(?:at|ich) (?:\w+ ){0,2}(?:are|were)|list|enumerate|name (?:the|all))\b", re.I)
_FORMATTED_VALUES = (
    (re.compile(r"\be-?mail\b", re.I), re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")),
    (re.compile(r"\b(?:website|url|web address)\b", re.I), re.compile(r"\b(?:https?://|www\.)[\w./%?=&#~-]*[\w/]")),
)
_REQUEST_WORDS = extract_stems("""
    page slide time appear introduce discuss describe cover contain include enumerate guidebook guide guideline manual
    presentation article survey study work use different distinct main key email mail address website url web format id
    mention show
""")
_MIN_COVERAGE = 0.7
_MIN_TERMS = 2
_MAX_SCORE = 0.8
_MAX_EXTRA_SHARE = 0.6
_MAX_PARAGRAPHS = 300
_MAX_QUOTE_CHARS = 160
_MAX_ITEM_CHARS = 60


class _Passage(NamedTuple):
    container: Container
    span: SentenceSpan
    coverage: float
    """The share of the question's terms that the sentence has, weighted by their rarity in the document."""
    missing: list[Term]


def answer_from_text(query: Query, scope: Scope) -> BindingResult | None:
    """Return None if no text has most of the question's rare words."""
    if query.is_visual or query.answer_type == "boolean" or query.element_reference:
        return None
    if result := _find_formatted_value(query, scope):
        return result
    passages = sorted(
        (passage for document in scope.documents for passage in _iter_passages(query, document)),
        key=lambda item: (-item.coverage, _measure_spread(query, item), scope.get_page_rank(item.container)),
    )
    if _PAGE_QUESTION.search(query.text):
        return _list_pages(query, passages) if len(scope.documents) == 1 else None
    if any(pattern.search(query.text) for pattern in (COMPARATIVE, DIFFERENCE, SUPERLATIVE)):
        return None
    lists = (_read_list(query, item) for item in passages if query.answer_type == "count" or _is_list_question(query))
    quotes = (_read_sentence(query, item) for item in passages if item.coverage == passages[0].coverage)
    return next(filter(None, itertools.chain(lists, quotes)), None)


def _measure_spread(query: Query, passage: _Passage) -> int:
    """Return the distance between the question's words in the sentence, in steps of three words."""
    stems = stem_phrase(passage.span.block.text[passage.span.start : passage.span.end])
    indexes = [
        stems.index(term.stem) for term in _select_terms(query, passage.container.document) if term.stem in stems
    ]
    return (max(indexes) - min(indexes)) // 3 if indexes else 0


def _is_list_question(query: Query) -> bool:
    return _LIST_QUESTION.search(query.text) is not None


def _select_terms(query: Query, document: BindingDocument) -> list[Term]:
    ignored = _REQUEST_WORDS | document.owner_stems
    return list({term.stem: term for term in query.required_terms if term.stem not in ignored}.values())


def _iter_passages(query: Query, document: BindingDocument) -> Iterator[_Passage]:
    terms = _select_terms(query, document)
    size = len(document.containers) + 1
    weights = {term: math.log(1 + size / max(document.stem_counts[term.stem], 2)) for term in terms}

    def measure_coverage(stems: frozenset[str]) -> tuple[float, list[Term]]:
        missing = find_missing_terms(query, terms, stems)
        return 1 - sum(map(weights.__getitem__, missing)) / sum(weights.values()), missing

    paragraphs = [c for c in document.containers if terms and c.block and (not query.pages or c.page in query.pages)]
    coverages = {container: measure_coverage(container.stems)[0] for container in paragraphs}
    paragraphs = sorted((c for c in paragraphs if coverages[c] >= _MIN_COVERAGE), key=lambda c: -coverages[c])
    for container in paragraphs[:_MAX_PARAGRAPHS]:
        assert container.block is not None
        for start, end in split_sentences(container.block.text):
            coverage, missing = measure_coverage(extract_stems(container.block.text[start:end]))
            if coverage >= _MIN_COVERAGE and not any(term.is_name for term in missing):
                yield _Passage(container, SentenceSpan(container.block, start, end, start, end), coverage, missing)


def _build_guess(answer: str, evidence: Sequence[BoundValue], passage: _Passage, reason: str) -> BindingResult:
    missing = tuple(term.text for term in passage.missing)
    return BindingResult(
        outcome="partial",
        answer=answer,
        reason=f"{reason} It does not mention {quote_all(missing)}." if missing else reason,
        evidence=tuple(evidence),
        unmatched_terms=missing,
        score=round(min(passage.coverage, _MAX_SCORE), 3),
    )


def _find_formatted_value(query: Query, scope: Scope) -> BindingResult | None:
    """Answer "what date is on page 2" or "what is the email address", where the form of the value identifies it."""
    pattern = next((value for cue, value in _FORMATTED_VALUES if cue.search(query.text)), None)
    if pattern is None and not (query.pages and "date" in query.stems):
        return None
    found = []
    for container in (container for document in scope.documents for container in document.containers):
        if not container.block or (query.pages and container.page not in query.pages):
            continue
        text = container.block.text
        spans = [match.span() for match in pattern.finditer(text)] if pattern else []
        spans += [(p.start, p.end) for p in find_periods(text) if p.year and p.month] if not pattern else []
        terms = [term for term in _select_terms(query, container.document) if term.stem != "date"] if spans else []
        if spans and not find_missing_terms(query, terms, container.stems):
            found += [
                (sum(term.text.lower() in text[start:end].lower() for term in terms), container, span)
                for start, end in spans
                for span in [SentenceSpan(container.block, 0, len(text), start, end)]
            ]
    if not found or _PAGE_QUESTION.search(query.text):
        return None
    _, container, span = max(found, key=lambda item: item[0])
    evidence = build_span_evidence(container.document, span)
    reason = "The value has the requested form, but no label defines it."
    return _build_guess(
        format_text(evidence.text, query.answer_format), [evidence], _Passage(container, span, 1, []), reason
    )


def _list_pages(query: Query, passages: Sequence[_Passage]) -> BindingResult | None:
    by_page = {item.container.page: item for item in reversed(passages) if item.coverage == passages[0].coverage}
    if not by_page:
        return None
    evidence = [build_span_evidence(by_page[page].container.document, by_page[page].span) for page in sorted(by_page)]
    answer = ", ".join(f"Page {item.page}" for item in evidence)
    return _build_guess(answer, evidence, passages[0], "The text of these pages has the words of the question.")


def _read_list(query: Query, passage: _Passage) -> BindingResult | None:
    """Return the items under a heading or after a colon. The list is bound if its introduction states their number."""
    lead, document = passage.span.block, passage.container.document
    if not isinstance(lead, TextBlock) or passage.span.end < len(lead.text.rstrip()):
        return None
    blocks = next(page.blocks for page in document.structure.pages if page.page == lead.page)
    if lead not in blocks or not (lead.kind == "heading" or lead.text.rstrip().endswith(":") or lead.text.isupper()):
        return None
    sentence = lead.text[passage.span.start :]
    tokens = [token for token in split_tokens(sentence) if token.is_content]
    extra = [token for token in tokens if token.stem not in query.all_stems]
    if len(extra) > _MAX_EXTRA_SHARE * len(tokens):
        return None
    following = blocks[blocks.index(lead) + 1 :]
    items = list(itertools.takewhile(lambda block: block.kind == "list_item", following))
    is_marked = bool(items)
    items = items or list(
        itertools.takewhile(lambda b: b.kind == "paragraph" and len(b.text) <= _MAX_ITEM_CHARS, following)
    )
    if len(items) < 2:
        return None
    evidence = [
        build_span_evidence(document, SentenceSpan(item, 0, len(item.text), 0, len(item.text))) for item in items
    ]
    names = "; ".join(re.sub(r"^(?:\W+|\d+[.)] )", "", item.text).rstrip(".;,") for item in items)
    operation, answer = ("count", str(len(items))) if query.answer_type == "count" else ("list", names)
    result = _build_guess(answer, evidence, passage, "These are the items under the nearest heading or introduction.")
    has_count = [quantity.value for quantity in find_quantities(sentence, include_words=True)] == [len(items)]
    is_exact = len(extra) <= 1 and not find_missing_terms(query, query.required_terms, extract_stems(sentence))
    update: dict[str, object] = {"calculation": Calculation(operation=operation, expression=names, result=answer)}
    if is_marked and has_count and is_exact and not query.periods:
        update |= {"outcome": "bound", "reason": None, "score": 1.0}
    return result.model_copy(update=update)


def _read_sentence(query: Query, passage: _Passage) -> BindingResult | None:
    document, span = passage.container.document, passage.span
    sentence = span.block.text[span.start : span.end]
    if len((query.all_stems & extract_stems(sentence)) - document.owner_stems) < _MIN_TERMS:
        return None
    reason = "This is from the sentence that has the most words of the question."
    if match := find_sentence_value(query, passage.container, span):
        return _build_guess(format_value(match, query.answer_format), [build_evidence(match)], passage, reason)
    tokens = [token for token in split_tokens(sentence) if token.is_content]
    if query.answer_type in ("count", "amount", "percent", "date") or query.periods:
        return None
    if all(token.stem in query.all_stems for token in tokens) or len(tokens) < 3:
        return None
    if _is_list_question(query) and ": " in sentence:
        sentence = sentence.partition(": ")[2] or sentence
        return _build_guess(_shorten_sentence(sentence, 0), [build_span_evidence(document, span)], passage, reason)
    first = next(token.start for token in tokens if token.stem in query.all_stems | {tokens[-1].stem})
    return _build_guess(_shorten_sentence(sentence, first), [build_span_evidence(document, span)], passage, reason)


def _shorten_sentence(sentence: str, first_match: int) -> str:
    """Keep the words from shortly before `first_match`. The citation has the whole sentence."""
    if len(sentence) <= _MAX_QUOTE_CHARS:
        return sentence
    start = sentence.rfind(" ", 0, max(0, min(first_match - 30, len(sentence) - _MAX_QUOTE_CHARS))) + 1
    rest = sentence[start:]
    if len(rest) > _MAX_QUOTE_CHARS:
        rest = rest[:_MAX_QUOTE_CHARS].rsplit(" ", 1)[0] + "\u2026"
    return ("\u2026" if start else "") + rest
