"""Finds the one value that a query names, or tells why there is none."""

import re
from collections.abc import Iterator
from dataclasses import replace

from folioscope.agent.binding.absence import find_absent_field, find_missing_terms
from folioscope.agent.binding.answer_types import has_answer_type
from folioscope.agent.binding.candidates import Axis, Candidate, SentenceSpan, ValueType
from folioscope.agent.binding.diagnosis import Lookup, build_partial_lookup, diagnose_failure, find_elliptical_match
from folioscope.agent.binding.documents import Container, Scope
from folioscope.agent.binding.matching import Match, match_candidate
from folioscope.agent.binding.results import (
    UNDECIDED,
    build_ambiguous_result,
    build_evidence,
    format_value,
    get_recency,
    is_same_value,
)
from folioscope.agent.binding.sentences import build_sentence_candidates
from folioscope.domain.bindings import BindingResult
from folioscope.domain.elements import Fact
from folioscope.text import lexicon
from folioscope.text.invoice_fields import INVOICE_WORDS, PAYMENT_LABEL, find_invoice_field, normalize_label
from folioscope.text.queries import ELEMENT_REFERENCE, Query
from folioscope.text.stems import extract_stems, stem_phrase

_PROSE_VALUE_TYPES: dict[str, ValueType] = {"date": "date", "person": "name", "location": "name", "name": "name"}
_IMPLIABLE = lexicon.CATEGORY_NOUNS | lexicon.ACTIVITY_VERBS | extract_stems("expense")
_PAYMENT = re.compile(r"\b(?:pay|paid|spend|spent|repay|repaid)\b(?!-)")
_OUTFLOW = re.compile(r"\b(?:capex|capital expenditures?|spending|buy ?backs?)\b", re.IGNORECASE)
_NEAR_COUNT = 6
_PARAGRAPH_COST = 12  # parsing a paragraph takes as long as this many comparisons
_CONTAINERS_PER_COMPARISON = 20
_MAX_SCAN_COST = 600
_SAMPLE_SIZE = 24
_MAX_ALTERNATIVES = 4
_LOOSE_SCORE = 0.8


def look_up_value(query: Query, scope: Scope) -> Lookup:
    if not query.terms or query.answer_type in ("open", "boolean"):
        return Lookup(UNDECIDED)
    untyped: list[Match] = []
    complete: list[Match] = []
    for containers in _select_containers(query, scope):
        if len(scope.documents) == 1 and any(
            match.candidate.authority and match.rank.has_stated_period for match in complete
        ):
            break  # prose cannot outrank a financial statement, and is slow to parse
        untyped += _match_containers(query, containers, scope)
        matches = [m for m in untyped if has_answer_type(query, m.candidate) and not _is_incidental(query, m)]
        complete = [match for match in matches if match.is_complete and _is_specific(query, match)]
    if complete := complete or _match_conventional_labels(query, scope):
        return _select_value(query, complete)
    lookup = diagnose_failure(query, scope, matches)
    absent = find_absent_field(query, scope, untyped, matches) if lookup.result.outcome == "undecided" else None
    return Lookup(absent) if absent else lookup


def _match_conventional_labels(query: Query, scope: Scope) -> list[Match]:
    """Match the fields that invoices conventionally use for the request, if no label has the request's own words."""
    if (field := find_invoice_field(query)) is None:
        return []
    matches = []
    for document in (item for item in scope.documents if item.is_short and item.stems & INVOICE_WORDS):
        labeled = [
            (normalize_label(candidate.source.row_labels[-1].text), candidate, container)
            for container in document.containers
            for candidate in (container.get_candidates("text") if container.facts else ())
            if isinstance(candidate.source, Fact) and candidate.source.row_labels
        ]
        has_payment = field.value_type == "amount" and any(PAYMENT_LABEL.search(label) for label, *_ in labeled)
        for pattern in field.label_patterns[: 1 if has_payment else None]:
            found = [
                match_candidate(query, candidate, container)
                for label, candidate, container in labeled
                if re.fullmatch(pattern, label) and _has_value_type(candidate, field.value_type)
            ]
            if found:
                matches += found
                break
    return [replace(match, rank=matches[0].rank) for match in matches]  # so that different values conflict


def _has_value_type(candidate: Candidate, value_type: str) -> bool:
    if value_type == "identifier":
        return candidate.value_type != "date" and any(map(str.isdigit, candidate.text))
    return candidate.value_type == ("number" if value_type == "amount" else value_type)


