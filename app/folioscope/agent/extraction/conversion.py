"""Converts printed text to a field's type. Ambiguous or invalid text converts to MISSING."""

import itertools
import json
import re
import sys
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import dateutil.parser

from folioscope.agent.extraction.schema import SchemaNode
from folioscope.text.dates import find_periods
from folioscope.text.numbers import Quantity, parse_quantity
from folioscope.text.tokens import STOPWORDS, fold_text

MISSING: Any = object()
_BOOLEAN = re.compile(r"(yes|no|true|false)\s*(?:[,.;:!]|$)", re.IGNORECASE)  # not "No date is given"
_AMBIGUOUS_NUMBER = re.compile(
    r"^[-\u2212\u2013]\s|\d-(?!\w)"  # a minus, or a dash
    r"|\d\s?(?i:mio|mrd|mln|mil|lacs?|cr)\b|[\u4e07\u4ebf\u5104]|^[\d.]+ K\b"  # other scales, or kelvin
    r"|^(?=.*(?:\u20ac|EUR))\D*[1-9]\d{0,2}\.\d{3}\s*(?:\u20ac|EUR)?$"  # where a point may group thousands
)
_CLEAR_DECIMAL_COMMA = re.compile(r"\d\.\d{3}[.,]\d|\d,\d\d(?!\d)")  # "1.234,5" and "12,50", but "3,5" may be a list
_WORD_BEFORE_NUMBER = re.compile(r"([^\W\d_]+)([ ./_-]?)$")
_NUMBER_PREFIX = re.compile(
    r"about|approx(?:imately)?|around|roughly|nearly|almost|over|under|only|total|is|was"
    r"|no|nr|number|id|rs|sek|nok|dkk|pln|zar|aed|sgd|nzd",
    re.IGNORECASE,
)


def convert_value(printed: str, node: SchemaNode, scale: int = 1) -> Any:
    """A number with a scale word is divided by `scale`. One without may already be in that scale, and is kept."""
    return validate_value(_convert_scalar(printed.strip(), node, scale), node)


def convert_entered_text(text: str, node: SchemaNode, scale: int = 1) -> Any:
    """Convert a value that a person typed. A list may be JSON or have semicolons, and an object must be JSON."""
    if not (node.members or node.item):
        return convert_value(text, node, scale)
    if text.startswith(("[", "{")):
        try:
            value = json.loads(text, parse_constant=str)
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return MISSING
        return value if _fits_node(value, node) else MISSING
    if node.item is None or node.item.members:
        return MISSING
    values = [convert_value(item, node.item, scale) for item in text.split(";") if item.strip()]
    return MISSING if MISSING in values else validate_value(values, node)


def _fits_node(value: Any, node: SchemaNode) -> bool:
    if value is None:
        return node.is_nullable
    if node.item:
        return isinstance(value, list) and node.is_valid(value) and all(_fits_node(item, node.item) for item in value)
    if node.members:
        has_keys = isinstance(value, dict) and set(node.schema.get("required", ())) <= value.keys() <= set(node.members)
        return has_keys and all(_fits_node(member, node.members[key]) for key, member in value.items())
    return node.is_valid(value)


def find_unit(answer: str) -> str | None:
    """The currency, percent sign or unit word of the only number in `answer`."""
    if (quantity := parse_quantity(answer)) is None:
        return None
    word = "" if quantity.next_word.lower() in STOPWORDS else quantity.next_word
    return "%" if quantity.is_percent else quantity.currency or word or None


def validate_value(value: Any, node: SchemaNode) -> Any:
    return value if value is not MISSING and node.is_valid(value) else MISSING


def split_items(answer: str, labels: Collection[str] = ()) -> list[str]:
    """Split a list, but not inside any of `labels`. Semicolons take precedence, so an item may be "Oak, Ash and Co"."""
    separator = r";\s*(?:and\s+)?" if ";" in answer else r",\s+(?:and\s+)?|(?<!\s)\s+and\s+"
    label_spans = [
        match.span()
        for label in labels
        if re.search(separator, label)
        for match in re.finditer(rf"(?<!\w){re.escape(label)}(?!\w)", answer)
    ]
    label_offsets = {offset for span in label_spans for offset in range(*span)}
    spans = (match.span() for match in re.finditer(separator, answer) if match.start() not in label_offsets)
    bounds = [0, *itertools.chain.from_iterable(spans), len(answer)]
    items = (answer[start:end].strip() for start, end in zip(bounds[::2], bounds[1::2], strict=True))
    return [item for item in items if item]


def _convert_scalar(printed: str, node: SchemaNode, scale: int) -> Any:
    if node.kind == "boolean":
        match = _BOOLEAN.match(printed)
        return match[1].lower() in ("yes", "true") if match else MISSING
    if node.kind in ("integer", "number"):
        if (
            (quantity := parse_quantity(printed)) is None
            or (quantity.has_decimal_comma and not _CLEAR_DECIMAL_COMMA.search(printed))
            or _AMBIGUOUS_NUMBER.search(printed)
            or _is_part_of_name(printed, quantity)
        ):
            return MISSING
        if quantity.value.adjusted() >= sys.float_info.max_10_exp:  # int() is quadratic, and JSON cannot store it
            return MISSING
        value = quantity.value / scale if quantity.scale else quantity.value
        return int(value) if value == value.to_integral_value() else float(value)
    if "enum" in node.schema:
        return _match_enum_option(printed, [option for option in node.schema["enum"] if isinstance(option, str)])
    return _convert_date(printed) if "format" in node.schema else printed


def _is_part_of_name(printed: str, quantity: Quantity) -> bool:
    """Whether the number belongs to a name, a code or a date: "Farm 7", "C-310", "7th" or "7 March"."""
    if quantity.currency or quantity.scale or quantity.is_percent:
        return False
    if any(period.month for period in find_periods(printed)):
        return True
    if re.match(r"(?:st|nd|rd|th)\b", printed[quantity.end :]):
        return True
    before = _WORD_BEFORE_NUMBER.search(printed[: quantity.start][-40:])
    if before is None or _NUMBER_PREFIX.fullmatch(before[1]):
        return False
    return before[2] != " " or not before[1].islower()


def _match_enum_option(printed: str, options: Sequence[str]) -> Any:
    """Return the option that matches all of `printed`: "partly paid" does not match "paid"."""

    def normalize_option(text: str) -> str:
        return re.sub(r"(?<=\w)[-_ ](?=\w)", " ", fold_text(text).removesuffix("."))

    matches = (
        [printed]
        if printed in options
        else [option for option in options if normalize_option(option) == normalize_option(printed)]
    )
    return matches[0] if len(matches) == 1 else MISSING


def _convert_date(answer: str) -> Any:
    """Return an ISO date only if `answer` is complete and parses the same day-first and month-first."""
    year_first = bool(re.match(r"\d{4}\D", answer))
    try:
        dates = {
            dateutil.parser.parse(answer, default=default, dayfirst=day_first and not year_first, ignoretz=True).date()
            for default, day_first in ((datetime(2001, 1, 1), False), (datetime(2002, 3, 3), True))  # noqa: DTZ001
        }
    except (ValueError, OverflowError):
        return MISSING
    return dates.pop().isoformat() if len(dates) == 1 else MISSING
