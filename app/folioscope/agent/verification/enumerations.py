"""Derives a count, list, sum or extreme from a sweep's items, and compares an answer with it."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from folioscope.agent.decisions import Draft, DraftClaim
from folioscope.agent.evidence.grounding import find_number_tokens
from folioscope.agent.evidence.sweep import Enumeration, SweepItem
from folioscope.agent.verification.answer_text import CITATION_MARKS, remove_list_numbers
from folioscope.agent.verification.claims import ClaimCheck, ClaimLocation, LocatedClaim, locate_claim
from folioscope.agent.verification.tracing import is_same_amount, list_currency_codes
from folioscope.domain.answers import NamedCalculation
from folioscope.text.numbers import SCALES, Quantity, find_quantities, format_number, parse_quantity
from folioscope.text.tokens import extract_terms, split_tokens

_LIST_SEPARATOR = re.compile(r"[,;]\s|\n|\band\b")
_SINGLE_CAPITAL = re.compile(r"(?<![\w'\u2019])[AIST]\b")  # stopwords in lower case, but labels as in "Plan A"
_LEGAL_FORMS = frozenset(extract_terms("inc ltd llc llp plc corp corporation co company limited gmbh ag"))
_NOTHING = {"no", "none", "zero", "0"}


def locate_item(item: SweepItem, enumeration: Enumeration, question: str) -> tuple[LocatedClaim, ClaimCheck]:
    """A sweep reads each page without a proposed answer, so only a quote that is not on the page fails."""
    text = f"{item.name}: {item.value}" if item.value else item.name
    claim = DraftClaim(text, _get_claim_value(item, enumeration), (item.evidence,), question, item.quote, item.box)
    searched_values = [item.value] if item.value else [item.name, item.quote]
    for value in filter(None, searched_values):
        [location] = locate_claim(DraftClaim(text, value, claim.evidence, "", item.quote, item.box)).locations
        if location.match:
            return LocatedClaim(claim, (location,)), ClaimCheck()
    failure = None if item.is_image_shown else "It is not among the words of the page."
    return LocatedClaim(claim, (ClaimLocation(item.evidence, None),)), ClaimCheck(failure)


def _get_claim_value(item: SweepItem, enumeration: Enumeration) -> str:
    """For a list, the value includes whatever the answer may list, since a typed array is matched against it."""
    if enumeration.kind != "list":
        return item.value or item.name
    source = item.evidence.view.spot.source
    prefixes = {"document": source.document_name, "page": f"page {source.page}"}
    return ": ".join(filter(None, [prefixes.get(enumeration.sweep.request.distinct), item.name, item.value]))


def derive_result(enumeration: Enumeration) -> NamedCalculation | None:
    """None for a list, and if an item that must have a number has none."""
    items, kind = enumeration.items, enumeration.kind
    if kind == "count":
        pages = ", ".join(str(item.evidence.view.spot.source.page) for item in items)
        return NamedCalculation(name=kind, expression=f"items on pages {pages or 'none'}", result=str(len(items)))
    quantities = [quantity for item in items if (quantity := parse_quantity(item.value))]
    if kind in (None, "list") or not items or len(quantities) < len(items) or _has_mixed_units(quantities):
        return None
    if kind == "sum":
        scale = min((quantity.scale for quantity in quantities), key=lambda name: SCALES.get(name, 1))
        total = sum((quantity.value for quantity in quantities), Decimal(0)) / SCALES.get(scale, 1)
        expression = " + ".join(item.value for item in items)
        return NamedCalculation(name=kind, expression=expression, result=f"{format_number(total, 6)} {scale}".strip())
    winners = _select_extreme_items(enumeration)
    result = "; ".join(f"{item.name}: {item.value}" for item in winners)
    return NamedCalculation(name=str(kind), expression=", ".join(item.value for item in items), result=result)


def find_enumeration_failure(enumeration: Enumeration, draft: Draft, question: str) -> str | None:
    result, answer = derive_result(enumeration), CITATION_MARKS.sub("", remove_list_numbers(draft.answer or ""))
    rows = draft.table.rows if draft.table else ()
    if enumeration.kind is None:
        return None
    if not enumeration.items:
        return None if _NOTHING.intersection(split_tokens(answer)) else "The sweep found no item."
    if enumeration.kind == "list":
        return _compare_list(enumeration, "\n".join([answer, *map(" ".join, rows)]), question)
    if result is None:
        return f"The {enumeration.kind} needs one number for each item, all in the same unit."
    if enumeration.kind != "count" and enumeration.sweep.has_dropped_values:
        return f"The {enumeration.kind} needs every value, but the sweep kept one for each page or document."
    if enumeration.kind in ("count", "sum"):
        expected, stated = parse_quantity(result.result), _find_stated_number(answer, question)
        is_equal = expected and stated and is_same_amount(stated, expected)
        return None if is_equal else f"The sweep's items give the {enumeration.kind} {result.result}."
    is_named = _names_extreme_items(enumeration, answer)
    return None if is_named else f"The {enumeration.kind} of the sweep's items is {result.result}."


def _has_mixed_units(quantities: Sequence[Quantity]) -> bool:
    """A number without a unit fits any, since a column often prints its unit in the first row only."""
    currencies = list(filter(None, map(list_currency_codes, quantities)))
    has_percent = any(quantity.is_percent for quantity in quantities)
    return bool(currencies) and (has_percent or not set.intersection(*currencies))


def _select_extreme_items(enumeration: Enumeration) -> list[SweepItem]:
    values = [(item, quantity.value) for item in enumeration.items if (quantity := parse_quantity(item.value))]
    extreme = (max if enumeration.kind == "largest" else min)(value for _, value in values)
    return [item for item, value in values if value == extreme]


def _names_extreme_items(enumeration: Enumeration, answer: str) -> bool:
    """An answer that names no item in full must fit an extreme one best, by its value or part of its name."""
    names = [item.name for item in enumeration.items]
    winners = {item.name for item in _select_extreme_items(enumeration)}
    if stated_names := _select_stated_names(names, answer):
        return winners <= stated_names
    answer_terms = set(_extract_name_terms(answer)) - _list_common_terms(names)
    overlaps: dict[str, int] = {}
    for item in enumeration.items:
        overlap = len(answer_terms.intersection(_extract_name_terms(f"{item.name} {item.value}")))
        overlaps[item.name] = max(overlap, overlaps.get(item.name, 0))
    return min(overlaps[name] for name in winners) >= max(1, *overlaps.values())


def _find_stated_number(answer: str, question: str) -> Quantity | None:
    """The first number that does not just repeat the question."""
    quantities = find_quantities(answer, include_words=True)
    repeated = {quantity.value for quantity in find_quantities(question)}
    return next(iter([item for item in quantities if item.value not in repeated] or quantities), None)


def _extract_name_terms(text: str) -> list[str]:
    return extract_terms(text) + _SINGLE_CAPITAL.findall(text)


def _list_common_terms(names: Sequence[str]) -> set[str]:
    term_sets = [set(_extract_name_terms(name)) for name in set(names)]
    return set.intersection(*term_sets) if len(term_sets) > 1 else set()


def _compare_list(enumeration: Enumeration, answer: str, question: str) -> str | None:
    distinct, pages = enumeration.sweep.request.distinct, [item.evidence.view.spot for item in enumeration.items]
    if distinct == "page":
        stated = find_number_tokens(re.sub(r",(?=\d)", ", ", answer))
        for expected in ({str(page.source.page) for page in pages}, {page.label or "" for page in pages}):
            if expected <= stated <= expected | find_number_tokens(question):
                return None
        return f"The sweep's items are on the pages {', '.join(str(page.source.page) for page in pages)}."
    names = [item.name for item in enumeration.items]
    if distinct == "document" and all(page.source.document_name in answer for page in pages):
        names = [page.source.document_name for page in pages]
    stated_names = _select_stated_names(names, answer)
    if omitted := next((name for name in names if name not in stated_names and _extract_name_terms(name)), None):
        return f'The answer leaves out "{omitted}", which the sweep found.'
    context = " ".join([question, *(f"{item.value} {item.quote}" for item in enumeration.items)])
    if part := _find_invented_part(names, answer, context):
        return f'The answer has "{part}", which the sweep did not find.'
    return None


def _find_invented_part(names: Sequence[str], answer: str, context: str) -> str | None:
    """A part with no known term, or one that recombines names: "South East" for "North East" and "South West"."""
    term_sets = {frozenset(_extract_name_terms(name)) for name in names}
    name_terms, common_terms = set[str]().union(*term_sets), _list_common_terms(names)
    known_terms = (name_terms | set(_extract_name_terms(context)) | _LEGAL_FORMS) - common_terms
    for part in _LIST_SEPARATOR.split(answer):
        terms = frozenset(_extract_name_terms(part))
        if not (own_terms := terms - common_terms) or terms in term_sets:
            continue
        is_recombined = (
            terms <= name_terms
            and not any(terms <= other for other in term_sets)
            and own_terms.difference(*(other for other in term_sets if other - common_terms <= terms))
        )
        if is_recombined or (known_terms.isdisjoint(own_terms) and extract_terms(part)):
            return str(part.strip())
    return None


def _select_stated_names(names: Sequence[str], answer: str) -> set[str]:
    """Each term of the answer stands for one name only, so "North East" does not also stand for "North"."""
    available, common_terms = Counter(_extract_name_terms(answer)), _list_common_terms(names)
    terms_by_name = {name: frozenset(_extract_name_terms(name)) for name in names}
    required = {
        terms: terms - common_terms - _LEGAL_FORMS or terms - common_terms or terms for terms in terms_by_name.values()
    }
    stated = set()
    for terms in sorted(required, key=lambda key: (not all(available[term] for term in required[key]), -len(key))):
        if 2 * sum(available[term] > 0 for term in required[terms]) > len(required[terms]):
            stated.add(terms)
            available.subtract(term for term in terms if available[term] > 0)
    return {name for name, terms in terms_by_name.items() if terms in stated}
