"""Converts the text of a manifest's columns to numbers, booleans and dates, as a spreadsheet formats them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from dateutil import parser as date_parser

from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.metadata import Scalar
from folioscope.schemas.metadata import ColumnType, ManifestOptions

_MAX_DIGITS = 15  # a longer number is an identifier, which a float would round
_NUMBER_PATTERNS = {
    name: re.compile(
        rf"([-\u2212]?(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{group}'\u2019 ][0-9]{{3}})+))"
        rf"(?:[{decimal}]([0-9]+))?"
    )
    for name, decimal, group in (("point", ".", ","), ("comma", ",", "."))
}
_TIME = r"(?P<time>[ T][0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: ?[AP]M)?)?"
_NUMERIC_DATE = re.compile(rf"([0-9]{{1,2}})([./-])([0-9]{{1,2}})\2([0-9]{{4}}|(?<!\.)[0-9]{{2}}){_TIME}", re.I)
_UNAMBIGUOUS_DATE = re.compile(
    r"(?:[0-9]{4}(?P<separator>[./-])[0-9]{1,2}(?P=separator)[0-9]{1,2}"
    rf"|[0-9]{{1,2}}[ -][a-z]{{3,9}}[ -](?:[0-9]{{2}}){{1,2}}|[a-z]{{3,9}} [0-9]{{1,2}}, [0-9]{{4}}){_TIME}",
    re.I,
)
_BOOLEANS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero"), True)
_BOOLEANS |= dict.fromkeys(("false", "falsch", "faux", "falso"), False)
_PLACEHOLDERS = frozenset(("-", "\u2013", "\u2014", "n/a", "nan", "#n/a", "#div/0!", "#value!", "#ref!", "#num!"))
_CURRENCY_SIGN = re.compile("[$\u00a3\u00a5\u20a0-\u20bf]")
_QUOTED_TEXT = re.compile(r'="(.*)"')  # how exports keep a spreadsheet from converting a cell

_Values = Mapping[str, Scalar]
"""The value of each distinct cell text. A placeholder such as `n/a` has none."""


class TypedColumn(NamedTuple):
    type: ColumnType
    values: _Values


def convert_columns(
    columns: Mapping[str, Mapping[str, int]], text_keys: Collection[str], delimiter: str, options: ManifestOptions
) -> dict[str, TypedColumn]:
    """`columns` gives the first row number of each distinct cell text, by key. `text_keys` never become numbers.

    A column has a type only if all its cells do. Where two formats fit a column, the file's other columns decide.
    """
    dates = {key: _parse_in_each_format(cells, _parse_date, ("dmy", "mdy")) for key, cells in columns.items()}
    numbers = {
        key: _parse_in_each_format(cells, _parse_number, _NUMBER_PATTERNS)
        for key, cells in columns.items()
        if key not in text_keys and len(set(_CURRENCY_SIGN.findall("".join(cells)))) <= 1
    }
    date_order = options.date_order or _infer_format(dates.values())
    separator = options.decimal_separator or _infer_format(numbers.values()) or ("point" if delimiter == "," else None)
    result = {}
    for key, cells in columns.items():
        if dates[key]:
            result[key] = TypedColumn("date", _select_format(dates[key], date_order, "date_order", cells))
        elif numbers.get(key):
            result[key] = TypedColumn("number", _select_format(numbers[key], separator, "decimal_separator", cells))
        elif key not in text_keys and (booleans := _parse_cells(cells, _parse_boolean, "")):
            result[key] = TypedColumn("boolean", booleans)
        else:
            result[key] = TypedColumn("text", {cell: unquote_cell(cell) for cell in cells})
    return result


def unquote_cell(cell: str) -> str:
    return match[1] if (match := _QUOTED_TEXT.fullmatch(cell)) else cell


def build_manifest_error(row_number: int | None, message: str, hint: str) -> InvalidRequestError:
    return InvalidRequestError("invalid_manifest", f"Row {row_number}: {message}" if row_number else message, hint)


def _parse_in_each_format(
    cells: Collection[str], parse: Callable[[str, str], Scalar], formats: Collection[str]
) -> dict[str, _Values]:
    return {name: values for name in formats if (values := _parse_cells(cells, parse, name))}


def _parse_cells(cells: Collection[str], parse: Callable[[str, str], Scalar], format_name: str) -> _Values:
    """Empty unless every cell can be parsed."""
    try:
        return {cell: parse(cell, format_name) for cell in cells if cell.lower() not in _PLACEHOLDERS}
    except (ValueError, KeyError):
        return {}


def _infer_format(columns: Collection[Mapping[str, _Values]]) -> str | None:
    """The format of all columns that fit only one, if they agree."""
    formats = {name for readings in columns if len(readings) == 1 for name in readings}
    return formats.pop() if len(formats) == 1 else None


def _select_format(
    readings: Mapping[str, _Values], preferred_format: str | None, option: str, row_numbers: Mapping[str, int]
) -> _Values:
    if preferred_format is not None and preferred_format in readings:
        return readings[preferred_format]
    first, *others = readings.values()
    for other in others:
        if cell := next((cell for cell in first if first[cell] != other[cell]), None):
            hint = f"Set `{option}` to {' or '.join(readings)}, or use the formats 2026-12-31 and 1234.5."
            raise build_manifest_error(row_numbers[cell], f"`{cell}` can mean {first[cell]} or {other[cell]}.", hint)
    return first


def _parse_boolean(cell: str, _: str) -> bool:
    return _BOOLEANS[cell.lower()]


def _parse_number(cell: str, decimal_separator: str) -> int | float:
    text = _CURRENCY_SIGN.sub("", unicodedata.normalize("NFKC", cell), count=1).strip()
    if text != cell and text.startswith("(") and text.endswith(")"):  # a negative amount in accounting format
        text = f"-{text[1:-1].strip()}"
    if not (match := _NUMBER_PATTERNS[decimal_separator].fullmatch(text)):
        raise ValueError(cell)
    integer = re.sub(r"[^-0-9]", "", match[1].replace("\u2212", "-"))
    if len(integer.lstrip("-")) > _MAX_DIGITS:
        raise ValueError(cell)
    return float(f"{integer}.{match[2]}") if match[2] else int(integer)


def _parse_date(cell: str, date_order: str) -> str:
    """Return ISO 8601, which range filters compare correctly as text."""
    if match := _NUMERIC_DATE.fullmatch(cell):
        day, month = (match[1], match[3]) if date_order == "dmy" or match[2] == "." else (match[3], match[1])
        year = match[4] if len(match[4]) == 4 else date_parser.parserinfo().convertyear(int(match[4]))
        parsed = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}")
        parsed = date_parser.parse(match["time"][1:], default=parsed) if match["time"] else parsed
    elif match := _UNAMBIGUOUS_DATE.fullmatch(cell):
        month_name = re.search("[a-z]{3,}", cell, re.I)
        if (
            (date_parser.parserinfo().month(month_name[0]) is None)
            if month_name
            else int(re.split(r"\D", cell)[1]) > 12
        ):
            raise ValueError(cell)  # dateutil would accept a weekday, or swap the day and the month
        parsed = date_parser.parse(cell)
    else:
        raise ValueError(cell)
    return parsed.isoformat() if match["time"] else parsed.date().isoformat()
