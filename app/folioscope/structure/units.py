"""Reads the unit and the scale that labels, titles and notes state for a value."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from folioscope.structure.lexicon import CURRENCY_CODE, CURRENCY_SYMBOL
from folioscope.text.numbers import SCALES, find_scale

_CURRENCY = re.compile(rf"{CURRENCY_SYMBOL}(?! ?\d(?!00))|\b{CURRENCY_CODE}\b|\b(?i:dollars|euros)\b")
_VALUE_UNIT = re.compile(rf"%|{CURRENCY_SYMBOL}|{CURRENCY_CODE}")
_PERCENT = re.compile(r"(?<![\d ]) ?%|^%|\bper ?cent(?:age)?\b", re.IGNORECASE)
_SCALE_WORD = rf"(?:{'|'.join(SCALES)})(?=s?\b)"
_SCALE_NOTE = re.compile(
    rf"(?:\bin |[(,] ?|^|(?:{CURRENCY_SYMBOL}|{CURRENCY_CODE}|\bRs\.?) ?)"
    rf"(?:{CURRENCY_SYMBOL} ?|{CURRENCY_CODE} )?{_SCALE_WORD}|{_SCALE_WORD}s of\b",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"(?<![\d,.])000(?:['\u2019]?s)?(?![\d,])")
_ABBREVIATION = re.compile(rf"(?:{CURRENCY_SYMBOL}|{CURRENCY_CODE}) ?(k|mn|mm|m|bn|b)\b", re.IGNORECASE)
_ABBREVIATED_SCALES = {"k": SCALES["thousand"], "m": SCALES["million"], "b": SCALES["billion"]}
_UNIT_NOTE = re.compile(r"\((?:in )?([^\W\d_][\w/\u00b0\u00b2\u00b3]{0,11})\)$|, in ([a-z]+)$")
_NOT_A_UNIT = re.compile(
    r"loss(?:es)?|gains?|expenses?|income|benefit|deficit|used|decrease|increase|net|gross|(?:un)?audited|restated"
    rf"|continued|{_SCALE_WORD}s?|[a-f]|[A-Z][a-z]{{2,}}|(?![KMGT][BW]$)[A-Z]{{2,}}"
)
_UNSCALED_LABEL = re.compile(
    r"\bper (?:\w+ ){0,3}(?:share|unit)\b|\bEPS\b|\bratio\b|^number of (?!(?:\w+ )?shares)|\bprice\b", re.IGNORECASE
)
_SHARE_COUNT = re.compile(r"\bshares\b", re.IGNORECASE)
_EXCEPT_SHARES = re.compile(r"except.*(?<!per )(?<!per-)\bshares?\b", re.IGNORECASE)


class Measure(NamedTuple):
    unit: str | None = None
    scale: int | None = None
    """None if no scale is stated."""


@lru_cache(maxsize=4096)
def parse_measure(text: str) -> Measure:
    return Measure(_find_unit(text), _find_scale(text))


def merge_measures(texts: Iterable[str]) -> Measure:
    """Return the first unit and the first scale that `texts` state."""
    measures = [parse_measure(text) for text in texts]
    return Measure(next((m.unit for m in measures if m.unit), None), next((m.scale for m in measures if m.scale), None))


def find_value_unit(text: str) -> str | None:
    match = _VALUE_UNIT.search(text)
    return match[0] if match else None


def parse_label_measure(labels: Iterable[str], note: str) -> Measure:
    """Return what `labels`, innermost first, state. `note` is the table's own text, which can exempt share counts."""
    labels = list(labels)
    measure = merge_measures(labels)
    if measure.scale:
        return measure
    text = " ".join(labels)
    if _SHARE_COUNT.search(text) and not _CURRENCY.search(text) and "$" not in text:
        if scale := re.search(rf"shares? (?:\w+ )?in {_SCALE_WORD}", note, re.IGNORECASE):
            return Measure("shares", SCALES[find_scale(scale[0])])
        if re.search(r"weighted|average|shares (?:used|outstanding)|number of", text, re.IGNORECASE):
            return Measure("shares", 1 if _EXCEPT_SHARES.search(note) else None)
    is_unscaled = measure.unit in ("%", "years", "months", "days") or any(
        _UNSCALED_LABEL.search(label) for label in labels
    )
    return Measure(measure.unit, 1) if is_unscaled else measure


def _find_scale(text: str) -> int | None:
    if note := _SCALE_NOTE.search(text):
        return SCALES[find_scale(note[0])]
    if abbreviation := _ABBREVIATION.search(text):
        return _ABBREVIATED_SCALES[abbreviation[1][0].lower()]
    return SCALES["thousand"] if _THOUSANDS.search(text) else None


def _find_unit(text: str) -> str | None:
    text = re.split(r"\bexcept\b", text, maxsplit=1)[0].rstrip(": ")
    if currency := _CURRENCY.search(text):
        return {"dollars": "$", "euros": "\u20ac"}.get(currency[0].lower(), currency[0])
    if _PERCENT.search(text):
        return "%"
    note = _UNIT_NOTE.search(text)
    unit = note and (note[1] or note[2])
    return unit if unit and not _NOT_A_UNIT.fullmatch(unit) else None
