"""Keeps raised digits distinct from the text before them. Otherwise 10⁵ reads as 105, and 340 with note 1 as 3401."""

import re

import numpy as np

from folioscope.ingest.pdf.characters import BOTTOM, DELETED, LEFT, RIGHT, TOP, PageCharacters

_SUPERSCRIPTS = str.maketrans("0123456789+-\u2212\u2013.", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻·")
_SIGNS = "+-\u2212\u2013"
_RAISED_NUMBER = re.compile(rf"[{re.escape(_SIGNS)}]?\d+(?:[,.\u2013-]\d+)*[+\u2212-]?")
_TRAILING_NUMBER = re.compile(
    r"(?<![^\s(\u00d7x*·=~≈<>/\u2212\u2013-])(?P<number>[^\w\s]*\d[\d.,]*)(?P<suffix>[%).,]*)$"
)
_MULTIPLICATION = re.compile(r"(?:[\u00d7·⋅*]|[\d\s]x)\s*$")
_MIN_RISE_EM, _MAX_RISE_EM = 0.15, 0.75
_MAX_HEIGHT_EM = 0.8
_MAX_GAP_EM = 0.2
_MAX_RUN_GLYPHS = 24
_CONTEXT_CHARS = 24


def mark_superscripts(characters: PageCharacters) -> None:
    """An exponent becomes Unicode superscripts. A footnote mark after a number becomes a word of its own."""
    glyphs = characters.glyphs
    before, after = characters.ink[glyphs[:-1]], characters.ink[glyphs[1:]]
    heights = after[:, TOP] - after[:, BOTTOM]
    is_candidate = (
        characters.mask_characters(f"0123456789{_SIGNS}")[glyphs[1:]]
        & (after[:, BOTTOM] > before[:, BOTTOM] + 0.2 * heights)
        & (after[:, TOP] > (before[:, BOTTOM] + 3 * before[:, TOP]) / 4)
        & (after[:, LEFT] > before[:, LEFT])
    )
    replacements: list[tuple[int, str]] = []
    end = 0
    for position in np.flatnonzero(is_candidate).tolist():
        base, *following = glyphs[position : position + _MAX_RUN_GLYPHS].tolist()
        if base >= end and (run := _find_raised_run(characters, base, following)):
            replacements += _format_run(characters, base, run)
            end = run[-1] + 1
    characters.replace(replacements)


def _find_raised_run(characters: PageCharacters, base: int, following: list[int]) -> list[int]:
    """The leading glyphs of `following` that are a superscript of `base`. Ink decides, since OpenType superscripts
    have the origin and the font size of ordinary text."""
    size, baseline = characters.get_font_size(base), characters.get_origin(base)[1]
    run: list[int] = []
    for previous, index in zip([base, *following], following, strict=False):
        _, bottom, _, top = (characters.ink[index] - baseline) / size
        gap = (characters.cells[index, LEFT] - characters.cells[previous, RIGHT]) / size
        min_rise = _MIN_RISE_EM if characters.text[index].isalnum() else 0.05
        is_raised = min_rise < bottom < _MAX_RISE_EM and top - bottom < _MAX_HEIGHT_EM
        if not (is_raised and -0.5 < gap < _MAX_GAP_EM) or characters.has_drawn_space(previous, index):
            break
        run.append(index)
    # A dash or a quotation mark of ordinary text is above the baseline too.
    while run and not characters.text[run[-1]].isalnum() and characters.ink[run[-1], BOTTOM] < baseline + 0.38 * size:
        run.pop()
    while run and characters.text[run[-1]] in "'\"\u2019”*°":
        run.pop()
    return run if any(characters.text[index].isdecimal() for index in run) else []


def _format_run(characters: PageCharacters, base: int, run: list[int]) -> list[tuple[int, str]]:
    mark = "".join(characters.parts[index] for index in run)
    context = characters.text[max(base - _CONTEXT_CHARS, 0) : base + 1].replace(DELETED, "")
    number = _TRAILING_NUMBER.search(context)
    if not _RAISED_NUMBER.fullmatch(mark):
        separator = "" if number is None else "^" if number[0] == "10" else " "  # as in 10^2n
        return characters.build_separator(base, run[0], separator) if separator else []
    if number and not number[0].endswith((".", ",")) and not _is_exponent(number, mark, characters.text, run[-1]):
        return characters.build_separator(base, run[0], " ")
    cleared = [(index, "") for index in range(base + 1, run[-1])]
    return [*cleared, *((index, characters.parts[index].translate(_SUPERSCRIPTS)) for index in run)]


def _is_exponent(number: re.Match[str], mark: str, page_text: str, mark_end: int) -> bool:
    """Whether `mark` is a power of `number`. A small base is ambiguous, so the page is searched for a footnote."""
    base = number["number"].lstrip("(~≈<>=\u00d7")
    if number["suffix"] or not base[-1].isdecimal():
        return False
    if mark[0] in _SIGNS or (base == "10" and _MULTIPLICATION.search(number.string[: number.end() - 2])):
        return True
    footnote = re.compile(rf"\n\W?{re.escape(mark)}(?![\d,]|\.\d)")
    return len(base) <= 2 and "," not in mark and footnote.search(page_text, mark_end) is None
