"""Traces each number, date and name of a text to its sources, and compares signs, scales and units."""

import re
from collections.abc import Iterator
from dataclasses import replace

from folioscope.agent.binding.results import is_same_quantity
from folioscope.agent.evidence.grounding import is_stated
from folioscope.text import lexicon
from folioscope.text.dates import Period, find_periods
from folioscope.text.numbers import Quantity, find_quantities
from folioscope.text.stems import extract_stems
from folioscope.text.tokens import STOPWORDS, extract_terms, split_tokens

_ABBREVIATIONS = "Mr Ms Mrs Dr Prof Inc Ltd Corp Bros Dept Fig Sen Rev Gen Gov vs approx incl"
NOT_AFTER_ABBREVIATION = "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS.split())
"""A regular expression that fails directly after a period that ends no sentence."""
_SENTENCE_START = re.compile(rf"(?:[.!?:\]|-]{NOT_AFTER_ABBREVIATION}|^)\s*")
_CAPITALIZED_WORD = re.compile(r"(?<![\w'\u2019])[^\W\d_][^\W\d_]+")
_DOLLAR_CODES = {"US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "HK$": "HKD", "NZ$": "NZD"}
_DOLLAR_CODES |= {"S$": "SGD", "NT$": "TWD", "R$": "BRL"}
_NEUTRAL_WORDS = {"yes", "no", "not", "none", "page", "pages", "slide", "slides", "eur", "gbp", "fy"}
_NEUTRAL_WORDS |= {code.lower() for code in _DOLLAR_CODES.values()}
_NEGATIVE_STEMS = lexicon.CHANGE_DIRECTIONS[1] | extract_stems("""
    loss lose lost deficit negative minus outflow used paid pay payment repay repayment spend spent expense cost charge
    purchase repurchase buyback capex expenditure dividend lower less fewer fell reduce deduct provision depreciation
""")
_CODES_BY_SYMBOL = {"\u20ac": "EUR", "\u00a3": "GBP", "\u00a5": "JPY CNY RMB", "\u20b9": "INR"}
_CODES_BY_SYMBOL |= {"$": " ".join(_DOLLAR_CODES.values())}
_CURRENCIES_BY_WORD = {"dollar": "$", "euro": "EUR", "yen": "JPY", "yuan": "CNY", "rupee": "INR", "franc": "CHF"}
_POINT_UNITS_BY_WORD = {"percentage": "pp", "pp": "pp", "ppt": "pp", "basis": "bp", "bp": "bp", "bps": "bp"}
_POINT_UNIT = re.compile(r"\b(?:points?|pts?|pp|ppt)\b", re.IGNORECASE)
_MAX_UNIT_SYMBOL_CHARS = 2
_MAX_PHRASE_WORDS = 4


class TraceSource:
    """A source text that is parsed once, however many texts are traced to it."""

    def __init__(self, text: str) -> None:
        self.text, self.periods, self.quantities = text, find_periods(text), find_quantities(text, include_words=True)
        self.numbers = {abs(quantity.number) for quantity in self.quantities}
        self.years = {year for period in self.periods for year in (period.year, period.last_year)}
        self.terms = set(extract_terms(text))


def find_untraced_numbers(text: str, source: str | TraceSource) -> Iterator[str]:
    """Yield the dates and numbers of `text` that `source` lacks. Formats may differ, and a scaled number be rounded."""
    source = TraceSource(source) if isinstance(source, str) else source
    numbers, years, remaining = source.numbers, source.years, text
    for period in find_periods(text):
        printed = text[period.start : period.end]
        has_years = all(year in years or year in numbers for year in (period.year, period.last_year) if year)
        if not ((has_years and _has_date_fields(period, source.periods)) or is_stated(printed, source.text)):
            yield printed
        remaining = remaining[: period.start] + " " * len(printed) + remaining[period.end :]
    for quantity in find_quantities(remaining, include_words=len(text.split()) <= _MAX_PHRASE_WORDS):
        printed = remaining[quantity.start : quantity.end]
        is_cited = abs(quantity.number) in numbers or any(is_same_amount(quantity, item) for item in source.quantities)
        if not (is_cited or is_stated(printed, source.text)):
            yield printed


def find_untraced_names(text: str, source: str | TraceSource) -> Iterator[str]:
    """Yield the capitalized words of `text` that `source` lacks. The first word of a long sentence is not a name."""
    terms = set(extract_terms(source)) if isinstance(source, str) else source.terms
    is_phrase = len(text.split()) <= _MAX_PHRASE_WORDS
    sentence_starts = {match.end() for match in _SENTENCE_START.finditer(text)}
    for match in _CAPITALIZED_WORD.finditer(text):
        word, after = match[0], text[match.end() : match.end() + 2]
        is_sentence_start = match.start() in sentence_starts and not re.match(r" [A-Z]", after)
        is_name = word[0].isupper() and word.lower() not in _NEUTRAL_WORDS and (is_phrase or not is_sentence_start)
        is_number_or_date = find_quantities(word, include_words=True) or any(
            p.month for p in find_periods(f"in {word}")
        )
        if is_name and not is_number_or_date and not terms.issuperset(extract_terms(word)):
            yield word


def is_same_amount(stated: Quantity, cited: Quantity) -> bool:
    """Whether the magnitudes agree, as printed or across scales. Signs and units are not compared."""
    if (is_equal := abs(stated.number) == abs(cited.number)) or stated.scale == cited.scale:
        return is_equal
    first, second = (replace(item, number=abs(item.number), is_percent=False) for item in (stated, cited))
    return is_same_quantity(first, second)


def find_stated_quantity(value: Quantity, text: str) -> Quantity:
    """Return `value` as `text` states it, where its scale and unit are."""
    return next((item for item in find_quantities(text) if abs(item.number) == abs(value.number)), value)


def describe_mismatch(stated: Quantity, cited: Quantity, source: str) -> str | None:
    """Name what differs between two quantities of the same amount. `source` is the text around `cited`."""
    if stated.scale and cited.scale and abs(stated.number) == abs(cited.number) and stated.scale != cited.scale:
        return "scale"
    currencies = list(filter(None, map(list_currency_codes, (stated, cited))))
    if len(currencies) > 1 and currencies[0].isdisjoint(currencies[1]):
        return "currency"
    if stated.is_percent != cited.is_percent and (currencies or stated.scale or cited.scale):
        return "unit"
    if all(units := (_get_rate_unit(stated), _get_rate_unit(cited))):
        is_explained = units == ("pp", "%") and _POINT_UNIT.search(source)  # a table can print a change as "3%"
        return None if units[0] == units[1] or is_explained else "unit"
    has_unit_words = (stated.is_percent or _is_unit_word(stated.next_word)) and _is_unit_word(cited.next_word)
    if has_unit_words and not cited.is_percent:
        is_known = "%" in source if stated.is_percent else extract_stems(stated.next_word) <= extract_stems(source)
        return None if is_known else "unit"
    return None


def list_currency_codes(quantity: Quantity) -> set[str]:
    """The ISO codes that the symbol, code or currency word of `quantity` can stand for."""
    currency = quantity.currency or _CURRENCIES_BY_WORD.get(quantity.next_word.lower().removesuffix("s"), "")
    codes = _DOLLAR_CODES.get(currency) or _CODES_BY_SYMBOL.get(currency[-1:], currency.upper())
    return set(codes.replace("RMB", "CNY").split())


def has_sign_mismatch(stated: Quantity, cited: Quantity, wording: str) -> bool:
    """A word of `wording` can carry the sign: "a loss of 395" is printed as (395)."""
    return stated.number * cited.number < 0 and _NEGATIVE_STEMS.isdisjoint(extract_stems(wording))


def _has_date_fields(period: Period, source_periods: list[Period]) -> bool:
    def has_fields(other: Period) -> bool:
        variants = [other, replace(other, month=other.day, day=other.month)][: 1 + other.is_order_ambiguous]
        names = ("month", "day", "quarter", "half", *(["year"] if other.year else []))
        return any(all(getattr(period, name) in (None, getattr(item, name)) for name in names) for item in variants)

    return not (period.month or period.quarter or period.half) or any(map(has_fields, source_periods))


def _get_rate_unit(quantity: Quantity) -> str:
    """Return "%", "pp" for percentage points, "bp" for basis points, or an empty string."""
    if quantity.is_percent:
        return "pp" if _POINT_UNIT.fullmatch(quantity.next_word) else "%"
    return _POINT_UNITS_BY_WORD.get(quantity.next_word.lower(), "")


def _is_unit_word(word: str) -> bool:
    """A plural noun or a symbol, such as "pallets" or "kg"."""
    is_content_word = word.islower() and STOPWORDS.isdisjoint(split_tokens(word))
    return is_content_word and (word.endswith("s") or len(word) <= _MAX_UNIT_SYMBOL_CHARS)
