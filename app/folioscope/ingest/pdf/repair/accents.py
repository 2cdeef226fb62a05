"""Attaches accents that are drawn as glyphs of their own, as in TeX's default font encoding."""

import re

import numpy as np

from folioscope.ingest.pdf.characters import BOTTOM, LEFT, RIGHT, TOP, PageCharacters
from folioscope.ingest.pdf.repair.spacing import choose_separator

_COMBINING_MARKS = dict(
    zip(
        "`\u00b4^\u02c6~\u02dc¯ˉ˘˙¨˚˝ˇ\u00b8\u02db",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_COMBINING_MARKS |= {mark: mark for mark in _COMBINING_MARKS.values()}
_MARKS_BELOW = "\u0327\u0328"
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING_MARKS))}]")
_DOTLESS_LETTERS = {"\u0131": "i", "ȷ": "j"}
_SEARCH_WINDOW = 200  # PDFium may move an accent to the end of its line


def attach_accents(characters: PageCharacters) -> None:
    accents = [match.start() for match in _ACCENT.finditer(characters.text)]
    letters = {accent: letter for accent in accents if (letter := _find_letter(characters, accent)) is not None}
    if not letters:
        return
    for accent, letter in letters.items():
        base = _DOTLESS_LETTERS.get(characters.parts[letter], characters.parts[letter])
        characters.replace([(letter, base + _COMBINING_MARKS[characters.parts[accent]]), (accent, "")])
    # PDFium inferred spaces and line breaks from the jumps to and from each accent.
    glyphs = characters.glyphs
    positions = {position for position in np.searchsorted(glyphs, list(letters)).tolist() if 0 < position < len(glyphs)}
    pairs = [glyphs[position - 1 : position + 1].tolist() for position in positions]
    characters.replace(
        replacement
        for before, after in pairs
        if (separator := choose_separator(characters, before, after)) is not None
        for replacement in characters.build_separator(before, after, separator)
    )


def _find_letter(characters: PageCharacters, accent: int) -> int | None:
    """The letter that `accent` is drawn on, if any."""
    left, bottom, right, top = characters.ink[accent].tolist()
    start, x = max(accent - _SEARCH_WINDOW, 0), (left + right) / 2
    ink = characters.ink[start : accent + _SEARCH_WINDOW]
    height = ink[:, TOP] - ink[:, BOTTOM]
    if _COMBINING_MARKS[characters.parts[accent]] in _MARKS_BELOW:
        is_adjacent = (np.abs(ink[:, BOTTOM] - top) < 0.4 * height) & (bottom < ink[:, BOTTOM])
    else:
        is_adjacent = (np.abs(bottom - ink[:, TOP]) < 0.4 * height) & (top > ink[:, TOP])
    offsets = np.abs((ink[:, LEFT] + ink[:, RIGHT]) / 2 - x)
    is_candidate = is_adjacent & (offsets < np.maximum((ink[:, RIGHT] - ink[:, LEFT]) / 2, 0.3 * height))
    candidates = [
        index
        for index in (start + np.flatnonzero(is_candidate)).tolist()
        if characters.text[index].isalpha() and characters.text[index] not in _COMBINING_MARKS
    ]
    return min(candidates, key=lambda index: offsets[index - start], default=None)
