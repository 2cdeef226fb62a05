"""Collects the values along one axis of a table or chart, for an operation over all of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from folioscope.agent.binding.candidates import Axis, SentenceSpan
from folioscope.agent.binding.diagnosis import diagnose_failure
from folioscope.agent.binding.documents import Scope
from folioscope.agent.binding.lookup import find_matches
from folioscope.agent.binding.matching import Match
from folioscope.agent.binding.results import UNDECIDED, get_quantity
from folioscope.domain.bindings import BindingResult
from folioscope.domain.elements import Fact
from folioscope.text import lexicon
from folioscope.text.numbers import CARDINAL_PATTERN, parse_integer
from folioscope.text.operations import find_condition, find_year_range
from folioscope.text.queries import Query, Term
from folioscope.text.stems import extract_stems

_ALL_ITEMS = re.compile(
    rf"\b(?:per|each|every|(?:across |over )?(?:all|both)(?: of)?(?: the)?"
    r"|(?:across|over)(?: the)?|the(?= \w+ \w+s\b)) "
    rf"(?:(?P<count>\d+|{CARDINAL_PATTERN}) )?(?P<noun>\w+)",
    re.IGNORECASE,
)
_TOTAL_LABEL = re.compile(r"(?:sub|grand )?-?totals?\b|(?:all|overall|average|mean|sum|combined)\b|.* totals?$", re.I)
_PERIOD_NOUNS = extract_stems("year quarter month day date")
_ITEM_NOUNS = lexicon.CATEGORY_NOUNS | _PERIOD_NOUNS
_RANGE_WORDS = ("between", "through", "over", "until")
_AXES: tuple[Axis, ...] = ("row", "column")


@dataclass(frozen=True)
class Series:
    items: dict[str, Match]
    """By the label of each item, without totals."""
    doubt: str | None = None
    """Why the items may not be the requested set."""


def find_series(query: Query, scope: Scope) -> list[Series] | BindingResult:
    """Return the series that fit `query` equally well, or the result that explains why there is none."""
    nouns = find_item_nouns(query)
    spans = [(term.start, term.end) for term in nouns]
    groups = [match for match in _ALL_ITEMS.finditer(query.text) if extract_stems(match["noun"]) <= _ITEM_NOUNS]
    spans += [match.span() for match in groups]
    counts = {parse_integer(match["count"]) for match in groups if match["count"]}
    reduced = replace(query.remove_spans(*spans), answer_type="percent" if query.answer_type == "percent" else "amount")
    if years := find_year_range(query):
        reduced = replace(reduced, periods=(), terms=tuple(t for t in reduced.terms if t.text not in _RANGE_WORDS))
    matches = {axis: [m for m in find_matches(reduced, scope, axis) if m.candidate.quantity] for axis in _AXES}
    asks_period = query.answer_type == "date" or any(term.stem in _PERIOD_NOUNS for term in nouns) or bool(years)
    found = []
    for axis in _AXES:
        for items in _group_items(matches[axis], axis, years):
            has_kind = _is_period_item(items[0], axis) == asks_period or not (nouns or asks_period)
            has_size = len(items) >= max(2, len(years or ())) and counts <= {len(items)}
            if has_kind and has_size and (series := _build_series(items, axis, nouns)):
                found.append(series)
    is_short = all(document.is_short for document in scope.documents)
    if found and not reduced.required_terms and not reduced.periods and not (nouns and is_short):
        return UNDECIDED  # the question names no measure
    if not found:
        result = diagnose_failure(reduced, scope, [*matches["row"], *matches["column"]]).result
        return result if result.outcome == "absent" else UNDECIDED
    best_rank = max(map(_get_rank, found))
    return [series for series in found if _get_rank(series) == best_rank]


def find_item_nouns(query: Query) -> list[Term]:
    """Return the terms that say what the items are: "depot" in "which depot", or "years" in "over all years"."""
    heads = [term for term in query.terms if term.is_head]
    if heads and (query.answer_type in ("name", "date") or find_condition(query)):
        return heads
    name_ends = {term.end + 1 for term in query.terms if term.is_name}
    return [
        term
        for term in query.required_terms
        if term.stem in _ITEM_NOUNS
        and not term.is_name
        and term.start not in name_ends
        and not query.text[: term.start].lower().endswith(("many ", "number of ", "most ", "fewest "))
    ]


def is_total_item(source: Fact, axis: Axis) -> bool:
    """`Fact.is_total` is also true for the items of a total row or column, so the other axis must not explain it."""
    in_row, in_column = (
        any(_TOTAL_LABEL.match(label.text) for label in labels) for labels in (source.row_labels, source.column_labels)
    )
    return in_row or (source.is_total and not in_column) if axis == "row" else in_column


def get_item_name(match: Match, axis: Axis, depth: int = 1) -> str:
    """Return the innermost `depth` labels on `axis`, or the named subject of a sentence."""
    source = match.candidate.source
    if isinstance(source, Fact):
        return " ".join(label.text for label in (source.row_labels if axis == "row" else source.column_labels)[-depth:])
    subjects = (phrase for phrase in match.candidate.phrases if phrase.role == "subject" and phrase.text[0].isupper())
    return next((" ".join(t.text for t in phrase.tokens if not t.text.islower()) for phrase in subjects), "")


def _get_rank(series: Series) -> tuple[int, ...]:
    return min((*match.rank.relevance, series.doubt is None, match.rank.authority) for match in series.items.values())


def _group_items(matches: Sequence[Match], axis: Axis, years: range | None) -> list[list[Match]]:
    groups: dict[object, list[Match]] = defaultdict(list)
    for match in matches:
        source, period = match.candidate.source, match.candidate.period
        is_part = match.period_status == "narrower" and not match.unmatched and not match.narrowing
        if not (match.is_complete or (is_part and _is_period_item(match, axis))):
            continue
        if years and (not period or period.year not in years):
            continue
        if isinstance(source, SentenceSpan):
            if axis == "row" and match.container.document.is_short:
                groups[match.container.document, period and period.year].append(match)
        elif source.kind != "field" and not is_total_item(source, axis):
            groups[match.container, source.column_index if axis == "row" else source.row_index].append(match)
    return list(groups.values())


def _is_period_item(match: Match, axis: Axis) -> bool:
    leaves = [phrase for phrase in match.candidate.phrases if phrase.axis == axis and phrase.role == "leaf"]
    return bool(leaves) and match.candidate.period is not None and not leaves[0].tokens


def _build_series(matches: list[Match], axis: Axis, nouns: list[Term]) -> Series | None:
    items = {get_item_name(match, axis): match for match in matches}
    if len(items) == 1:  # only the outer labels differ, as in "Domestic 2019" and "Export 2019"
        items = {get_item_name(match, axis, depth=2): match for match in matches}
    if "" in items or len(items) < len(matches):
        return None
    candidate = matches[0].candidate
    source = candidate.source
    stems = candidate.title_stems | candidate.label_stems | candidate.context_stems
    unknown = [term for term in nouns if term.stem not in stems | lexicon.GENERIC_CATEGORIES | _PERIOD_NOUNS]
    has_dimension = axis == "row" and isinstance(source, Fact) and bool(source.row_dimensions)
    is_short = matches[0].container.document.is_short
    kinds = {(get_quantity(match).is_percent, get_quantity(match).next_word) for match in matches}
    doubt = None
    if unknown and (has_dimension or len(unknown) > 1 or not is_short):
        doubt = f'No label says that the items are "{unknown[-1].text}".'
    elif (len(kinds) > 1 and isinstance(source, Fact)) or (candidate.authority and axis == "row"):
        doubt = "The items are not all of one kind."
    elif (
        any(match.candidate.is_ambiguous for match in matches)
        or len({match.rank.close_term_count for match in matches}) > 1
    ):
        doubt = "The layout does not show clearly which values belong together."
    elif not is_short and not nouns:
        doubt = "The question does not say which items to include."
    return Series(items, doubt)
