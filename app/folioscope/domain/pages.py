"""Page references, words, warnings and encoded images."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from folioscope.domain.geometry import Box, Size
from folioscope.domain.scripts import is_unspaced
from folioscope.domain.values import FrozenModel


class Word(NamedTuple):
    text: str
    box: Box
    line: int
    """The line number, which increases in reading order."""


class PageRef(FrozenModel):
    """One page of one version of a document."""

    document_id: str
    document_name: str
    version_id: str
    page: int


class DocumentWarning(FrozenModel):
    """Content of a file that could not be read."""

    code: str
    """Stable; programs may rely on it."""
    message: str
    pages: tuple[int, ...] = ()
    """Empty if the warning concerns the whole file."""

    def format_text(self) -> str:
        """The message, prefixed with its page ranges, such as `Pages 2-4, 7: `."""
        if not self.pages:
            return self.message
        groups = itertools.groupby(enumerate(self.pages), key=lambda item: item[1] - item[0])
        runs = [[page for _, page in group] for _, group in groups]
        ranges = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
        return f"Page{'s' if self.pages[1:] else ''} {ranges}: {self.message}"


class PageContent(FrozenModel):
    size: Size
    """Pixels of the stored page image."""
    words: tuple[Word, ...]
    label: str | None = None
    """The page number as the document prints it, where the file says so."""
    quarter_turns: int = 0
    """Clockwise 90-degree rotations that made the scan upright. The image and all boxes are in the rotated frame."""
    skew: float = 0.0
    """The clockwise slope of a scan's rows in radians. The image and the boxes are not corrected for it."""
    warnings: tuple[DocumentWarning, ...] = ()
    """From reading the page. They are stored with the version, so a stored page has none."""


@dataclass(frozen=True)
class EncodedImage:
    """An encoded JPEG image."""

    data: bytes
    size: Size

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


def merge_warnings(warnings: Iterable[DocumentWarning]) -> list[DocumentWarning]:
    """Unite the pages of warnings with equal code and message. Sorted by first page, whole-file warnings first."""
    pages_by_key: dict[tuple[str, str], set[int]] = {}
    for warning in warnings:
        pages_by_key.setdefault((warning.code, warning.message), set()).update(warning.pages)
    merged = [
        DocumentWarning(code=code, message=message, pages=tuple(sorted(pages)))
        for (code, message), pages in pages_by_key.items()
    ]
    return sorted(merged, key=lambda warning: warning.pages[:1])


def group_lines(words: Iterable[Word]) -> list[list[Word]]:
    return [list(line) for _, line in itertools.groupby(words, key=lambda word: word.line)]


def join_words_with_spans(words: Sequence[Word], line_break: str = " ") -> tuple[str, list[tuple[int, int]]]:
    """Return the joined text and the start and end offset of each word."""
    parts: list[str] = []
    spans: list[tuple[int, int]] = []
    length = 0
    for index, word in enumerate(words):
        separator = _get_separator(words[index - 1], word, line_break) if index else ""
        spans.append((length + len(separator), length + len(separator) + len(word.text)))
        parts += separator, word.text
        length = spans[-1][1]
    return "".join(parts), spans


def join_words(words: Sequence[Word], line_break: str = " ") -> str:
    return join_words_with_spans(words, line_break)[0]


def _get_separator(before: Word, after: Word, line_break: str) -> str:
    if before.line != after.line:
        is_hyphenated = before.text.endswith("-") and before.text[-2:-1].isalpha() and after.text[0].islower()
        return "" if is_hyphenated else line_break
    return "" if is_unspaced(before.text[-1]) or is_unspaced(after.text[0]) else " "
