"""Explains a lookup without a complete match, and selects the best partial one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from folioscope.agent.binding.absence import find_absence, quote_all
from folioscope.agent.binding.answer_types import IDENTIFIER_WORDS
from folioscope.agent.binding.candidates import SentenceSpan
from folioscope.agent.binding.documents import Scope
from folioscope.agent.binding.matching import Match
from folioscope.agent.binding.results import UNDECIDED, build_evidence, format_value
from folioscope.domain.bindings import BindingResult
from folioscope.text.queries import Query

_CONTRAST = re.compile(r"\b(?:compared|against|versus|while|whereas|but|including|and (?:only|just))\b")
_MIN_PARTIAL_SCORE = 0.5


@dataclass(frozen=True)
class Lookup:
    result: BindingResult
    match: Match | None = None
    """The source of the answer, if there is exactly one."""
    alternatives: Sequence[Match] = ()
    """The sources of an `ambiguous` result."""


def diagnose_failure(query: Query, scope: Scope, matches: Sequence[Match]) -> Lookup:
    """Decide between `absent`, `partial` and `undecided` when no match is complete."""
    if absent := find_absence(query, scope, matches):
        return Lookup(absent)
    usable = [match for match in matches if match.period_status != "conflict" and match.has_label_match]
    usable = [match for match in usable if not _has_unrelated_leaf(query, match) and not _lacks_owner(query, match)]
    best = max(usable, key=lambda match: (match.score, match.rank), default=None)
    if best is None or best.score < _MIN_PARTIAL_SCORE + 0.1 * bool(best.narrowing) or best.is_complete:
        return Lookup(UNDECIDED)
    best = find_elliptical_match(best, matches)
    reasons = [f"No label matches {quote_all([term.text for term in best.unmatched])}."] if best.unmatched else []
    reasons += [f"The value is for {quote_all(best.narrowing)}."] if best.narrowing else []
    if best.period_status not in ("match", "implied"):
        reasons.append(f"The value is not stated for exactly {query.get_period_text(query.periods[0])}.")
    return build_partial_lookup(query, best, " ".join(reasons))


def _lacks_owner(query: Query, match: Match) -> bool:
    """One company's revenue is no guess for "Acme's revenue"."""
    return any(query.text[term.end : term.end + 2] in ("'s", "\u2019s") for term in match.unmatched)


def _has_unrelated_leaf(query: Query, match: Match) -> bool:
    """Whether the value's own row or column is for something else, and the question has a term left over."""
    leaves = [phrase for phrase in match.candidate.phrases if phrase.role in ("leaf", "unit")]
    stems = query.stems - IDENTIFIER_WORDS  # "Invoice number" is no guess for the order number
    return bool(match.unmatched) and any(p.text in match.narrowing and stems.isdisjoint(p.stems) for p in leaves)


def build_partial_lookup(query: Query, match: Match, reason: str) -> Lookup:
    result = BindingResult(
        outcome="partial",
        answer=format_value(match, query.answer_format),
        reason=reason,
        evidence=(build_evidence(match),),
        unmatched_terms=tuple(term.text for term in match.unmatched),
        score=match.score,
    )
    return Lookup(result, match)


def find_elliptical_match(best: Match, matches: Sequence[Match]) -> Match:
    """In "89% of owners agree, against 19% of tenants", the second value has the words that the first one lacks."""
    first = best.candidate.source
    if not isinstance(first, SentenceSpan) or not best.unmatched:
        return best
    for match in matches:
        span = match.candidate.source
        if not isinstance(span, SentenceSpan) or span.block is not first.block or span.start != first.start:
            continue
        is_contrast = _CONTRAST.search(span.block.text, first.value_end, span.value_start)
        if is_contrast and match.period_status != "conflict" and set(best.unmatched).isdisjoint(match.unmatched):
            return replace(match, score=best.score)
    return best
