"""Removes the spaces and line breaks that PDFium infers inside a word or a line."""

import itertools
import re

import numpy as np
from numpy.typing import NDArray

from folioscope.domain.scripts import is_unspaced
from folioscope.ingest.pdf.characters import BOTTOM, LEFT, RIGHT, TOP, PageCharacters
from folioscope.text.tokens import fold_text

MIN_SPACE_EM = 0.14
_MAX_SPACE_EM = 0.7
_MIN_TRACKING = 0.06  # of the cell height
_MAX_TRACKING_EM = 1.5
_SPACED_RUN = re.compile(b"s{2,}(?:ts+)*")  # of gaps; a ligature or a kerned pair is tight among spaced ones
_ORDINAL_SUFFIX = re.compile(r"(?:st|nd|rd|th)\b")
_MONTH_INITIALS = "jfmamjjasond"
_VOWEL = re.compile("[aeiouy]")
_OPERATOR = re.compile("[=+<>|\u2200-\u22ff\ud800-\udfff\U0001d400-\U0001d7ff]")


def choose_separator(characters: PageCharacters, before: int, after: int) -> str | None:
    """A space or nothing, according to the gap between two glyphs. None if they are not adjacent on one line."""
    first, second = characters.cells[before].tolist(), characters.cells[after].tolist()
    size = max(characters.get_font_size(before), characters.get_font_size(after))
    gap = (second[LEFT] - first[RIGHT]) / size
    overlap = min(first[TOP], second[TOP]) - max(first[BOTTOM], second[BOTTOM])
    rise = abs(characters.get_origin(after)[1] - characters.get_origin(before)[1])
    if not (-0.3 < gap < _MAX_SPACE_EM and overlap > 0 and rise < 0.6 * size and second[LEFT] > first[LEFT]):
        return None
    return " " if gap > MIN_SPACE_EM or characters.has_drawn_space(before, after) else ""


def join_broken_lines(characters: PageCharacters) -> None:
    """PDFium starts a new line where the baseline shifts, as it does before and after a superscript."""
    glyphs, text = characters.glyphs, characters.text
    line_indexes = np.cumsum(characters.mask_characters("\n"))[glyphs]
    before, after = characters.cells[glyphs[:-1]], characters.cells[glyphs[1:]]
    is_candidate = (
        (np.diff(line_indexes) > 0) & (after[:, LEFT] > before[:, LEFT]) & (after[:, TOP] > before[:, BOTTOM])
    )
    replacements: list[tuple[int, str]] = []
    for position in np.flatnonzero(is_candidate).tolist():
        first, second = glyphs[position : position + 2].tolist()
        if (separator := choose_separator(characters, first, second)) is None:
            continue
        rise = characters.get_origin(second)[1] - characters.get_origin(first)[1]
        growth = characters.get_font_size(second) - characters.get_font_size(first)
        starts_mark = rise > 0 > growth and not _ORDINAL_SUFFIX.match(text, second)
        ends_mark = rise < 0 < growth and text[second].isalnum()
        if starts_mark or ends_mark or (text[first] + text[second]).isdecimal():
            separator = " "
        replacements += characters.build_separator(first, second, separator)
    characters.replace(replacements)


def remove_letter_spacing(characters: PageCharacters) -> None:
    glyphs = characters.glyphs
    cells = characters.cells[glyphs]
    gaps, heights = cells[1:, LEFT] - cells[:-1, RIGHT], cells[1:, TOP] - cells[1:, BOTTOM]
    is_same_line = np.diff(np.cumsum(characters.mask_characters("\n"))[glyphs]) == 0
    is_adjacent = is_same_line & (gaps < 4 * heights) & (np.abs(np.diff(cells[:, BOTTOM])) < 0.4 * heights)
    gap_classes = np.where(is_adjacent, np.where(gaps > _MIN_TRACKING * heights, b"s", b"t"), b"n").tobytes()
    replacements: list[tuple[int, str]] = []
    for match in _SPACED_RUN.finditer(gap_classes):
        run = glyphs[match.start() : match.end() + 1].tolist()
        if run[-1] - run[0] < len(run):
            continue
        # The first and last glyph may belong to the ordinary words around the run.
        start = int(match.start() > 0 and gap_classes[match.start() - 1] == ord("t"))
        end = len(run) - int(gap_classes[match.end() : match.end() + 1] == b"t")
        if end - start >= 3:
            replacements += _join_run(characters, run, slice(start, end), gaps[slice(*match.span())])
    characters.replace(replacements)


