"""A printed value with the stems and period that define it, and its construction from a fact."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from folioscope.domain.elements import Fact, Label, TextBlock
from folioscope.text.dates import Period, find_periods, merge_periods
from folioscope.text.lexicon import is_past_form
from folioscope.text.numbers import SCALES, Quantity, parse_quantity
from folioscope.text.stems import Token, extract_stems, get_acronym_key, mask_spans, split_tokens

Axis = Literal["row", "column"]
ValueType = Literal["number", "date", "name", "text"]
Role = Literal["leaf", "outer", "key", "subject", "unit", "verb", "tail"]

_EXCLUSION = re.compile(r"(?<=.)\b(?:excluding|excl\.|net of|less|except|without|other than)\s[^)]*", re.IGNORECASE)
_ANNOTATION = re.compile(
    r"\((?![^)\d]*%)[^)]*\)|\[[^\]]*\]|(?:;|,? \$\d|, at\b|, including\b|(?<=taxes) and |"
    r"(?<=tax expense) and | \u2014 ).*|(?<=[a-z]{3})\d\b"
)
_PER_UNIT = re.compile(r"\bper\b.*\bshare\b|\beps\b", re.IGNORECASE)
_PRIMARY_STATEMENT = re.compile(
    r"balance sheets?|income statements?"
    r"|statements? of (?:consolidated )?(?:income|operations|earnings|financial position"
    r"|profit)|profit and loss",
    re.IGNORECASE,
)
_SECONDARY_STATEMENT = re.compile(r"statements? of (?:consolidated )?(?:cash|compreh)|cash flows? statement", re.I)
_CURRENCY = re.compile(r"[A-Z]{0,2}[$\u20ac\u00a3\u00a5\u20b9]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR")
_SCALE_NAMES = {multiplier: name for name, multiplier in SCALES.items()}
_DASHES = frozenset("-\u2013\u2014")
_MAX_KEY_CHARS = 60
UNKNOWN_PERIOD = Period()
"""The period of a value that must not take that of the document."""
_SENTENCE_WORD = re.compile(r"\b(?:is|are|was|were|our|follow\w*|location|(?:in|on) the|note \d)\b", re.IGNORECASE)


class Phrase(NamedTuple):
    """A label of a fact, or a run of words in a sentence."""

    role: Role
    tokens: tuple[Token, ...]
    """The content words that the question must request, without annotations such as "(unaudited)"."""
    stems: frozenset[str]
    """The stems that can match a term."""
    text: str
    axis: Axis = "row"
    is_inherited: bool = False
    """In prose, whether the phrase is from an earlier clause or sentence."""
    is_sole: bool = False
    """Whether all values of the table have this label, so that it distinguishes nothing."""
    excluded_stems: frozenset[str] = frozenset()
    """The stems of a clause such as "excluding current portion". They match only all together."""


@dataclass(frozen=True, slots=True)
class SentenceSpan:
    block: TextBlock | Fact
    start: int
    end: int
    value_start: int
    value_end: int


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    source: Fact | SentenceSpan
    page: int
    text: str
    value_type: ValueType
    quantity: Quantity | None
    """With the scale and currency of its table. `next_word` is the unit."""
    phrases: tuple[Phrase, ...]
    label_stems: frozenset[str]
    title_stems: frozenset[str]
    context_stems: frozenset[str]
    period: Period | None
    is_ambiguous: bool = False
    title_tokens: tuple[Token, ...] = ()
    authority: int = 0
    """2 for a balance sheet or income statement, 1 for another financial statement."""
    activity_stems: frozenset[str] = frozenset()
    """The participles in the title and headers, such as "shipped"."""
    sibling_stems: frozenset[frozenset[str]] = frozenset()
    """The outer labels of the other rows and columns."""
    qualifiers: tuple[str, ...] = ()
    """In prose, "change" for a difference and "previous" for a value that is given for comparison. In a table,
    "share" for a percentage beside the amounts of its row and "header" for a row header."""


class _ParsedLabel(NamedTuple):
    tokens: tuple[Token, ...]
    stems: frozenset[str]
    excluded_stems: frozenset[str]
    periods: tuple[Period, ...]


def build_fact_candidates(facts: Sequence[Fact], page_headings: Sequence[str] = ()) -> list[Candidate]:
    """Build the candidates of one table, chart or form. `page_headings` identify a financial statement."""
    first = facts[0]
    titles = [label.text for label in (first.title, *first.row_dimensions) if label] + list(first.section_path[-1:])
    contexts = [label.text for label in first.context]
    units = {fact.unit or "" for fact in facts}
    context_stems = extract_stems(" ".join([*contexts, *first.section_path[-3:], *units]))
    title_stems = extract_stems(" ".join(titles))
    periods = _resolve_periods(facts, find_default_period([*titles, *contexts, *reversed(first.section_path)]))
    authority = _get_authority([*titles[:1], *titles[-1:], *contexts]) or _get_authority(page_headings[:3])
    column_paths = {_get_texts(fact.column_labels) for fact in facts}
    paths = column_paths | {_get_texts(fact.row_labels) for fact in facts}
    siblings = frozenset(frozenset(t.stem for t in parse_label(text).tokens) for path in paths for text in path[:-1])
    values = {fact: _parse_value(fact) for fact in facts}
    values |= dict.fromkeys(_iter_row_header_facts(facts), ("text", None))
    keys = _collect_row_keys(values)
    amount_rows = {fact.row_index for fact, (_, quantity) in values.items() if quantity and not quantity.is_percent}
    candidates = []
    for fact, (value_type, quantity) in values.items():
        phrases = _build_phrases(fact, "row", set()) + _build_phrases(fact, "column", column_paths)
        phrases += [phrase for cell, phrase in keys.get(fact.row_index, ()) if cell is not fact]
        headers = [
            token for text in (*titles[:1], *_get_texts(fact.column_labels)) for token in parse_label(text).tokens
        ]
        is_share = quantity and quantity.is_percent and fact.row_index in amount_rows
        candidate = Candidate(
            source=fact,
            page=fact.page,
            text=fact.text,
            value_type=value_type,
            quantity=quantity,
            phrases=tuple(phrases),
            label_stems=frozenset().union(*(phrase.stems for phrase in phrases)),
            title_stems=title_stems | extract_stems(fact.unit or ""),
            context_stems=context_stems,
            period=periods.get(fact),
            is_ambiguous=fact.is_ambiguous or fact.text.strip("$ ") in _DASHES,
            authority=authority,
            activity_stems=frozenset(token.stem for token in headers if is_past_form(token)),
            sibling_stems=siblings,
            title_tokens=parse_label(titles[0]).tokens if first.title else (),
            qualifiers=("share",) if is_share else ("header",) if fact.column_index < 0 else (),
        )
        candidates.append(candidate)
    return candidates


def _iter_row_header_facts(facts: Sequence[Fact]) -> Iterator[Fact]:
    """A row header is also a value: it answers "which product has the code A-100". Its `column_index` is negative."""
    for fact in {fact.row_index: fact for fact in facts}.values():
        if len(fact.row_labels) == len(fact.row_dimensions):
            for index, (label, dimension) in enumerate(zip(fact.row_labels, fact.row_dimensions, strict=True)):
                fields = {"text": label.text, "box": label.box, "column_index": -1 - index, "unit": None}
                yield fact.model_copy(update={**fields, "row_labels": (), "column_labels": (dimension,)})


def find_default_period(texts: Iterable[str]) -> Period | None:
    """Return the period of the first text that names exactly one."""
    return next((periods[0] for text in texts if len(periods := parse_label(text).periods) == 1), None)


@lru_cache(maxsize=20_000)
def parse_label(text: str) -> _ParsedLabel:
    periods = tuple(find_periods(text))
    masked = mask_spans(text, [(period.start, period.end) for period in periods])
    exclusion = _EXCLUSION.search(masked)
    masked = mask_spans(masked, [exclusion.span()] if exclusion else [])
    essential = mask_spans(masked, [match.span() for match in _ANNOTATION.finditer(masked) if match.start()])
    tokens = tuple(token for token in split_tokens(essential) if token.is_content)
    tokens = tokens or (tuple(split_tokens(essential)) if not periods and len(text) < 4 else ())  # "IT", "A"
    initials = {get_acronym_key(token.text[0] for token in tokens)} if len(tokens) > 1 else set()
    excluded = frozenset(token.stem for token in split_tokens(exclusion[0] if exclusion else "") if token.is_content)
    return _ParsedLabel(tokens, extract_stems(masked) | initials, excluded, periods)


def _get_texts(labels: Iterable[Label]) -> tuple[str, ...]:
    return tuple(label.text for label in labels)


def _build_phrases(fact: Fact, axis: Axis, paths: set[tuple[str, ...]]) -> list[Phrase]:
    texts = _get_texts(fact.row_labels if axis == "row" else fact.column_labels)
    phrases = []
    for index, text in enumerate(texts):
        label = parse_label(text)
        is_sole = bool(paths) and all(text in path for path in paths)
        role: Role = "leaf" if index == len(texts) - 1 else "outer"
        phrases.append(Phrase(role, label.tokens, label.stems, text, axis, False, is_sole, label.excluded_stems))
    return phrases


def _collect_row_keys(values: dict[Fact, tuple[ValueType, Quantity | None]]) -> dict[int, list[tuple[Fact, Phrase]]]:
    """A short text cell, such as a product code, identifies its row as well as the row header does."""
    keys = defaultdict(list)
    for fact, (value_type, _) in values.items():
        if fact.kind == "cell" and len(fact.text) <= _MAX_KEY_CHARS and value_type == "text":
            label = parse_label(fact.text)
            keys[fact.row_index].append((fact, Phrase("key", label.tokens, label.stems, fact.text)))
    return keys


def _resolve_periods(facts: Sequence[Fact], default: Period | None) -> dict[Fact, Period | None]:
    """Beside dated columns, an undated one has a year only if it is the total of that year's columns."""
    stated = {}
    for fact in facts:
        parts = [parse_label(label.text).periods for label in (*fact.column_labels, *fact.row_labels)]
        stated[fact] = merge_periods([periods[0] for periods in parts if len(periods) == 1])
    years = {period.year for period in stated.values() if period and period.year}
    if len(years) > 1 or (years and not (default and default.year)):
        total_period = Period(year=min(years)) if len(years) == 1 else UNKNOWN_PERIOD
        return {
            fact: _complete_period(period, default)
            if period and period.year
            else total_period
            if fact.is_total
            else UNKNOWN_PERIOD
            for fact, period in stated.items()
        }
    return {fact: _complete_period(period, default) for fact, period in stated.items()}


