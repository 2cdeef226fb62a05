"""Relates the periods of a question to a report's dates: fiscal quarters, "a year earlier" and "year to date"."""

import re
from dataclasses import dataclass, replace

from folioscope.text.dates import Period, PeriodMatch, compare_periods
from folioscope.text.operations import CHANGE, COMPARATIVE, DIFFERENCE
from folioscope.text.queries import Query

_PREVIOUS_YEAR = re.compile(
    r"\b(?:(?:same |comparable )(?:quarter|period) (?:of |in )?)?"
    r"(?:(?:a|one|the) year (?:earlier|ago|before)|(?:the )?(?:prior|previous|last)[ -]year(?:'s)?|year-ago)"
    r"(?: (?:quarter|period))?\b",
    re.IGNORECASE,
)
_YEAR_TO_DATE = re.compile(r"\b(?:year[ -]to[ -]date|ytd)\b", re.IGNORECASE)
_YEAR_OVER_YEAR = re.compile(r"\b(?:year[ -]o(?:ver|n)[ -]year|yoy)\b", re.IGNORECASE)
_CURRENT_QUARTER = re.compile(r"\b(?:the|this) quarter\b", re.IGNORECASE)


@dataclass(frozen=True)
class FiscalCalendar:
    """Relates the names of a report's periods, such as "Q1 2023", to the dates in its column headers."""

    year_offset: int = 0
    """The fiscal year minus the calendar year of the report's last day."""
    end_year: int = 0
    end_month: int | None = None
    quarter: int | None = None

    def compare(self, requested: Period, stated: Period) -> PeriodMatch:
        if stated.year and stated.day and not requested.month:
            if self.quarter and requested.length_months and not (stated.quarter or stated.half):
                return self._compare_fiscal_period(requested, stated)
            if requested.quarter and not stated.quarter and stated.length_months in (None, 3):
                return self._compare_calendar_quarter(requested, stated.year, stated.month or 0)
            if requested.half and stated.length_months == 6 and stated.month == 6 * requested.half:
                stated = replace(stated, half=requested.half)
            if self.year_offset < 0 and (stated.month or 0) <= 3:
                stated = replace(stated, year=(stated.year or 0) - 1)
        if requested.year and requested.day and stated.year and not stated.month:
            if requested.month == self.end_month or requested.length_months == 12:
                year = requested.year + min(self.year_offset, 0)
                requested = Period(year=year, duration_months=requested.duration_months)
        elif requested.day and stated.day and not stated.length_months:
            requested = replace(requested, duration_months=None)  # a balance at the end of the requested period
        return compare_periods(requested, stated)

    def _compare_fiscal_period(self, requested: Period, stated: Period) -> PeriodMatch:
        """Count the quarters from the report's last day to `stated`. A date without a duration is a balance."""
        months = 12 * ((stated.year or 0) - self.end_year) + (stated.month or 0) - (self.end_month or 0)
        year_count, quarter_index = divmod((self.quarter or 0) - 1 + round(months / 3), 4)
        length = requested.length_months or 0
        last_quarter = requested.quarter or 2 * (requested.half or 0) or (length // 3 if length > 3 else None)
        is_match = (
            requested.year in (None, self.end_year + self.year_offset + year_count)
            and last_quarter in (None, quarter_index + 1)
            and stated.length_months in (None, length)
        )
        return "match" if is_match else "conflict"

    def _compare_calendar_quarter(self, requested: Period, year: int, month: int) -> PeriodMatch:
        if self.end_month == 12 and month == 3 * (requested.quarter or 0):
            return "match" if requested.year in (None, year) else "conflict"
        return "conflict" if abs((requested.year or year) - year) > 1 else "unspecified"


def resolve_relative_periods(query: Query, calendar: FiscalCalendar) -> Query:
    """Replace a period that depends on another, or on the report's own quarter, with an absolute one."""
    previous, to_date = _PREVIOUS_YEAR.search(query.text), _YEAR_TO_DATE.search(query.text)
    is_change = any(pattern.search(query.text) for pattern in (CHANGE, COMPARATIVE, DIFFERENCE))
    cue = to_date or previous or _CURRENT_QUARTER.search(query.text) or _YEAR_OVER_YEAR.search(query.text)
    if cue is None or len(query.periods) > 1:
        return query
    period = query.periods[0] if query.periods else Period(start=cue.start(), end=cue.end())
    if calendar.quarter and calendar.end_year and not (period.month or period.quarter or period.half):
        names_quarter = period.duration_months == 3 or "quarter" in cue[0].lower()
        if is_change and not (previous or to_date or _YEAR_OVER_YEAR.search(query.text)):
            return query  # a change during the quarter has another base than the previous year
        year = period.year or calendar.end_year + calendar.year_offset
        if to_date:
            period = replace(period, year=year, duration_months=3 * calendar.quarter)
            query = query.remove_spans(to_date.span())
        elif not period.year and (names_quarter or (is_change and calendar.quarter < 4)):
            period = replace(period, year=year, quarter=calendar.quarter, duration_months=None)
    if period.year is None:
        return query
    if previous and not is_change:
        if query.periods and query.periods[0].year and not _is_relative_to(query, previous):
            return query
        query, period = query.remove_spans(previous.span()), replace(period, year=period.year - 1, day=None)
    return replace(query, periods=(period,))


def _is_relative_to(query: Query, cue: re.Match[str]) -> bool:
    """In "last year, 2022" the year is the requested one, and in "the year before 2023" it is the reference."""
    return re.search(r"earlier|before", cue[0], re.IGNORECASE) is not None and query.periods[0].start >= cue.end()