def _join_run(
    characters: PageCharacters, run: list[int], core: slice, gaps_pt: NDArray[np.float64]
) -> list[tuple[int, str]]:
    """The replacements that remove the spaces within the words of `run`, if it is letter-spaced text."""
    size = characters.get_font_size(run[core][0])
    gaps, pairs = gaps_pt / size, list(itertools.pairwise(run))
    inner = slice(core.start, core.stop - 1)
    tracking = float(np.sort(gaps[inner])[(len(gaps[inner]) - 1) // 2])
    is_letter_gap = gaps < tracking + MIN_SPACE_EM
    is_drawn = np.array([characters.has_drawn_space(*pair) for pair in pairs])
    text = "".join(characters.parts[index] for index in run[core])
    if tracking > _MAX_TRACKING_EM or _OPERATOR.search(text) or any(map(is_unspaced, text)):
        return []
    if is_drawn[inner][is_letter_gap[inner]].all():  # typed with spaces, as in W I T N E S S E T H
        is_spaced = len(text) >= 5 and text.isalpha() and text.isupper() and _is_word_like(text) and tracking < 0.65
        is_letter_gap[: inner.start] = is_letter_gap[inner.stop :] = False
    else:
        # PDFium infers no space for the narrower gaps of a slightly spaced word, which confirms the tracking.
        is_unbroken = np.diff(run) == 1
        is_confirmed = tracking < 0.3 and int(np.count_nonzero(is_unbroken & (gaps > 0.6 * tracking))) >= 2
        is_spaced = is_confirmed or _is_tracked(
            characters.cells[run[core]] / size, text, tracking, is_letter_gap[inner]
        )
        is_letter_gap &= ~is_drawn & (is_confirmed | (gaps > tracking - MIN_SPACE_EM) | (gaps < MIN_SPACE_EM))
        is_letter_gap[: inner.start] &= is_confirmed
        is_letter_gap[inner.stop :] &= is_confirmed
    letter_pairs = itertools.compress(pairs, is_letter_gap) if is_spaced else ()
    return [replacement for pair in letter_pairs for replacement in characters.build_separator(*pair, "")]


def _is_tracked(cells: NDArray[np.float64], text: str, tracking: float, is_letter_gap: NDArray[np.bool_]) -> bool:
    """Distinguish tracking, which has equal gaps, from table cells and axis labels, which have equal pitches."""
    gaps = (cells[1:, LEFT] - cells[:-1, RIGHT])[is_letter_gap]
    gaps = gaps[(cells[1:] != cells[:-1]).any(axis=1)[is_letter_gap]]  # without those inside ligatures
    if len(gaps) < 2 or np.mean(np.abs(gaps - tracking) < 0.06) < 0.6 or np.mean(gaps < 0.3 * tracking) > 0.1:
        return False
    if not any(map(str.isalpha, text)):
        return tracking < 0.6 and sum(map(str.isdecimal, text)) >= 4 and not is_sequence(text)
    anchors = np.column_stack([cells[:, LEFT], (cells[:, LEFT] + cells[:, RIGHT]) / 2, cells[:, RIGHT]])
    pitch_deviation = np.diff(anchors, axis=0)[is_letter_gap].std(axis=0).min()
    return _is_word_like(text) and (tracking < 0.6 or gaps.std() < 0.7 * pitch_deviation)


def is_sequence(text: str) -> bool:
    """Whether `text` counts up or down, like the labels of an axis, a scale or a list."""
    return len({ord(after) - ord(before) for before, after in itertools.pairwise(text)} - {0}) == 1 and all(
        before != after for before, after in itertools.pairwise(text)
    )


def _is_word_like(text: str) -> bool:
    """False for grades, answer keys, initials of weekdays or months, and lists of variables."""
    letters = "".join(filter(str.isalpha, fold_text(text)))
    if len(set(letters)) < 3 or is_sequence(letters) or letters in 2 * _MONTH_INITIALS:
        return False
    return not letters.isascii() or (max(letters) > "h" and 0.14 < len(_VOWEL.findall(letters)) / len(letters) < 0.7)