def _complete_period(period: Period | None, default: Period | None) -> Period | None:
    """The title completes the period of the labels, as "2022" does for a column "Q1"."""

    if period is None or default is None:
        return period or default
    if default.year and period.year and not default.month:
        return period
    if default.year and period.year and default.year != period.year:
        default = replace(default, day=None)  # a fiscal year does not end on the same day each year
    if default.last_year or (default.month and (period.month or period.quarter)):
        default = Period(duration_months=default.duration_months)
    return merge_periods([default, period])


def _get_authority(titles: Sequence[str]) -> int:
    """A sentence that only mentions a statement is not its title."""
    text = " ".join(title for title in titles if not _SENTENCE_WORD.search(title))
    return 2 if _PRIMARY_STATEMENT.search(text) else 1 if _SECONDARY_STATEMENT.search(text) else 0


def _parse_value(fact: Fact) -> tuple[ValueType, Quantity | None]:
    text = fact.text.strip()
    quantity = Quantity(Decimal(0), end=len(text)) if text.strip("$ ") in _DASHES else parse_quantity(text)
    suffix = text[quantity.end :].strip(" *)") if quantity else ""
    if quantity is None or text[: quantity.start].strip("+~( ") or len(suffix.split()) > 2:
        periods = parse_label(text).periods
        return ("date" if len(periods) == 1 and not parse_label(text).tokens else "text"), None
    if suffix and (periods := parse_label(text).periods) and periods[0].month:
        return "date", None
    unit = fact.unit or ""
    is_percent = quantity.is_percent or (unit == "%" and not quantity.currency)
    is_unscaled = is_percent or (fact.scale > 1 and _PER_UNIT.search(" ".join(_get_texts(fact.row_labels[-1:]))))
    currency = quantity.currency or next((part for part in (suffix, unit) if _CURRENCY.fullmatch(part)), "")
    scale = quantity.scale or ("" if is_unscaled else _SCALE_NAMES.get(fact.scale, ""))
    next_word = "" if currency or is_percent else suffix or unit
    return "number", replace(quantity, scale=scale, currency=currency, is_percent=is_percent, next_word=next_word)
