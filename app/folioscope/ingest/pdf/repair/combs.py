"""Joins the characters of a printed comb: a row of boxes with one character in each."""

import itertools
import re

import numpy as np

from folioscope.ingest.pdf.characters import BOTTOM, LEFT, RIGHT, TOP, PageCharacters
from folioscope.ingest.pdf.repair.glyph_images import GlyphRenderer, find_ink
from folioscope.ingest.pdf.repair.spacing import is_sequence

_SINGLE_CHARACTERS = re.compile(r"(?<!\S)\S(?: +\S(?!\S)){2,}")
_MAX_PITCH_EM = 2.8
_MIN_CELL_COUNT = 3
_REACH_EM = 2.5  # above and below the middle of the text; a divider that is longer belongs to a table
_EM_PX = 24
_MAX_RENDERED_RUNS = 60


def join_comb_cells(characters: PageCharacters, renderer: GlyphRenderer) -> None:
    runs = (
        run
        for match in _SINGLE_CHARACTERS.finditer(characters.text)
        for run in _split_by_pitch(
            characters, [match.start() + offset for offset in range(len(match[0])) if match[0][offset] != " "]
        )
        if len(run) >= _MIN_CELL_COUNT
    )
    replacements: list[tuple[int, str]] = []
    for run in itertools.islice(runs, _MAX_RENDERED_RUNS):
        text = "".join(characters.parts[index] for index in run)
        pitches = np.diff(characters.cells[run, LEFT] + characters.cells[run, RIGHT]) / 2
        is_value = text.strip("xX0Oo") != "" or len(text) > 4  # not a row of ticks
        if (
            is_value
            and any(map(str.isalnum, text))
            and not _is_scale(text)
            and _has_dividers(characters, run, renderer)
        ):
            pairs = itertools.compress(itertools.pairwise(run), pitches < 1.4 * np.median(pitches))
            replacements += (replacement for pair in pairs for replacement in characters.build_separator(*pair, ""))
    characters.replace(replacements)


def _is_scale(text: str) -> bool:
    """A rating scale or a list of options is also printed in a row of boxes. A long sequence is probably a value."""
    return is_sequence(text) and (len(text) <= 7 or text[0] == "0")


def _split_by_pitch(characters: PageCharacters, glyphs: list[int]) -> list[list[int]]:
    """Split `glyphs` where more than one cell is empty. Return nothing if they are too close or too far for a comb."""
    size = characters.get_font_size(glyphs[0])
    pitches = np.diff(characters.cells[glyphs, LEFT] + characters.cells[glyphs, RIGHT]) / 2
    if not 0.9 * size < (pitch := np.median(pitches)) < _MAX_PITCH_EM * size:
        return []
    return [run.tolist() for run in np.split(glyphs, np.flatnonzero((pitches > 2.4 * pitch) | (pitches <= 0)) + 1)]


def _has_dividers(characters: PageCharacters, run: list[int], renderer: GlyphRenderer) -> bool:
    """Whether the page shows a short vertical line between all neighbors, with no other row of text beside it."""
    size, ink = characters.get_font_size(run[0]), characters.ink[run]
    baseline = characters.get_origin(run[0])[1]
    left, right, top = ink[0, LEFT], ink[-1, RIGHT], baseline + (0.35 + _REACH_EM) * size
    rect = (left, top - 2 * _REACH_EM * size, right, top)
    if not left < right:
        return False
    mask = find_ink(renderer.render_image(rect, int(characters.turns[run[0]]), _EM_PX / size), min_contrast=0)
    x_scale, y_scale = mask.shape[1] / (right - left), mask.shape[0] / (rect[TOP] - rect[BOTTOM])
    row = round((top - baseline) * y_scale) - 1
    for start, end in np.rint((np.column_stack([ink[:-1, RIGHT], ink[1:, LEFT]]) - left) * x_scale).astype(int):
        columns = mask[:, start + 2 : max(end - 2, 0)]
        is_divider = columns[row]
        if not is_divider.any() or is_divider.mean() > 0.6:
            return False
    blank_rows = np.flatnonzero(~columns[:, is_divider].any(axis=1))
    above, below = blank_rows[blank_rows < row], blank_rows[blank_rows > row]
    if not len(above) or not len(below):
        return False
    others = characters.ink[np.setdiff1d(characters.glyphs, run)]
    x, y = (others[:, :2] + others[:, 2:]).T / 2
    is_inside = (x > left) & (x < right) & (y < top - above[-1] / y_scale) & (y > top - below[0] / y_scale)
    return not is_inside.any()