def find_matches(query: Query, scope: Scope, free_axis: Axis | None = None) -> Iterator[Match]:
    """Match the facts, and in short documents the sentences, that an operation can iterate over."""
    tables, paragraphs = _select_containers(query, scope)
    return _match_containers(
        query, tables | {p: near for p, near in paragraphs.items() if p.document.is_short}, scope, free_axis
    )


def find_stating_clause(query: Query, phrase: str, scope: Scope) -> Match | None:
    """Return a clause in which `phrase` directly completes all the words of the question."""
    if (
        len(query.required_terms) < 2
        or extract_stems(phrase) <= query.stems
        or query.answer_type not in ("any", "open")
    ):
        return None
    matches = []
    for container in _select_containers(query, scope)[1]:
        if container.block and phrase in container.block.text and not any(map(str.isdigit, phrase)):
            candidates = build_sentence_candidates(container.block, "text", phrase)
            matches += [match_candidate(query, item, container) for item in candidates if _is_complement(query, item)]
    complete = [match for match in matches if match.is_complete and match.has_label_match]
    return complete[0] if complete else None


def find_sentence_value(query: Query, container: Container, sentence: SentenceSpan) -> Match | None:
    """Return the value of the requested type in `sentence` whose clause has the most words of the question."""
    if query.answer_type in ("any", "open", "name"):
        return None
    matches = [
        match_candidate(query, candidate, container)
        for candidate in container.get_candidates(_PROSE_VALUE_TYPES.get(query.answer_type, "number"))
        if isinstance(candidate.source, SentenceSpan) and candidate.source.start == sentence.start
        if has_answer_type(query, candidate)
    ]
    matches = [match for match in matches if match.period_status != "conflict" and match.has_label_match]
    best = max(matches, key=lambda match: (match.coverage, match.score), default=None)
    return best and find_elliptical_match(best, matches)


def _is_complement(query: Query, candidate: Candidate) -> bool:
    """Whether the value follows a requested word, apart from function words, and ends its clause."""
    span = candidate.source
    assert isinstance(span, SentenceSpan)
    before = stem_phrase(span.block.text[span.start : span.value_start])
    after = span.block.text[span.value_end : span.end]
    return bool(before) and before[-1] in query.stems and re.match(r"\s*(?:[.;]|$)", after) is not None


