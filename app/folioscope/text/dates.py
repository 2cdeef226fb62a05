"""The project's date parser: years, quarters, months, days, reporting periods and ranges."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from folioscope.text.numbers import CARDINAL_PATTERN, parse_integer

_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}

_MONTH = rf"(?:{_MONTH_NAMES.replace(' ', '|')}|(?:sept|{'|'.join(MONTHS)})\b\.?)(?![a-z])"
_YEAR = r"(?:1[789]|20)\d\d(?![\d%]|[.,]\d)"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?!\d|[.,]\d{1,3}\b|%)"
_YEAR_PREFIX = r"(?:(?:the\s+)?(?:fiscal|financial|calendar|full)[\s-]+(?:years?\s+)?|(?:the\s+)?year\s+)"
_ANY_YEAR = rf"(?:{_YEAR_PREFIX}?(?:[fc]ye?\s?)?(?P<year>{_YEAR})|(?:[fc]ye?\s?'?|fiscal\s|['\u2019])(?P<short>\d\d)\b)"
_OPTIONAL_YEAR = rf"(?:(?:[\s,/-]*|\s+(?:of|in)\s+){_ANY_YEAR})?"
_ORDINAL = r"(?:first|second|third|fourth|1st|2nd|3rd|4th)"
_DURATION = (
    rf"(?:(?P<count>\d{{1,2}}|{CARDINAL_PATTERN})[\s-]+(?P<unit>week|month)s?(?:\s+periods?)?"
    r"|(?:fiscal\s+|financial\s+)?(?P<named>year|quarter|half[\s-]year)s?)"
    r"\s+(?:end(?:ed|ing)(?:\s+on)?|to(?= \d+ [a-z]))\b"
)
_PATTERNS = [
    re.compile(rf"(?<![\w$\u20ac\u00a3#])(?<!\d[.,]){pattern}", re.IGNORECASE)
    for pattern in (
        rf"(?P<year>(?:19|20)\d\d)[-/.](?P<month>1[0-2]|0?[1-9])[-/.](?P<day>{_DAY})",
        r"(?P<first>[0-3]?\d)(?P<separator>[-/.])(?P<second>[0-3]?\d)(?P=separator)"
        r"(?:(?P<year>(?:19|20)\d\d)|(?<!\.)(?P<short>\d\d))\b",
        rf"(?P<month>{_MONTH})\s*{_DAY}[-\u2013]{_DAY},\s(?P<year>{_YEAR})",
        rf"(?P<day>{_DAY})(?:st|nd|rd|th)?[\s-]+(?:of\s+)?(?P<month>{_MONTH})(?!\s{_DAY}\b){_OPTIONAL_YEAR}",
        rf"(?P<month>{_MONTH})\s*(?P<day>{_DAY})(?:st|nd|rd|th)?\b{_OPTIONAL_YEAR}",
        rf"{_ANY_YEAR}[\s-]*(?:q(?P<quarter>[1-4])|h(?P<half>[12]))\b(?![\s-]*(?:fy|\d{{4}}))",
        r"(?P<quarter>[1-4])q(?P<short>\d\d)\b",
        rf"(?P<quarter>q[1-4](?!\d)|[1-4]q\b|quarter\s[1-4]\b|{_ORDINAL}[\s-]+(?:fiscal\s+)?quarter){_OPTIONAL_YEAR}",
        rf"(?P<half>h[12]\b|(?:first|second)[\s-]+half){_OPTIONAL_YEAR}",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>0[1-9])\b(?<!200\d-0\d)",
        rf"(?P<month>{_MONTH}){_OPTIONAL_YEAR}",
        rf"{_ANY_YEAR}(?:\s?[-\u2013/]\s?(?:fy\s?)?(?P<last>{_YEAR}|(?<! )\d\d\b(?![-/.,]\d)))?(?!\w)",
    )
]
_DURATION_PATTERN = re.compile(rf"\b{_DURATION}", re.IGNORECASE)
_FIRST_MONTHS = re.compile(
    rf"\bfirst (?P<count>\d{{1,2}}|{CARDINAL_PATTERN})[\s-]+(?P<unit>week|month)s\b(?: of| in)?", re.IGNORECASE
)
_CANDIDATE = re.compile(rf"\d|\b(?:{'|'.join(MONTHS)}|quarter|half|end(?:ed|ing))", re.IGNORECASE)
_NAMED_DURATION_MONTHS = {"y": 12, "q": 3, "h": 6}

PeriodMatch = Literal["match", "conflict", "narrower", "unspecified"]


@dataclass(frozen=True, slots=True)
class Period:
    """A date or reporting period. A field that the text does not state is None."""

    year: int | None = None
    month: int | None = None
    day: int | None = None
    quarter: int | None = None
    half: int | None = None
    duration_months: int | None = None
    """Set for "12 weeks ended ...", where the date is the end of the period."""
    last_year: int | None = None
    """Set for a range such as "2019-2021" or "2019/20"."""
    is_order_ambiguous: bool = False
    """True for "03/04/2021", where `month` and `day` may be swapped."""
    start: int = 0
    end: int = 0

    @property
    def length_months(self) -> int | None:
        """The length of the period, or None for a year, month or date without a stated duration."""
        return self.duration_months or (3 if self.quarter else 6 if self.half else None)


def find_periods(text: str) -> list[Period]:
    """Return the dates and periods in `text`, in order and without overlaps."""
    if not _CANDIDATE.search(text):
        return []
    periods: list[Period] = []
    remaining = text
    for pattern in _PATTERNS:
        for match in pattern.finditer(remaining):
            if period := _build_period(match):
                periods.append(period)
                remaining = remaining[: period.start] + "\0" * (period.end - period.start) + remaining[period.end :]
    for match in (*_DURATION_PATTERN.finditer(text), *_FIRST_MONTHS.finditer(text)):
        following = next((period for period in periods if 0 <= period.start - match.end() <= 2), None)
        if match.re is _FIRST_MONTHS and not (following and following.year and not following.month):
            continue
        if following:
            periods.remove(following)
        period = following or Period(end=match.end())
        periods.append(replace(period, duration_months=_parse_duration(match), start=match.start()))
    return sorted(periods, key=lambda period: period.start)


def merge_periods(periods: list[Period]) -> Period | None:
    """Combine the parts of one period, such as stacked column headers. A later part overrides an earlier one."""
    merged = periods[0] if periods else None
    for period in periods[1:]:
        assert merged is not None
        stated = {name: value for name in _FIELDS if (value := getattr(period, name)) is not None}
        merged = replace(merged, **stated)
    return merged


def compare_periods(requested: Period, stated: Period) -> PeriodMatch:
    """Tell whether the `stated` period is the `requested` one.

    "narrower" means that `stated` is only a part of it, such as a quarter of the requested year. "unspecified" means
    that `stated` lacks a requested field. A full date matches its year, because statements name a year by its last day.
    """
    if requested.is_order_ambiguous or stated.is_order_ambiguous:
        swapped = replace(requested, month=requested.day, day=requested.month)
        if (swapped.month, swapped.day) == (stated.month, stated.day):
            requested = swapped
    if stated.last_year == (stated.year or 0) + 1 and requested.last_year is None:  # a split year, such as 2019/20
        return "unspecified" if requested.year in (stated.year, stated.last_year) else "conflict"
    if stated.last_year and requested.year and requested.last_year is None:
        return "unspecified" if (stated.year or 0) <= requested.year <= stated.last_year else "conflict"
    pairs = [(getattr(requested, name), getattr(stated, name)) for name in _FIELDS if name != "duration_months"]
    pairs.append((requested.length_months, stated.length_months))
    if any(None not in pair and pair[0] != pair[1] for pair in pairs):
        return "conflict"
    is_whole_year = not (requested.length_months or requested.month)
    is_month = stated.month and not stated.day and not stated.duration_months
    if is_whole_year and requested.year and ((stated.length_months or 12) < 12 or is_month):
        return "narrower"
    if requested.duration_months == 12 and not stated.length_months and not is_month:
        pairs.pop()  # a column that is headed by a year or its last day covers that year
    return "unspecified" if any(first is not None and second is None for first, second in pairs) else "match"


_FIELDS = ("year", "month", "day", "quarter", "half", "duration_months", "last_year")


def _build_period(match: re.Match[str]) -> Period | None:
    groups = {name: value for name, value in match.groupdict().items() if value}
    year = int(groups["year"]) if "year" in groups else _expand_year(groups["short"]) if "short" in groups else None
    period = Period(year=year, start=match.start(), end=match.end())
    if "first" in groups:
        first, second = int(groups["first"]), int(groups["second"])
        is_day_first = first > 12 or (groups["separator"] == "." and second <= 12)
        month, day = (second, first) if is_day_first else (first, second)
        is_valid = 1 <= month <= 12 and 1 <= day <= 31
        return replace(period, month=month, day=day, is_order_ambiguous=day <= 12) if is_valid else None
    if name := groups.get("month"):
        if year is None and "day" not in groups and not _is_month_name(match):
            return None
        day_number = int(groups["day"]) if "day" in groups else None
        return replace(period, month=int(name) if name.isdigit() else MONTHS[name[:3].lower()], day=day_number)
    if "quarter" in groups:
        return replace(period, quarter=_parse_position(groups["quarter"]))
    if "half" in groups:
        return replace(period, half=_parse_position(groups["half"]))
    if year and "last" in groups:
        last_year = int(groups["last"]) + (year // 100 * 100 if len(groups["last"]) == 2 else 0)
        return replace(period, last_year=last_year) if last_year > year else replace(period, end=_get_year_end(match))
    return period


def _get_year_end(match: re.Match[str]) -> int:
    return max(match.end("year"), match.end("short"))


def _is_month_name(match: re.Match[str]) -> bool:
    """Without a day or year, "may" and "march" are months only if capitalized in a label or after a preposition."""
    if match["month"].lower().rstrip(".") not in ("may", "march", "mar"):
        return True
    before = match.string[max(0, match.start() - 12) : match.start()]
    if re.search(r"\b(?:in|of|for|during|from|to|and|since|until|by|than|between)\s+$", before, re.IGNORECASE):
        return match["month"] != "may" or not before.endswith("and ") or not match.string[match.end() :].strip("?. ")
    return match["month"][0].isupper() and not re.match(
        r" (?:i|we|be|not|contain)\b", match.string[match.end() :], re.I
    )


def _expand_year(digits: str) -> int:
    return int(digits) + (2000 if int(digits) < 70 else 1900)


def _parse_position(text: str) -> int | None:
    digit = re.search(r"\d", text)
    return int(digit[0]) if digit else parse_integer(re.split(r"[\s-]", text)[0])


def _parse_duration(match: re.Match[str]) -> int:
    if match.groupdict().get("named"):
        return _NAMED_DURATION_MONTHS[match["named"][0].lower()]
    count = parse_integer(match["count"]) or 0
    if match["unit"].lower() != "week":
        return count
    return 3 * round(count / 13) if count >= 12 else round(count * 12 / 52)  # a quarter has 12 to 17 weeks
