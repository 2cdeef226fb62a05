"""Exact search: a phrase's pattern, and its matches on a page."""

import bisect
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from folioscope.domain.corpus import Hit
from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.domain.layout import PageLayout
from folioscope.domain.pages import PageRef
from folioscope.retrieval.hits import build_region_hit
from folioscope.retrieval.phrase_tokens import (
    LINE_END_HYPHEN,
    NO_SPACE,
    build_phrase_terms,
    build_text_terms,
    is_spaced_word,
    is_unspaced_letter,
    join_tokens,
    locate_phrase_tokens,
    split_phrase_tokens,
)

MAX_PHRASE_CHARS = 1000
_MAX_PHRASE_TERMS = 32
_MAX_BOXED_MATCHES = 100
_SNIPPET_CONTEXT_CHARS = 120
_ANY_HYPHEN = f"[{LINE_END_HYPHEN}-]"

Span = tuple[int, int]


class ExactHit(NamedTuple):
    hit: Hit
    """Its region encloses the first match, and its text is a snippet around that match."""
    match_count: int
    boxes: list[Box]
    """One for each line of each match."""
    highlights: list[Span]
    """The offsets of the matches in `hit.text`."""


class ExactResult(NamedTuple):
    hits: list[ExactHit]
    total: int
    """The number of pages in the scope that contain the phrase."""
    document_count: int
    next: str | None
    documents_pending: int
    """Documents in the scope that are still being ingested, and were not searched."""
    documents_failed: int
    pages_unreadable: int


@dataclass(frozen=True)
class ExactPhrase:
    terms: list[str]
    """Index terms that select the candidate pages."""
    literal: str
    """A stored text that contains this string matches, which is much cheaper to check than `pattern`."""
    pattern: str
    """Decides whether a stored text matches. It is valid in Python and in PostgreSQL."""

    @classmethod
    def parse(cls, query: str) -> Self:
        tokens = split_phrase_tokens(query)
        if len(tokens) > 2 and tokens[0] == tokens[-1] == '"' and tokens.count('"') == 2:
            tokens = tokens[1:-1]
        tokens = list(itertools.dropwhile(NO_SPACE.__eq__, tokens))
        if (length := max(len(query), sum(map(len, tokens)))) > MAX_PHRASE_CHARS:
            message = f"The phrase has {length:,} characters, and the limit is {MAX_PHRASE_CHARS:,}."
            raise InvalidRequestError("invalid_phrase", message, "Search for a part of it.")
        if not (terms := build_phrase_terms(tokens)):
            message = "The phrase has only hyphens or invisible characters."
            raise InvalidRequestError("invalid_phrase", message, "Give a word, a number or a symbol.")
        literal = join_tokens(tokens)
        parts = [" ".join(map(_build_token_pattern, part.split())) for part in literal.split(LINE_END_HYPHEN)]
        return cls(terms[:_MAX_PHRASE_TERMS], literal, " " + f"(?: {_ANY_HYPHEN} )?".join(parts) + " ")

    def find_spans(self, layout: PageLayout) -> list[Span]:
        """Return the offsets in `layout.text` of each match."""
        words = _list_separated_words(layout)
        located = locate_phrase_tokens("".join(words))
        tokens = [token for token, _, _ in located]
        token_starts = list(itertools.accumulate((len(token) + 1 for token in tokens), initial=0))
        word_starts = list(itertools.accumulate(map(len, words), initial=0))

        def get_text_offset(offset: int) -> int:
            index = bisect.bisect_right(word_starts, offset) - 1
            return int(layout.table[index, 0]) + offset - word_starts[index]

        spans = []
        for match in re.finditer(f"{self.pattern[:-1]}(?= )", join_tokens(tokens)):
            first, end = (bisect.bisect_left(token_starts, offset) for offset in match.span())
            spans.append((get_text_offset(located[first][1]), get_text_offset(located[end - 1][2] - 1) + 1))
        return spans


def _build_token_pattern(token: str) -> str:
    if token == "-":
        return _ANY_HYPHEN
    return f"(?: {LINE_END_HYPHEN} )?".join(token) if is_spaced_word(token) else re.escape(token)


def _list_separated_words(layout: PageLayout) -> list[str]:
    """Each word with its separator. `layout.text` has neither line breaks nor spaces between full-width words."""
    rows = layout.table[:, :3].tolist()
    words = []
    for (start, end, line), (next_start, next_end, next_line) in itertools.pairwise([*rows, [0, 0, -1]]):
        is_character_run = end == next_start and end - start == next_end - next_start == 1
        words.append(layout.text[start:end] + ("\n" if line != next_line else "" if is_character_run else " "))
    return words


def build_index_entry(layout: PageLayout) -> tuple[str, str]:
    """Return the page's stored text and its space-separated terms."""
    tokens = split_phrase_tokens("".join(_list_separated_words(layout)))
    return join_tokens(tokens), " ".join(build_text_terms(tokens))


def build_exact_hit(source: PageRef, layout: PageLayout, phrase: ExactPhrase) -> ExactHit:
    spans = phrase.find_spans(layout)
    match_boxes = [_get_line_boxes(layout, span) for span in spans[:_MAX_BOXED_MATCHES]]
    snippet, highlights = _build_snippet(layout.text, spans)
    hit = build_region_hit(source, layout, enclose_boxes(match_boxes[0]), snippet, len(spans))
    return ExactHit(hit, len(spans), list(itertools.chain.from_iterable(match_boxes)), highlights)


def _get_line_boxes(layout: PageLayout, span: Span) -> list[Box]:
    words = range(layout.table[:, 1].searchsorted(span[0], "right"), layout.table[:, 0].searchsorted(span[1]))
    return [
        enclose_boxes(_clip_word_box(layout, index, span) for index in line).round_coordinates()
        for _, line in itertools.groupby(words, key=lambda index: layout.table[index, 2])
    ]


def _clip_word_box(layout: PageLayout, index: int, span: Span) -> Box:
    """In unspaced scripts a word can be a whole line, so its box is divided evenly between its characters."""
    (start, end), box = layout.table[index, :2].tolist(), Box(*layout.boxes[index].tolist())
    if not any(map(is_unspaced_letter, layout.text[start:end])):
        return box
    low, high = ((min(max(offset, start), end) - start) / (end - start) for offset in span)
    if box.height * layout.size.height > box.width * layout.size.width:  # vertical writing
        return box._replace(y0=box.y0 + low * box.height, y1=box.y0 + high * box.height)
    return box._replace(x0=box.x0 + low * box.width, x1=box.x0 + high * box.width)


def _build_snippet(text: str, spans: Sequence[Span]) -> tuple[str, list[Span]]:
    """Return the text around the first match, cut at spaces where it has any, and the matches within it."""
    match_start, match_end = spans[0]
    start, end = max(match_start - _SNIPPET_CONTEXT_CHARS, 0), match_end + _SNIPPET_CONTEXT_CHARS
    if start > 0:
        start = max(text.find(" ", start - 1, match_start) + 1, start)
    if end < len(text) and (space_offset := text.rfind(" ", match_end, end + 1)) >= 0:
        end = space_offset
    return text[start:end], [(first - start, min(last, end) - start) for first, last in spans if first < end]
