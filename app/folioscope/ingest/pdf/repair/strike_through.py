"""Removes text that is struck through. Like a tracked deletion, it is no longer what the document says."""

import ctypes
from collections.abc import Iterator, Sequence

import numpy as np
import pypdfium2.raw as raw
from numpy.typing import NDArray

from folioscope.ingest.pdf.characters import (
    BOTTOM,
    LEFT,
    RIGHT,
    TOP,
    PageCharacters,
    Rect,
    enclose_rects,
    get_address,
    rotate_rect,
)
from folioscope.ingest.pdf.page_objects import PageObjects, get_color

_MAX_LINE_PT = 6
_MAX_THICKNESS_EM = 0.4  # of its bounds, which a slope or a double line enlarges
_MIN_RISE_EM, _MAX_RISE_EM = 0.14, 0.5  # above the baseline; an underline is below it
_MAX_OVERHANG_EM = 0.8  # a table rule or a grid line extends further beyond the text that it crosses
_MAX_GAP_EM = 2
_MIN_WHITE_LEVEL = 240


def remove_struck_text(characters: PageCharacters, objects: PageObjects, strike_outs: Sequence[Rect]) -> list[Rect]:
    """Return the page-space rectangles of the removed text. `strike_outs` are those of strike-out annotations."""
    runs: list[NDArray[np.intp]] = []
    for turns in np.unique(characters.turns[characters.glyphs]).tolist():
        glyphs = characters.glyphs[characters.turns[characters.glyphs] == turns]
        ink = characters.ink[glyphs]
        glyphs = glyphs[np.argsort(ink[:, BOTTOM] + ink[:, TOP])]  # by height, for binary search
        x, y = ((characters.ink[glyphs, :2] + characters.ink[glyphs, 2:]) / 2).T
        for shape_index, line in _iter_horizontal_lines(objects, turns):
            level = (line[BOTTOM] + line[TOP]) / 2
            band = slice(*np.searchsorted(y, (level - 4 * _MAX_LINE_PT, level + 4 * _MAX_LINE_PT)))
            nearby = glyphs[band][(x[band] > line[LEFT]) & (x[band] < line[RIGHT])]
            run = _find_struck_run(characters, nearby, line)
            if len(run) and _is_decoration(objects, shape_index, characters, run):
                runs.append(run)
        for left, bottom, right, top in (rotate_rect(rect, turns) for rect in strike_outs):
            runs.append(glyphs[(x > left) & (x < right) & (y > bottom) & (y < top)])
    characters.replace((index, " ") for run in runs for index in run.tolist())
    return [enclose_rects(characters.page_rects[run]) for run in runs if len(run)]


def _iter_horizontal_lines(objects: PageObjects, turns: int) -> Iterator[tuple[int, Rect]]:
    rects = np.column_stack(rotate_rect(tuple(objects.shape_rects.T), turns))
    widths, heights = (rects[:, 2:] - rects[:, :2]).T
    for index in np.flatnonzero((heights < _MAX_LINE_PT) & (widths > np.maximum(1.5 * heights, 2))).tolist():
        yield index, tuple(rects[index].tolist())


def _find_struck_run(characters: PageCharacters, nearby: NDArray[np.intp], line: Rect) -> NDArray[np.intp]:
    """The glyphs of `nearby` that `line` strikes: it passes through their middle, and starts and ends with them."""
    level, nothing = (line[BOTTOM] + line[TOP]) / 2, nearby[:0]
    ink = characters.ink[nearby]
    margins = 0.2 * (ink[:, TOP] - ink[:, BOTTOM])
    crossed = nearby[(ink[:, BOTTOM] + margins < level) & (level < ink[:, TOP] - margins)]
    if not (letters := [index for index in crossed.tolist() if characters.text[index].isalnum()]):
        return nothing
    reference = letters[len(letters) // 2]
    size, baseline = characters.get_font_size(reference), characters.get_origin(reference)[1]
    if (
        not _MIN_RISE_EM < (level - baseline) / size < _MAX_RISE_EM
        or line[TOP] - line[BOTTOM] > _MAX_THICKNESS_EM * size
    ):
        return nothing
    # Periods, quotation marks and superscripts belong to the run, though the line misses them.
    rises = ((ink[:, BOTTOM] + ink[:, TOP]) / 2 - baseline) / size
    run = nearby[(rises > -0.2) & (rises < 0.75)]
    if not len(run):
        return nothing
    cells = characters.cells[run[np.argsort(characters.cells[run, LEFT])]]
    overhang = max(cells[0, LEFT] - line[LEFT], line[RIGHT] - cells[:, RIGHT].max())
    widest_gap = (cells[1:, LEFT] - cells[:-1, RIGHT]).max(initial=0)
    is_covered = line[RIGHT] - line[LEFT] > 0.7 * (cells[:, RIGHT].max() - cells[0, LEFT])
    return run if overhang < _MAX_OVERHANG_EM * size and widest_gap < _MAX_GAP_EM * size and is_covered else nothing


def _is_decoration(objects: PageObjects, shape_index: int, characters: PageCharacters, run: NDArray[np.intp]) -> bool:
    """Whether a path has the color of the text or is drawn over several glyphs, unlike the lines of a map."""
    text_object = raw.FPDFText_GetTextObject(characters.handle, run[0])
    z_index, shape = objects.get_shape(shape_index)
    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    if not raw.FPDFPath_GetDrawMode(shape, fill_mode, is_stroked) or not (fill_mode.value or is_stroked.value):
        return False
    getter = raw.FPDFPageObj_GetStrokeColor if is_stroked.value else raw.FPDFPageObj_GetFillColor
    getter(shape, ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(), alpha := ctypes.c_uint())
    color = get_color(getter, shape)
    is_on_top = (
        z_index > objects.text_z_indexes.get(get_address(text_object), z_index) and min(color) < _MIN_WHITE_LEVEL
    )
    return alpha.value > 127 and (
        (is_on_top and len(run) > 1) or color == get_color(raw.FPDFPageObj_GetFillColor, text_object)
    )
