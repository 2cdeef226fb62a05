"""Locates a claim's words on the page. Model-drawn boxes are inaccurate, so citation boxes come from these words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.domain.pages import Word, join_words
from folioscope.text.numbers import Quantity, find_quantities
from folioscope.text.tokens import STOPWORDS, extract_terms, fold_text, split_tokens

_SENTENCE_END = re.compile(r"(?:[^\W\d]{3}|\d|[)%\"\u201d])[.!?]$|[\u3002\uff01\uff1f]$")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f](?=\d{3}\b)")
_IDENTIFIER = re.compile(r"\d+-\d+-\d")
_NEGATIONS = {"no", "not", "never", "without"}
_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b")
_ARTICLES = {"the", "an"}
_MAX_CONTEXT_WORDS = 30
_MIN_FUZZY_OVERLAP = 0.7


@dataclass(frozen=True)
class ValueMatch:
    """An occurrence of a value in the words of a rendered region."""

    value: tuple[Word, ...]
    sentence: tuple[Word, ...]
    """The sentence, table row or label around it."""
    exact: bool

    @property
    def box(self) -> Box:
        return enclose_boxes(word.box for word in self.sentence)

    @property
    def quote(self) -> str:
        return join_words(self.sentence)


def locate_value(value: str, words: Sequence[Word], context: str, quote: str = "") -> ValueMatch | None:
    """Return the occurrence of `value` whose sentence shares most terms with `quote`, and then with `context`."""
    quote_terms, context_terms = set(extract_terms(quote)), set(extract_terms(context))

    def rank_match(match: ValueMatch) -> tuple[float, int]:
        terms = set(extract_terms(match.quote))
        return len(quote_terms & terms) / max(len(quote_terms | terms), 1), len(context_terms & terms)

    return max(find_occurrences(value, words), key=rank_match, default=None)


def find_occurrences(value: str, words: Sequence[Word]) -> list[ValueMatch]:
    """Return the exact occurrences of `value`, or else the nearest fuzzy ones."""
    indexed_tokens = [(token, index) for index, word in enumerate(words) for token in split_tokens(word.text)]
    haystack, needle = [token for token, _ in indexed_tokens], _split_value_tokens(value)
    grouped = [
        part for token in needle for part in (f"{int(token):,}".split(",") if _is_groupable_integer(token) else [token])
    ]
    exact_spans = _find_exact_spans(needle, haystack) or _find_exact_spans(
        grouped, haystack
    )  # the page may print 2846 as "2 846"
    spans = [
        (indexed_tokens[start][1], indexed_tokens[end][1])
        for start, end in exact_spans or _find_fuzzy_spans(needle, haystack)
    ]
    matches = [
        ValueMatch(tuple(words[first : last + 1]), _expand_to_sentence(words, first, last), bool(exact_spans))
        for first, last in spans
    ]
    return [match for match in matches if not _is_identifier_part(needle, match)]


def _is_identifier_part(needle: Sequence[str], match: ValueMatch) -> bool:
    """Whether the match is only one group of a code such as 5-013-731."""
    return (
        len(needle) == 1
        and _IDENTIFIER.search(match.value[0].text) is not None
        and needle[0].isdigit()
        and len(needle[0]) != 4
    )


def locate_list_items(value: str, words: Sequence[Word], context: str) -> list[ValueMatch]:
    """Locate each item of the list `value`. Return no matches unless more than half are found."""
    items = [item for item in re.split(r",\s|;|\band\b", value) if _extract_content_tokens(item)]
    matches = [match for item in items if (match := locate_value(item, words, context))]
    return list({match.box: match for match in matches}.values()) if 2 * len(matches) > len(items) > 1 else []


def is_stated(value: str, text: str) -> bool:
    """Whether `text` contains the tokens of `value` consecutively."""
    return bool(
        _find_exact_spans(_split_value_tokens(value), split_tokens(text))
        or _find_exact_spans(_split_value_tokens(value), _split_value_tokens(text))
    )


def find_number_tokens(text: str) -> set[str]:
    return {token for token in _extract_content_tokens(text) if token[0].isdigit()}


def is_same_value(one: str, other: str) -> bool:
    """Whether two short answers are equivalent, such as "4,817" and "4817 pallets"."""
    first, second = ({token for token in _split_value_tokens(text) if token not in _ARTICLES} for text in (one, other))
    if bool(first & _NEGATIONS) != bool(second & _NEGATIONS):
        return False
    if find_number_tokens(one) or find_number_tokens(other):
        first_quantities, second_quantities = (
            sorted(find_quantities(text), key=lambda quantity: quantity.number) for text in (one, other)
        )
        months = [set(_MONTH.findall(fold_text(text))) for text in (one, other)]
        return (
            len(first_quantities) == len(second_quantities)
            and all(map(_is_same_quantity, first_quantities, second_quantities))
            and (months[0] == months[1] or not all(months))
        )
    # An answer may add words, such as a title to a name, unless the other is one word ("North", "North East").
    shorter, longer = sorted((first, second), key=len)
    return bool(shorter) and len(shorter & longer) >= 0.8 * len(shorter if len(shorter) > 1 else longer)


def _is_same_quantity(one: Quantity, other: Quantity) -> bool:
    """A table states its scale once, in the header, so one quantity may lack it."""
    return one.value == other.value or (one.number == other.number and not (one.scale and other.scale))


def _split_value_tokens(value: str) -> list[str]:
    return split_tokens(_SPACED_THOUSANDS.sub("", value))


def _extract_content_tokens(value: str) -> set[str]:
    return set(_split_value_tokens(value)) - STOPWORDS


def _is_groupable_integer(token: str) -> bool:
    return re.fullmatch(r"[1-9][0-9]{3,14}", token) is not None


def _find_exact_spans(needle: Sequence[str], haystack: Sequence[str]) -> list[tuple[int, int]]:
    starts = (start for start, token in enumerate(haystack) if needle and token == needle[0])
    return [(start, start + len(needle) - 1) for start in starts if haystack[start : start + len(needle)] == needle]


def _find_fuzzy_spans(needle: Sequence[str], haystack: Sequence[str]) -> list[tuple[int, int]]:
    """Return the windows of `haystack` that contain most content tokens of `needle` and all of its numbers."""
    content = set(needle) - STOPWORDS
    numbers = {token for token in content if token[0].isdigit()}
    positions = [position for position, token in enumerate(haystack) if token in content]
    windows = [
        [p for p in positions[first : first + 2 * len(needle)] if p < start + 2 * len(needle)]
        for first, start in enumerate(positions)
    ]
    scored = [({haystack[position] for position in window}, window) for window in windows]
    max_overlap = max((len(matched) for matched, _ in scored if numbers <= matched), default=0)
    if not max_overlap or max_overlap < _MIN_FUZZY_OVERLAP * len(content):
        return []
    return [(window[0], window[-1]) for matched, window in scored if len(matched) == max_overlap and numbers <= matched]


def _expand_to_sentence(words: Sequence[Word], first: int, last: int) -> tuple[Word, ...]:
    start, end = first, last
    while start > max(0, first - _MAX_CONTEXT_WORDS) and _is_same_sentence(words[start - 1], words[start]):
        start -= 1
    while end < min(len(words) - 1, last + _MAX_CONTEXT_WORDS) and _is_same_sentence(words[end], words[end + 1]):
        end += 1
    return tuple(words[start : end + 1])


def _is_same_sentence(before: Word, after: Word) -> bool:
    if _SENTENCE_END.search(before.text) and not after.text[0].islower():
        return False
    if before.line == after.line:
        return True
    line_offset = (after.box.y0 - before.box.y0) / before.box.height
    if abs(line_offset) < 0.5:  # OCR reports each cell of a table row as a separate line
        return after.box.x0 > before.box.x0
    is_unfinished = (
        before.text in STOPWORDS or before.text.endswith(",") or (before.text.islower() and after.text[0].isdigit())
    )
    return 0 < line_offset < 1.9 and (after.text[0].islower() or is_unfinished)
