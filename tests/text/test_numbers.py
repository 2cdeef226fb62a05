from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from folioscope.text.numbers import find_quantities, find_scale, format_number, parse_integer, parse_quantity

PRINTED_VALUES = {
    "$1,234.5": "1234.5", "12%": "12", "(87)": "-87", "-$3": "-3", "$-3": "-3", "\u22124.5 points": "-4.5",
    "2 846": "2846", "1'250": "1250", "12,34,567": "1234567", ".5": "0.5", "$4.2M": "4200000", "4.2bn": "4200000000",
    "\u20ac12k": "12000", "$4m": "4000000", "4 m": "4", "\u20135": "-5", "FY-2023": "2023", "(12%)": "-12",
    "(12)%": "-12", "(87) million": "-87000000", "$(4)m": "-4000000", "$ (1,204 )": "-1204", "-US$1,250": "-1250",
    "-EUR 4.2m": "-4200000", "$4.2MM": "4200000", "a $4.2-million deal": "4200000", "$1.2T": "1200000000000",
    "form 10-K": "10", "sixty (60) days": "60", "Smith (2019)": "2019", "(2,019)": "-2019", "(5 items)": "5",
    "12,5": "12.5", "0,125": "0.125", "1.234,56": "1234.56", "1.234.567": "1234567", "1 234,5": "1234.5",
    "4 \u00d7 10⁵": "400000", "-2.5x10⁻³ mol": "-0.0025", "1,5\u00b710^3": "1500", "(4 \u00d7 10⁵)": "-400000",
    "10⁶ cells": "1000000", "3 * 10^-2": "0.03", "340¹": "340", "12 m²": "12", "10⁹⁹⁹⁹⁹⁹⁹⁹": "10",
}  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), PRINTED_VALUES.items())
def test_printed_number_is_parsed(text, expected):
    assert parse_quantity(text).value == Decimal(expected)


@pytest.mark.parametrize("text", ["none", "3 to 5", "10-12", "1,2,3", "2019,2020", "seven", "4 x 10"])
def test_text_without_exactly_one_number_is_rejected(text):
    assert parse_quantity(text) is None


def test_quantity_has_span_currency_and_unit():
    text = "Paid $4.20 million (45%) for 1,200 crates in 2019."
    price, share, count, year = find_quantities(text, accounting=False)
    assert [text[item.start : item.end] for item in (price, share, count)] == ["$4.20 million", "45%", "1,200"]
    assert (price.currency, price.scale, price.decimal_places) == ("$", "million", 2)
    assert (share.number, share.is_percent, count.next_word) == (45, True, "crates")
    assert year.is_year and not count.is_year


def test_number_words_are_optional():
    text = "Forty-two of two hundred and six members gave three million, or ten per cent. Someone often did."
    assert find_quantities(text) == []
    assert [item.value for item in find_quantities(text, include_words=True)] == [42, 206, 3_000_000, 10]


def test_decimal_comma_is_flagged():
    assert [item.has_decimal_comma for item in find_quantities("3,5 and 3,500 and 3.5")] == [True, False, False]


def test_case_folded_text_accepts_lower_case_scales():
    assert [item.value for item in find_quantities("4m or 2 b", ignore_case=True)] == [4 * 10**6, 2 * 10**9]


@pytest.mark.parametrize(
    ("text", "expected"), [("14", 14), ("3rd", 3), ("Twelfth", 12), ("sixteen", 16), ("ninety-nine", 99), ("x", None)]
)
def test_integer_is_parsed(text, expected):
    assert parse_integer(text) == expected


def test_scale_word_is_found():
    assert (find_scale("(In Millions, except per share)"), find_scale("tonnes")) == ("million", "")


@settings(derandomize=True, deadline=None)
@given(st.decimals(min_value=-(10**12), max_value=10**12, places=2))
def test_formatted_number_round_trips(number):
    assert parse_quantity(format_number(number)).number == number


@settings(derandomize=True, deadline=None)
@given(st.text(alphabet="0123456789,. ()-$%mkone", max_size=30))
def test_spans_are_ordered_for_any_text(text):
    offsets = [offset for item in find_quantities(text, include_words=True) for offset in (item.start, item.end)]
    assert offsets == sorted(offsets)