def _select_containers(query: Query, scope: Scope) -> tuple[dict[Container, bool], dict[Container, bool]]:
    """Return the tables and the paragraphs that have all the terms, and the nearest others, which explain a failure.

    The flag is true for the nearest containers.
    """
    ranks = {}
    for document in scope.documents:
        terms = [term for term in query.required_terms if term.stem not in document.subject_stems]
        stems = query.all_stems - document.subject_stems
        scope.count_comparisons(min(len(document.containers) // _CONTAINERS_PER_COMPARISON, _MAX_SCAN_COST))
        for container in document.containers:
            if (container.facts or not terms or not stems.isdisjoint(container.stems)) and _is_in_scope(
                query, container
            ):
                missing = find_missing_terms(query, terms, container.stems)
                essential_count = sum(term.stem not in _IMPLIABLE for term in missing)
                ranks[container] = (essential_count, len(missing), scope.get_page_rank(container))
    ordered = sorted(ranks, key=ranks.__getitem__)
    tables, paragraphs = (
        {item: index < _NEAR_COUNT for index, item in enumerate(group) if index < _NEAR_COUNT or not ranks[item][0]}
        for group in ([item for item in ordered if item.facts], [item for item in ordered if item.block])
    )
    return tables, paragraphs


def _match_containers(
    query: Query, containers: dict[Container, bool], scope: Scope, free_axis: Axis | None = None
) -> Iterator[Match]:
    value_type = _PROSE_VALUE_TYPES.get(query.answer_type, "number")
    for container, is_near in containers.items():
        candidates = container.get_candidates(value_type)
        if free_axis != "row":
            related = [item for item in candidates if not _has_other_row(query, item)]
            candidates = related + [item for item in candidates[:_SAMPLE_SIZE] if is_near and item not in related]
        scope.count_comparisons(len(candidates) + (_PARAGRAPH_COST if container.block else 0))
        for candidate in candidates:
            yield match_candidate(query, candidate, container, free_axis)


def _has_other_row(query: Query, candidate: Candidate) -> bool:
    """A quick test for a row that has no requested word, which cannot match."""
    rows = [phrase for phrase in candidate.phrases if phrase.axis == "row" and phrase.role in ("leaf", "key")]
    is_named = any(token.stem not in lexicon.NEUTRAL_LABEL_WORDS for row in rows[:1] for token in row.tokens)
    return is_named and rows[0].role == "leaf" and all(query.all_stems.isdisjoint(row.stems) for row in rows)


def _is_in_scope(query: Query, container: Container) -> bool:
    if query.pages and container.page not in query.pages and query.pages.isdisjoint(f.page for f in container.facts):
        return False
    if query.element_reference is None:
        return True
    labels = [label for fact in container.facts[:1] for label in (fact.title, *fact.context) if label]
    references = filter(None, (ELEMENT_REFERENCE.match(label.text) for label in labels))
    return any((match[1][:3].lower(), match[2]) == query.element_reference for match in references)


def _is_incidental(query: Query, match: Match) -> bool:
    """In a long document, a number answers "what is X" only if X is its subject or its unit."""
    if query.answer_type != "any" or match.container.facts or match.container.document.is_short:
        return False
    if not query.periods and re.match(r"what (?:are|were)\b", query.text, re.IGNORECASE):
        return True
    nouns = [term for term in query.required_terms if not term.is_verb and not term.is_name]
    stems = frozenset().union(*(phrase.stems for phrase in match.candidate.phrases if phrase.role != "tail"))
    return bool(nouns) and len(find_missing_terms(query, nouns, stems)) == len(nouns)


def _is_specific(query: Query, match: Match) -> bool:
    """A value needs a requested label or period. In prose, one common word is too little."""
    if isinstance(match.candidate.source, SentenceSpan):
        term_count = len(query.required_terms) + bool(query.periods)
        return match.has_label_match and term_count >= (1 if match.container.document.is_short else 2)
    return match.has_label_match or bool(query.required_terms and (query.periods or query.prefers_latest))


def _is_rival(match: Match, best: Match) -> bool:
    """Small differences of rank decide only within a table, or for a financial statement within its document."""
    if match.container.document is not best.container.document:
        return match.rank.relevance == best.rank.relevance
    if match.container is not best.container and match.container.facts and not best.candidate.authority:
        return match.rank.relevance == best.rank.relevance and match.rank.synonym_penalty >= best.rank.synonym_penalty
    return match.rank == best.rank


def _select_value(query: Query, matches: list[Match]) -> Lookup:
    best_rank = max(match.rank for match in matches)
    best = next(match for match in matches if match.rank == best_rank)

    rivals = [match for match in matches if _is_rival(match, best)]
    if query.prefers_latest:
        rivals = [match for match in rivals if get_recency(match) == max(map(get_recency, rivals))]
    rivals.sort(key=lambda m: (m.candidate.is_ambiguous, isinstance(m.candidate.source, SentenceSpan)))
    if not query.periods:
        rivals.sort(key=get_recency, reverse=True)
    distinct: list[Match] = []
    for match in rivals:
        if len(distinct) < _MAX_ALTERNATIVES and not any(is_same_value(match, other) for other in distinct):
            distinct.append(match)
    if len(distinct) > 1:
        return Lookup(build_ambiguous_result(distinct, query.answer_format), alternatives=distinct)
    exact = [m for m in matches if is_same_value(m, distinct[0]) and m.container.facts and not m.candidate.is_ambiguous]
    best = distinct[0] if distinct[0] in exact or not exact else exact[0]
    if best.candidate.is_ambiguous:
        return build_partial_lookup(query, best, "The layout does not show clearly which labels define this value.")
    if _is_loose_clause(query, best):
        return build_partial_lookup(query, replace(best, score=_LOOSE_SCORE), "The sentence is not about exactly this.")
    answer = format_value(best, query.answer_format)
    outflow = _OUTFLOW.search(query.text)
    is_renamed = outflow is not None and not extract_stems(outflow[0]) <= best.candidate.label_stems
    if best.candidate.authority and (is_renamed or (query.answer_type == "amount" and _PAYMENT.search(query.text))):
        answer = answer.replace("-", "", 1)  # a cash flow statement prints payments as negative
    return Lookup(BindingResult(outcome="bound", answer=answer, evidence=(build_evidence(best),), score=1.0), best)


def _is_loose_clause(query: Query, match: Match) -> bool:
    """A long document has many similar sentences, so a clause must have all the nouns itself, and little else."""
    document = match.container.document
    if match.container.facts or document.is_short:
        return False
    nouns = [t for t in query.required_terms if not t.is_verb and t.stem not in lexicon.SURVEY_WORDS | _IMPLIABLE]
    has_all_nouns = not find_missing_terms(query, nouns, match.candidate.label_stems | document.subject_stems)
    return not has_all_nouns or (
        query.answer_type in ("any", "name") and not query.periods and match.rank.extra_word_penalty < 0
    )
