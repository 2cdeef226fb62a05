from dataclasses import replace

import pytest

from folioscope.text.dates import Period, compare_periods, find_periods, merge_periods

PERIODS = {
    "2023": Period(2023),
    "FY23": Period(2023),
    "FY2023": Period(2023),
    "fiscal year 2023": Period(2023),
    "Q3 2021": Period(2021, quarter=3),
    "2021 Q3": Period(2021, quarter=3),
    "3Q21": Period(2021, quarter=3),
    "Q2 of FY2024": Period(2024, quarter=2),
    "second quarter of fiscal 2024": Period(2024, quarter=2),
    "Q4": Period(quarter=4),
    "H1 2020": Period(2020, half=1),
    "March": Period(month=3),
    "Sept. 2019": Period(2019, 9),
    "May 5th, 2019": Period(2019, 5, 5),
    "5 May 2019": Period(2019, 5, 5),
    "December 31": Period(month=12, day=31),
    "2019-05-17": Period(2019, 5, 17),
    "2019-05": Period(2019, 5),
    "17/05/2019": Period(2019, 5, 17),
    "5/17/19": Period(2019, 5, 17),
    "03.04.2021": Period(2021, 4, 3, is_order_ambiguous=True),
    "12 weeks ended November 20, 2022": Period(2022, 11, 20, duration_months=3),
    "Fifty-two Weeks Ended": Period(duration_months=12),
    "Years ended December 31": Period(month=12, day=31, duration_months=12),
    "2019-2021": Period(2019, last_year=2021),
    "2019/20": Period(2019, last_year=2020),
}


@pytest.mark.parametrize(("text", "expected"), PERIODS.items())
def test_period_is_parsed_with_its_span(text, expected):
    assert find_periods(f"See: {text}; end") == [replace(expected, start=5, end=5 + len(text))]


@pytest.mark.parametrize("text", ["$2019", "2,019", "2019.5", "12019", "it may rain", "version 1.2.10", "market"])
def test_other_text_has_no_period(text):
    assert find_periods(text) == []


@pytest.mark.parametrize(
    ("requested", "stated", "expected"),
    [
        ("FY22", "Year ended December 31, 2022", "match"),
        ("2022", "December 31, 2022", "match"),
        ("2022", "2021", "conflict"),
        ("2022", "Q1 2022", "narrower"),
        ("2022", "March 2022", "narrower"),
        ("2022", "Three months ended June 30, 2022", "narrower"),
        ("Q1 2022", "2022", "unspecified"),
        ("Q1 2022", "Six months ended June 30, 2022", "conflict"),
        ("quarter ended 20 Nov 2022", "12 weeks ended November 20, 2022", "match"),
        ("year ended June 30, 2022", "June 30, 2022", "match"),
        ("3 April 2021", "03/04/2021", "match"),
        ("2020", "2019-2021", "unspecified"),
        ("2022", "2019/20", "conflict"),
    ],
)
def test_periods_are_compared(requested, stated, expected):
    assert compare_periods(find_periods(requested)[0], find_periods(stated)[0]) == expected


def test_stacked_headers_merge_into_one_period():
    parts = [period for header in ("Three Months Ended", "June 30,", "2022") for period in find_periods(header)]
    assert replace(merge_periods(parts), end=0) == Period(2022, 6, 30, duration_months=3)
    assert merge_periods([]) is None
