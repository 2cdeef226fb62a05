"""Recognizes the words of a question that request an operation, a threshold or a range of years."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from folioscope.text.numbers import CARDINAL_PATTERN, ORDINAL_PATTERN, Quantity, find_quantities
from folioscope.text.queries import Query

SUPERLATIVE = re.compile(
    rf"(?<!at )\b(?:(?P<ordinal>{ORDINAL_PATTERN})[ -]|(?P<count>\d\d?|{CARDINAL_PATTERN}) )?"
    r"(?:(?P<largest>most(?: expensive| popular)?|highest|largest|biggest|greatest|maximum|max|peak(?:ed)?|busiest"
    rf"|longest|tallest|heaviest|(?-i:best|led|leads)|(?:rank(?:s|ed)?|came) first"
    rf"|top(?:[ -](?P<top>\d\d?|{CARDINAL_PATTERN}))?)"
    r"|least(?: expensive| popular)?|fewest|lowest|smallest|minimum|min|(?:rank(?:s|ed)?|came) last"
    r"|cheapest|lightest|shortest|quietest)\b",
    re.IGNORECASE,
)
TOTAL = re.compile(r"\b(?:total(?:l?ed)?|sum|combined|altogether|together|overall|in all|add up|cumulative)\b", re.I)
AVERAGE = re.compile(r"\b(?:average|mean)\b(?: (?:annual|yearly|monthly|quarterly))?", re.IGNORECASE)
CHANGE = re.compile(
    r"\b(?:chang\w+|increas\w+|gr[eo]w(?:th|n)?|r[io]se|up|improv\w+|gain(?:ed)?|jump(?:ed)?"
    r"|(?P<negative>decreas\w+|declin\w+|f[ae]ll(?:en)?|drop(?:ped)?|reduc\w+|shr[aiu]nk|down))\b(?! to\b(?! \d))",
    re.IGNORECASE,
)
DIFFERENCE = re.compile(r"\b(?:differ(?:s|ed|ence)?|gap|minus|exceed\w*|spread)\b", re.IGNORECASE)
COMPARATIVE = re.compile(r"\b(?:more|higher|greater|larger|bigger|(?P<negative>less|fewer|lower|smaller))\b", re.I)
RATIO = re.compile(
    r"\bratio\b|\bdivided by\b|\bhow many times\b"
    r"|(?P<share>\bas an? (?:percent(?:age)?|share|proportion|fraction|%) of\b)"
    r"|(?P<whole>\bwhat (?:was |is )?(?:the )?(?:percent(?:age)?|share|proportion|fraction|%) of\b)",
    re.IGNORECASE,
)
OPERATOR_WORDS = re.compile(
    r"\b(?:between|than|versus|vs|compared?|comparison|relative|absolute|or|plus|both|each|respectively|go|over|times"
    r"|year[ -]o(?:ver|n)[ -]year|yoy|(?:previous|prior|last) (?:fiscal )?year|a year (?:earlier|ago)|calculate|compute"
    r"|percent(?:age)?(?: points?)?|rate(?= of)|(?<=growth )rate|accounted|account(?= for)|came|made up|through)\b|%",
    re.IGNORECASE,
)
"""Words that only connect the operands of a calculation."""

OPERATION_PATTERNS = (SUPERLATIVE, TOTAL, AVERAGE, CHANGE, DIFFERENCE, COMPARATIVE, RATIO, OPERATOR_WORDS)

_COMPARISONS: dict[str, Callable[[Decimal, Decimal], bool]] = {
    "at least|no (?:less|fewer) than": operator.ge,
    "at most|no more than|up to": operator.le,
    "(?:more|greater|higher|larger) than|over|above|exceed(?:s|ed|ing)?|in excess of|>": operator.gt,
    "(?:less|fewer|lower|smaller) than|under|below|<": operator.lt,
}


@dataclass(frozen=True)
class Condition:
    span: tuple[int, int]
    compare: Callable[[Decimal, Decimal], bool]
    threshold: Quantity
    upper_limit: Quantity | None = None

    @property
    def is_equality(self) -> bool:
        return self.compare is operator.eq

    def is_met(self, quantity: Quantity) -> bool:
        """A threshold below a million and without a scale is in the scale of the table."""
        is_relative = not self.threshold.scale and abs(self.threshold.number) < 10**6
        value = quantity.number if is_relative else quantity.value
        return self.compare(value, self.threshold.value) and (not self.upper_limit or value <= self.upper_limit.value)


def find_condition(query: Query) -> Condition | None:
    """Return a test such as "more than 6,000". Without a comparison, a "which" question tests for equality."""
    quantities = find_quantities(query.text, accounting=False, include_words=True)
    for quantity, following in zip(quantities, [*quantities[1:], None], strict=False):
        before, after = query.text[: quantity.start], query.text[quantity.end :]
        is_round = quantity.number == 2000 and not before.endswith("between ")
        if quantity.is_year and not (is_round or quantity.next_word.endswith("s")):
            continue
        for pattern, compare in _COMPARISONS.items():
            if match := re.search(rf"(?<!\w)(?:{pattern})\s*$", before, re.IGNORECASE):
                return Condition((match.start(), quantity.end), compare, quantity)
        if match := re.match(r"(?: \w+)? or (?:(more|above|higher)|less|fewer|below|lower)\b", after):
            span = (quantity.start, quantity.end + match.end())
            return Condition(span, operator.ge if match[1] else operator.le, quantity)
        if before.endswith("between ") and following and after.startswith(" and "):
            return Condition((quantity.start - len("between "), following.end), operator.ge, quantity, following)
    starts = {term.start for term in query.terms if term.text[0].isdigit()}
    stated = [item for item in quantities if not starts.isdisjoint(range(item.start, item.end))]
    if len(stated) == 1 and query.answer_type in ("name", "date", "person", "location"):
        return Condition((stated[0].start, stated[0].end), operator.eq, stated[0])
    return None


def find_year_range(query: Query) -> range | None:
    """Return the years of "from 2019 to 2021", "between 2019 and 2021" or "2019-2021"."""
    if not query.periods:
        return None
    first, last = query.periods[0], query.periods[-1]
    if not first.year or first.month or first.quarter:
        return None
    if len(query.periods) == 1:
        return range(first.year, first.last_year + 1) if first.last_year and first.last_year > first.year + 1 else None
    connector = query.text[first.end : last.start].strip()
    is_range = connector in ("to", "through", "until") or query.text[: first.start].endswith("between ")
    return range(first.year, last.year + 1) if is_range and last.year else None
