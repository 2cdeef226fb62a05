"""Operations over a row, a column or a chart series: largest, smallest, count, list, sum, average and share."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from folioscope.agent.binding.computation.series import (
    Series,
    find_item_nouns,
    find_series,
    get_item_name,
    is_total_item,
)
from folioscope.agent.binding.documents import Scope
from folioscope.agent.binding.lookup import find_matches, look_up_value
from folioscope.agent.binding.matching import Match
from folioscope.agent.binding.results import (
    UNDECIDED,
    build_calculated_result,
    build_total_result,
    demote_result,
    format_amount,
    format_value,
    get_quantity,
)
from folioscope.domain.bindings import BindingResult
from folioscope.domain.elements import Fact
from folioscope.text import operations
from folioscope.text.answer_formats import format_quantity
from folioscope.text.numbers import Quantity, parse_integer
from folioscope.text.operations import AVERAGE, CHANGE, COMPARATIVE, SUPERLATIVE, TOTAL, Condition
from folioscope.text.queries import PERCENT, Query, Term
from folioscope.text.stems import extract_stems, stem_phrase

_LIST = re.compile(
    r"^\W*(?:list|name|enumerate|count)\b"
    r"|^(?:which|what) \w+s (?:are|were) (?:listed|shown|included|there|in the table)",
    re.I,
)
_LIST_WORDS = extract_stems("name enumerate count different included covered")
_EXPLICIT_SUM = re.compile(r"\b(?:sum|combined|altogether|together|add up|cumulative|across|years)\b", re.IGNORECASE)
_THAN_ITEM = re.compile(r"\bthan (?P<name>[^\W\d]+(?: [A-Z]\w*)*)")
_NAME_TYPES = ("name", "date", "person", "location")
_MAX_ALTERNATIVES = 4


def evaluate_aggregate(query: Query, scope: Scope) -> BindingResult | None:
    """Return None if the question requests no operation over a series."""
    cues = list(SUPERLATIVE.finditer(query.text))
    if len(cues) == 2 and operations.DIFFERENCE.search(query.text):
        reduced = query.remove_patterns(SUPERLATIVE, operations.DIFFERENCE, operations.OPERATOR_WORDS)
        return _evaluate(reduced, scope, lambda series: _find_spread(query, series))
    if cues and CHANGE.search(query.text) and len(query.periods) == 2:
        return _find_extreme_change(query, scope, cues[0])
    if cues:
        reduced = query.remove_spans(cues[0].span())
        if re.search("expensive|cheap", cues[0][0]):
            reduced = replace(
                reduced, terms=(*reduced.terms, Term("price", "price", *cues[0].span(), is_required=True))
            )
        return _evaluate(reduced, scope, lambda series: _find_extreme(query, series, cues[0]))
    if query.answer_type != "boolean" and (condition := operations.find_condition(query)):
        reduced = query.remove_spans(condition.span).remove_patterns(_LIST)
        return _evaluate(reduced, scope, lambda series: _filter_items(query, series, condition))
    if query.answer_type in ("count", "name") and (reference := _THAN_ITEM.search(query.text)):
        terms = [term for term in query.terms if reference.start("name") <= term.start < reference.end("name")]
        reduced = query.remove_patterns(COMPARATIVE).remove_spans(reference.span())
        return _evaluate(reduced, scope, lambda series: _filter_by_item(query, series, terms))
    if query.answer_type == "percent" and (share := _find_share(query, scope)):
        return share
    if (
        match := AVERAGE.search(query.text)
        or TOTAL.search(query.text)
        or re.search(
            r"\b(?:across|over all|(?:over|in) (?:both|(?:the|all) \w+) (?:years|quarters|months))\b", query.text
        )
    ):
        name = "average" if match.re is AVERAGE else "sum"
        reduced = query.remove_patterns(AVERAGE, TOTAL)
        reduced = replace(reduced, terms=tuple(term._replace(is_head=False) for term in reduced.terms))
        return _evaluate(reduced, scope, lambda series: _total_items(query, series, name))
    return _list_rows(query, scope) if query.answer_type == "count" or _LIST.search(query.text) else None


def _evaluate(query: Query, scope: Scope, operation: Callable[[Series], BindingResult]) -> BindingResult:
    found = find_series(query, scope)
    if isinstance(found, BindingResult):
        return found
    results = list({result.answer: result for result in map(operation, found)}.values())
    results = [result for result in results if result.answer is not None] or results
    if len(results) > 1 and found[0].doubt:
        return UNDECIDED
    if len(results) > 1:
        answer = " or ".join(str(result.answer) for result in results[:_MAX_ALTERNATIVES])
        reason = "The question fits more than one row, column or table."
        evidence = tuple(dict.fromkeys(item for result in results[:_MAX_ALTERNATIVES] for item in result.evidence))
        update = {"outcome": "ambiguous", "answer": answer, "reason": reason, "evidence": evidence}
        return results[0].model_copy(update=update)
    return demote_result(results[0], found[0].doubt) if found[0].doubt else results[0]


def _total_items(query: Query, series: Series, operation: str) -> BindingResult:
    """The columns of a statement are balances or overlapping periods, and "total assets" is a label."""
    matches = list(series.items.values())
    periods = [match.candidate.period for match in matches]
    is_dated = len(set(periods)) > 1 and all(period and period.day for period in periods)
    is_label = all("total" in match.candidate.label_stems for match in matches) and len(set(periods)) > 1
    is_explicit = operations.find_year_range(query) or _EXPLICIT_SUM.search(query.text)
    if operation == "sum" and not is_explicit and (is_label or (is_dated and matches[0].candidate.authority)):
        return UNDECIDED
    return build_total_result(operation, matches, query)


def _sort_items(series: Series, *, descending: bool) -> list[tuple[str, Match]]:
    return sorted(series.items.items(), key=lambda item: get_quantity(item[1]).value, reverse=descending)


def _find_extreme(query: Query, series: Series, cue: re.Match[str]) -> BindingResult:
    ordered = _sort_items(series, descending=bool(cue["largest"]))
    count = parse_integer(cue["top"] or cue["count"] or "1") or 1
    position = parse_integer(cue["ordinal"] or "1") or 1
    if max(count, position) > len(ordered):
        return UNDECIDED
    if count > 1 and TOTAL.search(query.text) and query.answer_type != "name":
        return build_total_result("sum", [match for _, match in ordered[:count]], query)
    value = get_quantity(ordered[position - 1][1]).value
    selected = dict(ordered[:count] if count > 1 else [i for i in ordered if get_quantity(i[1]).value == value])
    names, printed = ", ".join(selected), format_value(ordered[position - 1][1], query.answer_format)
    if query.answer_type in _NAME_TYPES or count > 1:
        answer = names
    elif query.answer_type == "any" and any(term in query.terms[:3] for term in find_item_nouns(query)):
        answer = f"{names} ({printed})"
    else:
        answer = f"{printed} ({names})"
    operation = "largest" if cue["largest"] else "smallest"
    expression = f"{operation} of " + ", ".join(match.candidate.text for _, match in ordered)
    return build_calculated_result(operation, expression, answer, list((selected | series.items).values()))


def _find_spread(query: Query, series: Series) -> BindingResult:
    (_, largest), *_, (_, smallest) = _sort_items(series, descending=True)
    value = get_quantity(largest).value - get_quantity(smallest).value
    answer = format_amount(value, [largest, smallest], query.answer_format)
    expression = f"{largest.candidate.text} - {smallest.candidate.text}"
    return build_calculated_result("difference", expression, answer, [largest, smallest])


def _find_extreme_change(query: Query, scope: Scope, cue: re.Match[str]) -> BindingResult:
    """Answer "which depot grew the most from 2019 to 2020"."""
    reduced = query.remove_patterns(SUPERLATIVE, CHANGE, operations.OPERATOR_WORDS)
    periods = sorted(query.periods, key=lambda period: (period.year or 0, period.month or period.quarter or 0))
    old, new = (find_series(replace(reduced, periods=(period,)), scope) for period in periods)
    if isinstance(old, BindingResult) or isinstance(new, BindingResult):
        return next(item for item in (old, new) if isinstance(item, BindingResult))
    change = CHANGE.search(query.text)
    if len(old) > 1 or len(new) > 1 or old[0].items.keys() != new[0].items.keys() or not change or cue["ordinal"]:
        return UNDECIDED
    changes = {}
    for name, match in old[0].items.items():
        base = get_quantity(match).value
        value = (get_quantity(new[0].items[name]).value - base) * (-1 if change["negative"] else 1)
        value = abs(value) if change[0].lower().startswith("chang") else value
        changes[name] = value / abs(base) if PERCENT in query.stems and base else value
    extreme = (max if cue["largest"] else min)(changes.values())
    names = [name for name, value in changes.items() if value == extreme]
    if query.answer_type not in _NAME_TYPES or extreme <= 0:
        return UNDECIDED
    operands = [series.items[name] for name in dict.fromkeys([*names, *changes]) for series in (new[0], old[0])]
    expression = f"{operands[0].candidate.text} - {operands[1].candidate.text}"
    result = build_calculated_result(
        "largest" if cue["largest"] else "smallest", expression, ", ".join(names), operands
    )
    return demote_result(result, old[0].doubt) if old[0].doubt else result


def _filter_items(query: Query, series: Series, condition: Condition) -> BindingResult:
    selected = {name: match for name, match in series.items.items() if condition.is_met(get_quantity(match))}
    test = query.text[slice(*condition.span)]
    if query.answer_type not in (*_NAME_TYPES, "count", "any") or (condition.is_equality and not selected):
        return UNDECIDED
    is_count = query.answer_type == "count"
    answer = str(len(selected)) if is_count else ", ".join(selected) or "None"
    expression = f"{test}: " + ", ".join(match.candidate.text for match in series.items.values())
    operands = list((selected | series.items).values())
    return build_calculated_result("count" if is_count else "list", expression, answer, operands)


def _filter_by_item(query: Query, series: Series, terms: list[Term]) -> BindingResult:
    """Answer "which depots shipped more than Holt", where `terms` name an item of the series."""
    cue, stems = COMPARATIVE.search(query.text), tuple(term.stem for term in terms)
    reference = next((match for name, match in series.items.items() if stem_phrase(name) == stems), None)
    if reference is None or cue is None or re.search(r"how (?:many|much) " + cue[0], query.text, re.IGNORECASE):
        return UNDECIDED
    quantity = get_quantity(reference)
    condition = Condition((cue.start(), terms[-1].end), operator.lt if cue["negative"] else operator.gt, quantity)
    return _filter_items(query, series, condition)


def _find_share(query: Query, scope: Scope) -> BindingResult | None:
    """Answer "what share of all parcels did Holt ship" from a table that has no total row."""
    if not re.search(r"\bof (?:all|the total|total)\b", query.text, re.IGNORECASE):
        return None
    reduced = replace(query.remove_patterns(operations.RATIO, operations.OPERATOR_WORDS), answer_type="amount")
    lookup = look_up_value(reduced, scope)
    if lookup.result.outcome != "bound" or lookup.match is None or get_quantity(lookup.match).is_percent:
        return None
    part, own_stems = lookup.match, extract_stems(get_item_name(lookup.match, "row"))
    found = find_series(replace(reduced, terms=tuple(t for t in reduced.terms if t.stem not in own_stems)), scope)
    if isinstance(found, BindingResult) or len(found) > 1 or found[0].doubt:
        return None
    others = [match for match in found[0].items.values() if match.candidate is not part.candidate]
    total = sum((get_quantity(match).value for match in found[0].items.values()), Decimal(0))
    if len(others) == len(found[0].items) or total <= 0:
        return None
    share = Quantity(100 * get_quantity(part).value / total, is_percent=True)
    expression = f"{part.candidate.text} / ({' + '.join(match.candidate.text for match in (part, *others))})"
    answer = format_quantity(share, query.answer_format, is_calculated=True)
    return build_calculated_result("ratio", expression, answer, [part, *others])


def _list_rows(query: Query, scope: Scope) -> BindingResult | None:
    """Count or list the rows of a table whose first column is headed by the requested noun."""
    terms = tuple(term for term in query.required_terms if term.stem not in _LIST_WORDS)
    if not terms or query.periods or not terms[0].text.endswith("s"):
        return None
    tables: dict[object, dict[str, Match]] = defaultdict(dict)
    for match in find_matches(replace(query, terms=terms), scope, "row"):
        source = match.candidate.source
        if isinstance(source, Fact) and not is_total_item(source, "row") and source.row_labels:
            dimensions = extract_stems(" ".join(label.text for label in source.row_dimensions))
            if terms[0].stem in dimensions and all(term.stem in match.candidate.title_stems for term in terms):
                tables[match.container].setdefault(get_item_name(match, "row"), match)
    if len({frozenset(items) for items in tables.values()}) != 1:
        return None
    items = next(iter(tables.values()))
    operation, answer = ("count", str(len(items))) if query.answer_type == "count" else ("list", ", ".join(items))
    result = build_calculated_result(operation, ", ".join(items), answer, list(items.values()))
    is_short = all(match.container.document.is_short for match in items.values())
    return result if is_short else demote_result(result, "The table may list only some of the items.")
