"""Compares a query with one candidate, in both directions: unmatched terms, and labels that were not requested."""

import itertools
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from folioscope.agent.binding.candidates import UNKNOWN_PERIOD, Axis, Candidate, SentenceSpan
from folioscope.agent.binding.documents import BindingDocument, Container
from folioscope.agent.binding.narrowing import check_clause, check_labels, has_expected_unit
from folioscope.domain.elements import Fact
from folioscope.text import lexicon
from folioscope.text.dates import merge_periods
from folioscope.text.queries import Query, Term
from folioscope.text.stems import extract_stems

PeriodStatus = Literal["match", "implied", "conflict", "narrower", "unspecified"]

_LABEL, _TITLE, _CONTEXT, _DOCUMENT = 4, 3, 2, 1
_EXPENSE = extract_stems("expense cost")
_GENERIC_MEASURES = extract_stems("total overall all consolidated amount value")
_AMOUNT_WORDS = extract_stems("amount total subtotal rate price")
_PAYMENT_VERBS = extract_stems("pay spend")
_OUTFLOW_NOUNS = extract_stems("purchase repurchase repayment dividend addition expenditure acquisition payment")
_BY_HOW = re.compile(r"\bby (?:how|what)\b|\bby\?|\bpercent", re.IGNORECASE)
_MEASURE_NOUNS = extract_stems("count volume quantity")
_IMPLIED_IN_STATEMENTS = {"net": "cash"} | dict.fromkeys(extract_stems("common ordinary"), "share")
"""A modifier that a financial statement may omit, and the noun that implies it."""


class Rank(NamedTuple):
    """Orders complete matches, most significant field first. Two different values of equal rank are a conflict."""

    close_term_count: int
    """The terms that a label or title matches, rather than the surrounding text."""
    has_stated_period: bool
    has_expected_unit: bool
    authority: int
    synonym_penalty: int
    leaf_term_count: int
    extra_word_penalty: int

    @property
    def relevance(self) -> tuple[int, ...]:
        """The fields that depend on the question alone, and not on the kind of source."""
        return self[:3]


@dataclass(frozen=True, slots=True, eq=False)
class Match:
    candidate: Candidate
    container: Container
    unmatched: tuple[Term, ...]
    narrowing: tuple[str, ...]
    """The labels or words that make the value something other than what was requested."""
    period_status: PeriodStatus
    rank: Rank
    coverage: float
    """The share of the required terms and periods that matched."""
    score: float
    """The coverage without the document's owner, reduced for each narrowing label."""
    has_label_match: bool

    @property
    def is_complete(self) -> bool:
        return not self.unmatched and not self.narrowing and self.period_status in ("match", "implied")


def match_candidate(query: Query, candidate: Candidate, container: Container, free_axis: Axis | None = None) -> Match:
    """`free_axis` is the axis along which an operation iterates. Its labels need not be requested."""
    document = container.document
    levels, requested, synonym_count = _match_terms(query, candidate, document)
    unmatched = [t for t in query.required_terms if t not in levels and not _is_implied(t, query, candidate, levels)]
    if isinstance(candidate.source, SentenceSpan):
        narrowing, extra_count = check_clause(query, candidate, requested, document.owner_stems)
        nouns = [term for term in query.required_terms if not term.is_verb]
        if nouns and all(levels.get(term) != _LABEL for term in nouns):
            narrowing.append("another subject")
    else:
        narrowing, extra_count = check_labels(query, candidate, requested, document.subject_stems, free_axis)
    narrowing += _find_detached_modifiers(query, levels, document)
    period_status = _compare_period(query, candidate, document)
    ranked = [t for t in query.terms if (t.is_required or t.is_shared) and t.stem not in document.owner_stems]
    leaves = frozenset().union(*(phrase.stems for phrase in candidate.phrases if phrase.role != "outer"))
    stated_duration = candidate.period and candidate.period.duration_months
    is_flow = stated_duration and any(period.duration_months for period in query.periods)
    rank = Rank(
        close_term_count=sum(levels.get(term, 0) >= _TITLE for term in ranked),
        has_stated_period=period_status == "match",
        has_expected_unit=has_expected_unit(query, candidate),
        authority=candidate.authority * (3 if is_flow else 1),  # a flow over the period outranks a balance at its end
        synonym_penalty=-synonym_count,
        leaf_term_count=sum(t.stem in leaves for t in query.terms if t in ranked or t.stem in _GENERIC_MEASURES),
        extra_word_penalty=-extra_count,
    )
    failure_count = len(unmatched) + (period_status not in ("match", "implied"))
    score = 1 - failure_count / max(len(ranked) + 0.5 * bool(query.periods), 1)
    return Match(
        candidate=candidate,
        container=container,
        unmatched=tuple(unmatched),
        narrowing=tuple(narrowing),
        period_status=period_status,
        rank=rank,
        coverage=1 - failure_count / max(len(query.required_terms) + bool(query.periods), 1),
        score=round(max(score, 0) * 0.75 ** len(narrowing), 3),
        has_label_match=_LABEL in levels.values(),
    )


