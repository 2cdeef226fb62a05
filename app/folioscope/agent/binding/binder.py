"""The entry points: bind a question to the documents, or verify a value that a reader proposed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from folioscope.agent.binding.computation.aggregates import evaluate_aggregate
from folioscope.agent.binding.computation.calculations import evaluate_calculation
from folioscope.agent.binding.computation.ratios import evaluate_ratio
from folioscope.agent.binding.documents import BindingDocument, ComparisonLimitError, Scope
from folioscope.agent.binding.lookup import find_stating_clause, look_up_value
from folioscope.agent.binding.outline import answer_from_outline
from folioscope.agent.binding.passages import answer_from_text
from folioscope.agent.binding.periods import FiscalCalendar, resolve_relative_periods
from folioscope.agent.binding.results import UNDECIDED, build_evidence, demote_result, is_same_quantity
from folioscope.domain.bindings import BindingResult, ValueVerification
from folioscope.text.dates import find_periods
from folioscope.text.numbers import Quantity, find_quantities
from folioscope.text.operations import OPERATION_PATTERNS
from folioscope.text.queries import Query, parse_query
from folioscope.text.question_context import parse_readings
from folioscope.text.stems import is_misspelling, stem_phrase

MAX_QUESTION_CHARS = 600
_MAX_RETRIES = 2
_WEAK_SCORE = 0.6
_MIN_ABBREVIATION_CHARS = 4
_OUTCOME_ORDER = ("bound", "ambiguous", "partial", "absent", "undecided")


def bind_question(
    question: str,
    documents: Sequence[BindingDocument],
    ranked_pages: Sequence[tuple[str, int]] = (),
    *,
    is_scope_complete: bool = True,
) -> BindingResult:
    """Bind `question` to the facts and sentences of `documents`. The result depends only on the arguments.

    `ranked_pages` holds (document id, page) in search order, and only breaks ties. Pass `is_scope_complete=False` if
    the scope has documents that are not in `documents`. A question over `MAX_QUESTION_CHARS` is `undecided`.
    """
    if len(question) > MAX_QUESTION_CHARS:
        return BindingResult(outcome="undecided", reason=f"The question exceeds {MAX_QUESTION_CHARS} characters.")
    scope = Scope(documents, ranked_pages, is_scope_complete)
    query, result = _bind_readings(parse_readings(question), scope)
    if result.outcome == "absent":
        return _retry_with_spelling(query, scope, result)
    is_weak = result.outcome == "undecided" or (result.outcome == "partial" and result.score < _WEAK_SCORE)
    if is_weak or (result.outcome == "partial" and result.unmatched_terms):
        guess = answer_from_text(query, scope)
        if guess and (is_weak or (result.evidence[0].kind != "sentence" and not guess.unmatched_terms)):
            return guess
    return result


def _bind_readings(readings: Sequence[Query], scope: Scope) -> tuple[Query, BindingResult]:
    """Return the first reading whose terms all match, or else the last one."""
    calendars = {document.calendar for document in scope.documents}
    calendar = calendars.pop() if len(calendars) == 1 else FiscalCalendar()
    for reading in readings:
        query = resolve_relative_periods(reading, calendar)
        result = _bind_query(query, scope)
        lacks_period = result.outcome == "absent" and any(
            query.get_period_text(period) in result.unmatched_terms for period in query.periods
        )
        if result.outcome == "bound" or lacks_period:
            break
    return query, result


def _retry_with_spelling(query: Query, scope: Scope, absent: BindingResult) -> BindingResult:
    """An unknown word may be a typing error, an OCR error or an abbreviation of a word in the documents."""
    for term in [term for term in query.terms if term.text in absent.unmatched_terms][:_MAX_RETRIES]:
        stems = {stem for document in scope.documents for stem in document.stems if _is_variant(term.stem, stem)}
        if len(stems) == 1:
            terms = tuple(item._replace(stem=min(stems)) if item is term else item for item in query.terms)
            result = _bind_query(replace(query, terms=terms), scope)
            if result.outcome == "bound":
                reason = f'The documents have only a word that is spelled almost like "{term.text}".'
                return demote_result(result, reason).model_copy(update={"unmatched_terms": (term.text,)})
    return absent


def _is_variant(word: str, stem: str) -> bool:
    is_abbreviation = _MIN_ABBREVIATION_CHARS <= len(word) < len(stem) and word.isalpha() and stem.startswith(word)
    return is_abbreviation or is_misspelling(word, stem)


def _bind_query(query: Query, scope: Scope) -> BindingResult:
    try:
        return _select_result(query, scope)
    except ComparisonLimitError:
        return BindingResult(outcome="undecided", reason="The question fits too many values to compare them all.")


def _select_result(query: Query, scope: Scope) -> BindingResult:
    if result := answer_from_outline(query, scope):
        return result
    lookup = look_up_value(query, scope)
    is_printed = lookup.result.outcome == "bound"
    if is_printed and lookup.match and "change" not in lookup.match.candidate.qualifiers:
        return lookup.result
    results = []
    for evaluate in (evaluate_ratio, evaluate_calculation, evaluate_aggregate):
        if (result := evaluate(query, scope)) is None:
            continue
        if result.outcome == "bound":
            return result
        results.append(result)
    if is_printed or not results:
        return lookup.result
    # A plain lookup that left out the words of an operation has answered another question.
    remaining = {term.text for term in query.remove_patterns(*OPERATION_PATTERNS).required_terms}
    is_plain = len(query.periods) < 2 and remaining >= {term.text for term in query.required_terms}
    if lookup.result.outcome == "ambiguous" or is_plain:
        results.append(lookup.result)
    return min(results, key=lambda result: _OUTCOME_ORDER.index(result.outcome))


def verify_value(
    question: str, value: str, documents: Sequence[BindingDocument], *, is_scope_complete: bool = False
) -> ValueVerification:
    """Decide whether `documents` state `value` as the answer to `question`.

    `question` can also be a claim that contains `value`, such as "Holt shipped 8,502 parcels in 2020."
    """
    if len(question) > MAX_QUESTION_CHARS or not value.strip():
        return ValueVerification(verdict="undecided", reason=UNDECIDED.reason)
    readings = parse_readings(question) if "?" in question else [_parse_claim(question, value)]
    scope = Scope(documents, (), is_scope_complete)
    query, result = _bind_readings(readings, scope)
    if result.outcome in ("partial", "undecided"):
        with suppress(ComparisonLimitError):
            if match := find_stating_clause(query, value.strip(" ."), scope):
                return ValueVerification(verdict="bound", evidence=(build_evidence(match),))
    if result.outcome == "absent":
        return ValueVerification(
            verdict="contradicted",
            reason=result.reason,
            evidence=result.evidence,
            unmatched_terms=result.unmatched_terms,
        )
    if result.outcome != "bound" or result.answer is None:
        return ValueVerification(verdict="undecided", reason=result.reason)
    is_equal = _compare_answers(value, result.answer, query)
    if is_equal is None:
        return ValueVerification(verdict="undecided", reason=f"The documents state {result.answer}.")
    if is_equal:
        return ValueVerification(verdict="bound", evidence=result.evidence)
    reason = f"The documents state {result.answer}, not {value}."
    return ValueVerification(
        verdict="contradicted", reason=reason, evidence=result.evidence, stated_answer=result.answer
    )


def _parse_claim(claim: str, value: str) -> Query:
    """Remove the value from `claim`. The words after a number stay, because they name what it counts."""
    quantities = find_quantities(value)
    printed = value[quantities[0].start : quantities[0].end] if len(quantities) == 1 else value
    query = parse_query(re.sub(rf"(?<![\w.,]){re.escape(printed)}(?![\w]|[.,]\d)", " ", claim, count=1))
    return replace(query, answer_type="percent") if printed.endswith("%") and printed in claim else query


def _compare_answers(proposed: str, stated: str, query: Query) -> bool | None:
    """Return None if the two overlap or differ only in sign, so that they neither agree nor conflict."""
    dates = [[(p.year, p.month, p.day) for p in find_periods(text) if p.day] for text in (proposed, stated)]
    if all(dates):
        return dates[0] == dates[1]
    if stem_phrase(proposed) == stem_phrase(stated) and not find_quantities(stated):
        return True
    echoed = {quantity.value for quantity in find_quantities(query.text)}
    numbers = find_quantities(proposed, include_words=True)
    numbers = [quantity for quantity in numbers if quantity.value not in echoed] or numbers
    expected = find_quantities(re.sub(r" \(.*\)$", "", stated))
    if len(numbers) == 1 and len(expected) == 1 and not re.match(r"[^\W\d]+\W?\d", stated):
        if _is_same_amount(numbers[0], expected[0]):
            return True
        return None if _is_same_amount(replace(numbers[0], number=-numbers[0].number), expected[0]) else False
    words = [set(stem_phrase(text)) - query.stems for text in (proposed, stated)]
    return True if words[0] == words[1] and words[0] else None if words[0] & words[1] or numbers else False


def _is_same_amount(proposed: Quantity, stated: Quantity) -> bool:
    """A reader may leave out the scale or the percent sign that a table states once, and may round a calculation."""
    if not proposed.scale and not (proposed.is_percent and not stated.is_percent):
        is_rounded = proposed.decimal_places and round(stated.number, proposed.decimal_places) == proposed.number
        if proposed.number == stated.number or is_rounded:
            return True
    return is_same_quantity(proposed, stated)
