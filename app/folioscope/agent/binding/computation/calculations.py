"""Calculations over operands that the question names: difference, change, ratio, sum, average and comparison."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from folioscope.agent.binding.diagnosis import Lookup
from folioscope.agent.binding.documents import Scope
from folioscope.agent.binding.lookup import look_up_value
from folioscope.agent.binding.matching import Match
from folioscope.agent.binding.results import (
    UNDECIDED,
    build_calculated_result,
    build_evidence,
    build_total_result,
    demote_result,
    describe_labels,
    format_amount,
    format_value,
    get_quantity,
    get_recency,
)
from folioscope.domain.bindings import BindingResult
from folioscope.domain.elements import Fact
from folioscope.text.answer_formats import format_quantity
from folioscope.text.numbers import Quantity
from folioscope.text.operations import (
    AVERAGE,
    CHANGE,
    COMPARATIVE,
    DIFFERENCE,
    OPERATOR_WORDS,
    RATIO,
    SUPERLATIVE,
    TOTAL,
    find_condition,
    find_year_range,
)
from folioscope.text.queries import PERCENT, Query

Operation = Callable[[Query, list[Match]], BindingResult]

_CONNECTOR = re.compile(
    r",? (?:and|or|than|to|versus|vs\.?|minus|plus|exceed\w*|divided by|compared (?:to|with)|as an? \S+ of) |, |-to-",
    re.IGNORECASE,
)
_WHOLE_CONNECTOR = re.compile(r" (?:did|does|do|was|were|is|are|came|comes?|went) ", re.IGNORECASE)
_MAX_CONNECTORS = 5


def evaluate_calculation(query: Query, scope: Scope) -> BindingResult | None:
    """Return None if the question requests no calculation over named operands."""
    if query.answer_type == "boolean" and (condition := find_condition(query)):
        lookup = look_up_value(replace(query.remove_spans(condition.span), answer_type="amount"), scope)
        if lookup.match is None or lookup.result.outcome != "bound":
            return lookup.result if lookup.result.outcome == "absent" else UNDECIDED
        answer = "Yes" if condition.is_met(get_quantity(lookup.match)) else "No"
        expression = f"{lookup.match.candidate.text} {query.text[slice(*condition.span)]}"
        return build_calculated_result("comparison", expression, answer, [lookup.match])
    selected = _select_operation(query)
    if selected is None:
        return None
    operation, cues = selected
    reduced = replace(query.remove_patterns(*cues, OPERATOR_WORDS), answer_type="amount")
    if operation is _compare:
        reduced = replace(
            reduced, terms=tuple(t._replace(is_required=t.is_required and not t.is_head) for t in reduced.terms)
        )
    if CHANGE in cues and len(query.periods) == 1:
        reduced = _add_previous_period(reduced)
    is_pair = operation in (_subtract, _divide) or query.answer_type == "boolean"
    failure = guess = None
    for operands in _iter_operand_queries(reduced, is_pair):
        lookups = _look_up_operands(operands, scope, is_strict=operation is _divide)
        matches = [lookup.match for lookup in lookups if lookup.match and lookup.result.outcome == "bound"]
        if len({match.candidate for match in matches}) == len(lookups):
            result = operation(query, matches)
            doubt = _find_doubt(matches, allow_mixed_units=operation in (_divide, _enumerate))
            return demote_result(result, doubt) if doubt else result
        if operation is not _enumerate and guess is None and (related := _find_related_operands(lookups)):
            guess = demote_result(operation(query, related), "Not every operand is matched exactly and uniquely.")
        if (
            failure is None
            and len(query.periods) == len(reduced.periods)
            and 0 < len({match.candidate for match in matches}) == len(matches)
        ):
            failure = next((item.result for item in lookups if item.result.outcome == "absent"), None)
    return failure or guess or (None if operation is _enumerate else UNDECIDED)


def _select_operation(query: Query) -> tuple[Operation, tuple[re.Pattern[str], ...]] | None:
    """Return the operation, and the patterns of the words that request it."""
    text = query.text
    has_options = " or " in text or text.lower().startswith(("among", "of ", "between"))
    if query.answer_type == "boolean" and (COMPARATIVE.search(text) or CHANGE.search(text) or "exceed" in text):
        return _compare, (COMPARATIVE, DIFFERENCE) if COMPARATIVE.search(text) or "exceed" in text else (CHANGE,)
    if query.answer_type in ("boolean", "open") and not (CHANGE.search(text) and len(query.periods) == 2):
        return None
    if query.answer_type in ("name", "date", "person"):
        is_comparison = has_options and (COMPARATIVE.search(text) or SUPERLATIVE.search(text))
        return (_compare, (COMPARATIVE, SUPERLATIVE)) if is_comparison else None
    if SUPERLATIVE.search(text):
        return None
    ratio = RATIO.search(text)
    if ratio and not (CHANGE.search(text) or DIFFERENCE.search(text)):
        return _divide, (RATIO, COMPARATIVE)
    if CHANGE.search(text) and len(query.periods) in (1, 2) and not AVERAGE.search(text):
        return _subtract, (CHANGE, DIFFERENCE)
    if DIFFERENCE.search(text) or (COMPARATIVE.search(text) and not find_condition(query)):
        return _subtract, (DIFFERENCE, COMPARATIVE)
    if find_year_range(query):
        return None
    if AVERAGE.search(text):
        return _average, (AVERAGE,)
    if re.search(r"\b(?:plus|across)\b", text) or any(_requests_sum(query, match) for match in TOTAL.finditer(text)):
        return _add, (re.compile(r"\b(?:sum|combined|altogether|together|add up|cumulative)\b", re.IGNORECASE),)
    return (_enumerate, ()) if " and " in text else None


def _requests_sum(query: Query, cue: re.Match[str]) -> bool:
    """In "total assets and total liabilities", "total" is part of the labels."""
    return cue[0].lower() != "total" or (
        query.text.lower().count("total") == 1
        and (not re.match(r" (?!of|number|amount|for)\w", query.text[cue.end() :]) or len(query.periods) < 2)
    )


def _add_previous_period(query: Query) -> Query:
    period = query.periods[0]
    if period.year is None:
        return query
    if period.last_year:
        return replace(
            query, periods=(replace(period, last_year=None), replace(period, year=period.last_year, last_year=None))
        )
    return replace(query, periods=(replace(period, year=period.year - 1, day=None), period))


def _iter_operand_queries(query: Query, is_pair: bool) -> Iterator[list[Query]]:
    """Yield the possible divisions into operands. A term is required in its own operand and shared with the others."""
    if len(query.periods) == 2 or (len(query.periods) > 2 and not is_pair):
        yield [replace(query, periods=(period,)) for period in query.periods]
    is_whole = (ratio := RATIO.search(query.text)) is not None and bool(ratio["whole"])
    pattern = _WHOLE_CONNECTOR if is_whole else _CONNECTOR
    offsets = [match.start() for match in pattern.finditer(query.text)][-_MAX_CONNECTORS:]
    for count in (1,) if is_pair else range(len(offsets), 0, -1):
        for selected in itertools.combinations(offsets, count):
            operands = [_build_operand(query, *span) for span in itertools.pairwise((0, *selected, len(query.text)))]
            if all(operand.required_terms and len(operand.periods) <= 1 for operand in operands):
                yield operands


def _build_operand(query: Query, start: int, end: int) -> Query:
    terms = tuple(
        term._replace(is_head=False)
        if start <= term.start < end
        else term._replace(is_required=False, is_shared=term.is_required, is_head=False)
        for term in query.terms
    )
    if not any(term.is_required for term in terms):  # "the total" can be a whole label
        terms = tuple(term._replace(is_required=start <= term.start < end and term.stem == "total") for term in terms)
    periods = tuple(period for period in query.periods if start <= period.start < end)
    return replace(query, terms=terms, periods=periods or query.periods)


def _look_up_operands(operands: Sequence[Query], scope: Scope, *, is_strict: bool) -> list[Lookup]:
    """Shared terms can make two operands bind one value ("sales" and "cost of sales"). Each is then bound alone."""
    lookups = [look_up_value(operand, scope) for operand in operands]
    candidates = [lookup.match and lookup.match.candidate for lookup in lookups]
    for index, operand in enumerate(operands):
        if is_strict or lookups[index].result.outcome != "bound" or candidates.count(candidates[index]) > 1:
            own_terms = tuple(term for term in operand.terms if not term.is_shared)
            alone = look_up_value(replace(operand, terms=own_terms), scope) if own_terms != operand.terms else None
            if alone and alone.result.outcome == "bound":
                lookups[index] = alone
    return lookups


def _find_related_operands(lookups: Sequence[Lookup]) -> list[Match] | None:
    """Return one partial or alternative match per operand, if one table has all of them."""
    options = [[lookup.match] if lookup.match else lookup.alternatives for lookup in lookups]
    for matches in itertools.product(*options):
        is_distinct = len({match.candidate for match in matches}) == len(matches)
        if is_distinct and len({match.container for match in matches}) == 1 and matches[0].container.facts:
            return list(matches) if not any(term.is_name for match in matches for term in match.unmatched) else None
    return None


def _find_doubt(matches: Sequence[Match], *, allow_mixed_units: bool) -> str | None:
    quantities = [get_quantity(match) for match in matches]
    currencies = {quantity.currency for quantity in quantities} - {""}
    if not allow_mixed_units and (len({quantity.is_percent for quantity in quantities}) > 1 or len(currencies) > 1):
        return "The operands have different units."
    is_related = len({match.container for match in matches}) == 1 or all(m.candidate.authority for m in matches)
    if not is_related and not all(match.container.document.is_short for match in matches):
        return "The operands are from different tables or paragraphs."
    return None


def _add(query: Query, matches: list[Match]) -> BindingResult:
    return build_total_result("sum", matches, query)


def _average(query: Query, matches: list[Match]) -> BindingResult:
    return build_total_result("average", matches, query)


def _enumerate(query: Query, matches: list[Match]) -> BindingResult:
    answer = "; ".join(f"{format_value(match, query.answer_format)} ({describe_labels(match)})" for match in matches)
    return BindingResult(outcome="bound", answer=answer, evidence=tuple(map(build_evidence, matches)), score=1.0)


def _order_change(query: Query, matches: list[Match]) -> tuple[Match, Match]:
    """Return the new and the old value. "From A to B" fixes the order, and otherwise the dates do."""
    first, second = matches
    if len(query.periods) == 2 and re.search(r"\bfrom (?:the )?$", query.text[: query.periods[0].start], re.IGNORECASE):
        return second, first
    return (first, second) if get_recency(first) > get_recency(second) else (second, first)


def _subtract(query: Query, matches: list[Match]) -> BindingResult:
    change = CHANGE.search(query.text) if query.periods else None
    comparative = COMPARATIVE.search(query.text)
    new, old = _order_change(query, matches) if change else (matches[0], matches[1])
    is_symmetric = not (change or comparative or re.search("minus|exceed", query.text)) or "absolute" in query.text
    if is_symmetric and get_quantity(new).value < get_quantity(old).value:
        new, old = old, new
    base = old
    cue = change or comparative
    if cue and cue["negative"] and not is_symmetric and not re.search(r"increase\W+(?:or\W+)?decrease", query.text):
        new, old = old, new
    value = get_quantity(new).value - get_quantity(old).value
    expression = f"{new.candidate.text} - {old.candidate.text}"
    is_relative = PERCENT in query.stems or query.answer_format.is_percent or re.search(r"\bgrowth\b", query.text)
    if is_relative and not get_quantity(base).is_percent:
        if not get_quantity(base).value:
            return UNDECIDED
        percent = Quantity(100 * value / abs(get_quantity(base).value), is_percent=True)
        answer = format_quantity(percent, query.answer_format, is_calculated=True)
        result = build_calculated_result(
            "percentage change", f"({expression}) / {base.candidate.text}", answer, matches
        )
        return demote_result(result, "The question does not say which value is the base.") if is_symmetric else result
    answer = format_amount(value, matches, query.answer_format).replace("%", " percentage points")
    result = build_calculated_result("difference", expression, answer, matches)
    if change and all(get_quantity(match).value < 0 for match in matches):
        return demote_result(result, "Both values are printed as negative, so the direction depends on the convention.")
    return result


def _divide(query: Query, matches: list[Match]) -> BindingResult:
    cue = RATIO.search(query.text)
    assert cue is not None
    numerator, denominator = reversed(matches) if cue["whole"] else matches
    if not get_quantity(denominator).value:
        return UNDECIDED
    is_percent = bool(cue["share"] or cue["whole"] or query.answer_format.is_percent)
    value = get_quantity(numerator).value / get_quantity(denominator).value
    if cue["whole"] and not 0 <= value <= 1:
        return UNDECIDED
    quantity = Quantity(100 * value if is_percent else value, is_percent=is_percent)
    answer = format_quantity(quantity, replace(query.answer_format, scale=""), is_calculated=True)
    return build_calculated_result(
        "ratio", f"{numerator.candidate.text} / {denominator.candidate.text}", answer, matches
    )


def _compare(query: Query, matches: list[Match]) -> BindingResult:
    comparative, superlative = COMPARATIVE.search(query.text), SUPERLATIVE.search(query.text)
    change = CHANGE.search(query.text) if not comparative else None
    cue = comparative or change
    is_smaller = bool(cue["negative"]) if cue else bool(superlative and not superlative["largest"])
    ordered = sorted(matches, key=lambda match: get_quantity(match).value, reverse=not is_smaller)
    expression = (" < " if is_smaller else " > ").join(match.candidate.text for match in ordered)
    if get_quantity(ordered[0]).value == get_quantity(ordered[1]).value:
        return build_calculated_result(
            "comparison", expression.replace(">", "=").replace("<", "="), "They are equal", matches
        )
    if query.answer_type == "boolean" and " or " not in query.text:
        subject = _order_change(query, matches)[0] if change else matches[0]
        answer = "Yes" if ordered[0] is subject or (change and change[0].lower().startswith("chang")) else "No"
    elif change:
        new, old = _order_change(query, matches)
        answer = "It increased" if get_quantity(new).value > get_quantity(old).value else "It decreased"
    else:
        answer = _describe_difference(ordered[0], ordered[1])
    return build_calculated_result("comparison", expression, answer, matches) if answer else UNDECIDED


def _describe_difference(match: Match, other: Match) -> str:
    """Return the labels or the subject of `match` that `other` does not have."""
    roles = ("leaf", "outer") if isinstance(match.candidate.source, Fact) else ("subject",)
    others = {phrase.text for phrase in other.candidate.phrases}
    phrases = [phrase for phrase in match.candidate.phrases if phrase.role in roles and phrase.text not in others]
    period = match.candidate.period
    return ", ".join(phrase.text for phrase in phrases) or str((period and period.year) or "")