def _match_terms(
    query: Query, candidate: Candidate, document: BindingDocument
) -> tuple[dict[Term, int], frozenset[str], int]:
    """Return the level at which each term matched, the requested stems with synonyms, and the number of synonyms."""
    labels, requested = candidate.label_stems, query.stems
    for phrase in candidate.phrases:
        if phrase.excluded_stems and phrase.excluded_stems <= requested:
            labels |= phrase.excluded_stems
    sources = (
        (_LABEL, labels),
        (_TITLE, candidate.title_stems),
        (_CONTEXT, candidate.context_stems),
        (_DOCUMENT, document.subject_stems),
    )
    levels = {}
    for term in query.terms:
        for level, stems in sources:
            if term.stem in stems:
                levels[term] = level
                break
    synonym_count = 0
    for run, alternative in query.alternatives:
        level = next((level for level, stems in sources if alternative <= stems), 0)
        if level:
            synonym_count += any(level > levels.get(term, 0) for term in run)
            levels.update({term: max(level, levels.get(term, 0)) for term in run})
            requested |= alternative
    return levels, requested, synonym_count


def _is_implied(term: Term, query: Query, candidate: Candidate, levels: dict[Term, int]) -> bool:
    """Whether a table or sentence can leave `term` out: "ship", or "region" in "the North region"."""
    requested = query.stems
    if "change" in candidate.qualifiers and any(
        term.stem in words and not words.isdisjoint(candidate.label_stems) for words in lexicon.CHANGE_DIRECTIONS
    ):
        return True
    if (
        term.stem in _PAYMENT_VERBS
        and candidate.authority == 1
        and candidate.quantity
        and candidate.quantity.number < 0
    ):
        return not candidate.label_stems.isdisjoint(_OUTFLOW_NOUNS)
    if term.stem in lexicon.CHANGE_WORDS and (_BY_HOW.search(query.text) or not any(t.is_head for t in query.terms)):
        return False  # only "how many pears did it grow" asks for a level
    if term.is_verb and term.stem in lexicon.ACTIVITY_VERBS:
        verbs = {token.stem for phrase in candidate.phrases if phrase.role == "verb" for token in phrase.tokens}
        return not (verbs | candidate.activity_stems) - requested - lexicon.LINKING_VERBS - lexicon.NEUTRAL_WORDS
    neighbors = [
        t for t, level in levels.items() if level == _LABEL and 0 <= max(t.start - term.end, term.start - t.end) <= 1
    ]
    if _IMPLIED_IN_STATEMENTS.get(term.stem) in candidate.label_stems:
        return "gross" not in candidate.label_stems and candidate.authority > 0
    if term.stem in lexicon.SURVEY_WORDS and candidate.quantity and candidate.quantity.is_percent:
        return True
    is_field = isinstance(candidate.source, Fact) and candidate.source.kind == "field"
    if is_field and term.stem in ("number", "no", "id"):  # "Phone: 555 0100"
        is_amount = (candidate.quantity and candidate.quantity.currency) or _AMOUNT_WORDS & candidate.label_stems
        return candidate.value_type != "date" and not is_amount and any(map(str.isdigit, candidate.text))
    if term.stem in _MEASURE_NOUNS:
        is_plain = candidate.quantity and not (candidate.quantity.currency or candidate.quantity.is_percent)
        return bool(is_plain) and any(0 < max(t.start - term.end, term.start - t.end) <= 4 for t in levels)
    if term.stem in _EXPENSE:
        return bool(neighbors) and candidate.authority == 2 and any(len(p.tokens) > 1 for p in candidate.phrases)
    if term.stem not in lexicon.CATEGORY_NOUNS or term.is_name or is_field:
        return False
    if term.is_head:
        return query.answer_type == "name" and term.stem in lexicon.GENERIC_CATEGORIES
    others = (candidate.label_stems | candidate.title_stems) & lexicon.CATEGORY_NOUNS - requested
    names_label = any(neighbor.is_name or neighbor.start < term.start for neighbor in neighbors)
    return names_label and (term.stem in lexicon.GENERIC_CATEGORIES or not others)


def _find_detached_modifiers(query: Query, levels: dict[Term, int], document: BindingDocument) -> list[str]:
    """In "deferred revenue", a row "Revenue" does not match because "deferred" is in a sentence above the table."""
    weak_levels = (_CONTEXT,) if document.is_short else (_CONTEXT, _DOCUMENT)
    split_compounds = [
        f"not {query.text[run[0].start : run[-1].end]}"
        for run in query.compounds
        if not document.is_short and len({levels.get(term, 0) for term in run if term.is_required} - {0}) > 1
    ]
    return split_compounds[:1] or [
        f"not {query.text[first.start : second.end]}"
        for first, second in itertools.pairwise(query.required_terms)
        if query.text[first.end : second.start] in (" ", "-", " of ")
        and not (first.is_name or second.is_name or first.is_verb or second.is_verb or first.is_head)
        and document.owner_stems.isdisjoint((first.stem, second.stem))
        and levels.get(first) in weak_levels
        and levels.get(second) == _LABEL
    ]


def _compare_period(query: Query, candidate: Candidate, document: BindingDocument) -> PeriodStatus:
    if not query.periods:
        return "match"
    stated = candidate.period
    if stated is UNKNOWN_PERIOD:
        return "unspecified"
    if stated is None or (stated.year is None and any(period.year for period in query.periods)):
        return _compare_document_period(query, candidate, document)
    statuses = {document.calendar.compare(period, stated) for period in query.periods}
    order: tuple[PeriodStatus, ...] = ("conflict", "narrower", "unspecified", "match")
    return next(status for status in order if status in statuses)


def _compare_document_period(query: Query, candidate: Candidate, document: BindingDocument) -> PeriodStatus:
    stated = merge_periods([period for period in (document.period, candidate.period) if period])
    if stated is None:
        return "unspecified"
    statuses = {document.calendar.compare(period, stated) for period in query.periods}
    if statuses == {"match"}:
        return "implied" if document.is_short else "unspecified"
    return "conflict" if "conflict" in statuses and document.is_short else "unspecified"
