"""Separates format instructions from a question, and formats answers according to them."""

import re
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_UP, Decimal

from folioscope.text.dates import find_periods
from folioscope.text.numbers import CARDINAL_PATTERN, SCALES, Quantity, format_number, parse_integer

_SCALE = "|".join(SCALES)
_REQUEST = (
    r"(?:please\s+)?(?:(?:your|the)\s+answer\s+(?:should|must)\s+be|answer|reply|respond|give|return|write(?:\s+down)?"
    r"|express(?:ed)?|format(?:ted)?|provide|state|report|represent)(?:\s+(?:me|it|(?:your|the)\s+(?:answer|result)))?\s+"
)
_ROUNDING = re.compile(
    r"(?:(?:and\s+)?(?:please\s+)?round(?:ed|ing)?\s+(?:(?:your|the)\s+(?:answer|result)\s+|it\s+)?(?:off\s+|up\s+)?"
    rf"|{_REQUEST})?(?:\b(?:to|with)\s+(?P<places>\d|{CARDINAL_PATTERN})\s*(?:decimals?(?:\s+(?:place|point)s?)?|dp)\b"
    rf"|to\s+the\s+nearest\s+(?P<nearest>ten|hundred|{_SCALE}|integer|whole\s+number)\b)",
    re.IGNORECASE,
)
_SCALE_REQUEST = re.compile(
    rf"(?:{_REQUEST})?\bin\s+(?:(?:USD|EUR|GBP|INR|Rs\.?|[$\u20b9])\s*)?(?P<scale>{_SCALE})s?\b"
    r"(?:\s+of\s+(?:(?:US\s+)?dollars|rupees))?",
    re.IGNORECASE,
)
_PERCENT_REQUEST = re.compile(
    rf"(?:{_REQUEST}(?:in|as)\s+(?:an?\s+)?(?:percent(?:age)?s?|%)|\bin\s+percent(?:age)?(?=\s+terms?))"
    r"(?:\s+(?:terms?|format))?(?!\s+(?:of|point))",
    re.IGNORECASE,
)
_TYPE_REQUEST = re.compile(
    rf"(?:{_REQUEST}(?:formatted\s+)?(?:(?:in|as|with)\s+)?(?:(?:an?|the|just|only)\s+)*(?:(?P<rounded>rounded\s+)|\w+\s+)?"
    r"(?:int|integer|float|number|digits|list|string|word|sentence|yes or no)\b"
    r"(?:\s+(?:format|only))?(?=\s*(?:[.,;!]|$))"
    r"|\b(?:in|as)\s+(?:an?\s+|the\s+)?(?:int|integer|float|list|string)\s+format\b|\bbe (?:brief|concise)\b"
    r"|\banswer with (?:one of: .*|semicolons between them)|\byes or no:"
    r"|\b(?:just|only)\s+the\s+(?:number|value|name)(?=\s*(?:[.,;!]|please|$))"
    r"|(?:for example|e\.g\.|such as|like)[,:\s]*\[[^\]]*\])",
    re.IGNORECASE,
)
_DATE_REQUEST = re.compile(
    rf"(?:{_REQUEST}(?:the\s+date\s+)?)?(?:(?:in|as)\s+)?(?:the\s+format\s+)?"
    r"\b(?P<pattern>(?:YYYY|MM|DD)(?:[-/.](?:YYYY|MM|DD)){1,2})\b(?:\s+format)?",
    re.IGNORECASE,
)
_DIRECTIVE = re.compile(
    r"(?<=[.?] )(?:please )?(?:use|i mean|consider|focus on|(?:restrict|limit)(?: \w+)? to)\b", re.I
)
_CURRENCY_SYMBOL = re.compile(r"[A-Z]{0,2}[$\u20ac\u00a3\u00a5\u20b9]")


@dataclass(frozen=True)
class AnswerFormat:
    scale: str = ""
    decimal_places: int | None = None
    rounding_step: int | None = None
    is_percent: bool = False
    date_pattern: str = ""


def split_format_instructions(question: str) -> tuple[str, AnswerFormat]:
    """Return `question` without its format instructions, and the format that they request."""
    answer_format = AnswerFormat()
    if match := _ROUNDING.search(question):
        step = {"ten": 10, "hundred": 100, **SCALES}.get((match["nearest"] or "").lower())
        places = parse_integer(match["places"]) if match["places"] else None if step else 0
        answer_format = replace(answer_format, decimal_places=places, rounding_step=step)
    if match := _SCALE_REQUEST.search(question):
        answer_format = replace(answer_format, scale=match["scale"].lower())
    if match := _DATE_REQUEST.search(question):
        answer_format = replace(answer_format, date_pattern=match["pattern"].upper())
    if any(match["rounded"] for match in _TYPE_REQUEST.finditer(question)):
        answer_format = replace(answer_format, decimal_places=0)
    answer_format = replace(answer_format, is_percent=bool(_PERCENT_REQUEST.search(question)))
    for pattern in (_ROUNDING, _SCALE_REQUEST, _PERCENT_REQUEST, _DATE_REQUEST, _TYPE_REQUEST, _DIRECTIVE):
        question = pattern.sub(" ", question)
    return question.strip(), answer_format


def format_quantity(quantity: Quantity, answer_format: AnswerFormat, *, is_calculated: bool = False) -> str:
    """Format `quantity` with its currency, scale and unit. A printed number keeps its decimal places."""
    number, scale = quantity.number, quantity.scale
    if answer_format.scale and answer_format.scale != scale and not quantity.is_percent:
        number, scale = (quantity.value / SCALES[answer_format.scale]).normalize(), answer_format.scale
    if answer_format.rounding_step:
        step = Decimal(answer_format.rounding_step) / SCALES.get(scale, 1)
        number = (number / step).to_integral_value(ROUND_HALF_UP) * step
    if (places := answer_format.decimal_places) is not None:
        digits = f"{number.scaleb(places).to_integral_value(ROUND_HALF_UP).scaleb(-places):,.{places}f}"
    else:
        digits = format_number(number) if is_calculated else f"{number:,f}"
    if quantity.is_percent:
        return f"{digits}%"
    currency = quantity.currency
    prefix = currency if not currency or _CURRENCY_SYMBOL.fullmatch(currency) else f"{currency} "
    return " ".join(filter(None, (prefix + digits, scale, "" if currency else quantity.next_word)))


def format_text(text: str, answer_format: AnswerFormat) -> str:
    """Return `text`, as a date in the requested pattern if it has all the fields of that pattern."""
    periods = find_periods(text) if answer_format.date_pattern else []
    if len(periods) != 1 or periods[0].is_order_ambiguous:
        return text
    formatted = answer_format.date_pattern
    for field, value in (("YYYY", periods[0].year), ("MM", periods[0].month), ("DD", periods[0].day)):
        if field in formatted and value is None:
            return text
        formatted = formatted.replace(field, f"{value or 0:02}")
    return formatted
