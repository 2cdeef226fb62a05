"""Checks that a value is of the type that a question asks for: a count, a percentage, a date or a name."""

import re

from folioscope.agent.binding.candidates import Candidate, SentenceSpan
from folioscope.text.queries import Query
from folioscope.text.stems import extract_stems

_AMOUNT_WORDS = extract_stems("amount total")
_NAME_WORD = extract_stems("name")
IDENTIFIER_WORDS = extract_stems("number id code reference")
_NAME_CONTEXTS = {
    "person": (
        r"(?:\b(?:by|is|was|are|were)|[,:]|^)\s*$",
        r",| (?:is|was|has|had|will|\w+ed|wrote|won|led|built|made)\b",
    ),
    "location": (r"\b(?:in|at|near|to|from)\s+(?:the\s+)?$", r"(?!)"),
}


def has_answer_type(query: Query, candidate: Candidate) -> bool:
    quantity, source = candidate.quantity, candidate.source
    is_prose = isinstance(source, SentenceSpan)
    if query.pages and candidate.page not in query.pages:
        return False
    if quantity and quantity.is_year and any(period.year == quantity.number for period in query.periods):
        return False  # a header that was read as a value
    if not query.stems.isdisjoint(_AMOUNT_WORDS | _NAME_WORD) and _is_identifier(candidate):
        return False
    match query.answer_type:
        case "count":
            return quantity is not None and not (is_prose and quantity.is_percent)
        case "amount":
            return quantity is not None
        case "percent":
            return quantity is not None and (
                quantity.is_percent or "percent" in candidate.label_stems | candidate.title_stems
            )
        case "date":
            return candidate.value_type == "date" or bool(quantity and quantity.is_year and not is_prose)
        case "person" | "location" | "name" if isinstance(source, SentenceSpan):
            return not extract_stems(candidate.text) <= query.stems and _has_name_context(query, source)
        case "person" | "location" | "name":
            if candidate.value_type == "date" and query.answer_type != "name":
                return False
            if quantity is None or ("number" in query.stems and _is_identifier(candidate)):
                return True
            return query.answer_type == "name" and _is_named_by_number(query, candidate)
    return not (is_prose and _counts_requested_items(query, candidate))


def _counts_requested_items(query: Query, candidate: Candidate) -> bool:
    """ "Three priorities" does not answer "what are the priorities"."""
    units = [phrase for phrase in candidate.phrases if phrase.role == "unit" and not phrase.is_inherited]
    quantity = candidate.quantity
    is_count = quantity is not None and not (quantity.currency or quantity.is_percent)
    asks_items = re.search(r"\b(?:what (?:are|were)|list|name|enumerate)\b", query.text, re.IGNORECASE) is not None
    return asks_items and is_count and any(not query.stems.isdisjoint(unit.stems) for unit in units)


def _is_identifier(candidate: Candidate) -> bool:
    leaves = [phrase.tokens for phrase in candidate.phrases if phrase.role == "leaf" and len(phrase.tokens) > 1]
    return any(tokens[-1].stem in IDENTIFIER_WORDS and tokens[-2].stem not in _AMOUNT_WORDS for tokens in leaves)


def _is_named_by_number(query: Query, candidate: Candidate) -> bool:
    """The field "Purchase order: 40714" answers "which purchase order"."""
    is_field = not isinstance(candidate.source, SentenceSpan) and candidate.source.kind == "field"
    heads = {term.stem for term in query.terms if term.is_head}
    return is_field and candidate.text.isdigit() and bool(heads) and heads <= candidate.label_stems


def _has_name_context(query: Query, span: SentenceSpan) -> bool:
    text = span.block.text
    before, after = text[span.start : span.value_start], text[span.value_end : span.end]
    if query.answer_type == "name":
        nearby = " ".join([*before.split()[-2:], text[span.value_start : span.value_end], *after.split()[:1]])
        return any(term.is_head and term.stem in extract_stems(nearby) for term in query.terms)
    preceding, following = _NAME_CONTEXTS[query.answer_type]
    if query.answer_type == "person" and re.search(_NAME_CONTEXTS["location"][0], before):
        return False
    is_subject = re.match(following, after) is not None
    return is_subject or (bool(before.strip()) and re.search(preceding, before) is not None)
