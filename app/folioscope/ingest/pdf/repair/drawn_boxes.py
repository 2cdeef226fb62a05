"""Reads check boxes that are drawn as shapes, as those of Word's legacy forms and of printed web forms are."""

import numpy as np
import pypdfium2.raw as raw
from numpy.typing import NDArray

from folioscope.domain.geometry import WHOLE_PAGE, Box
from folioscope.domain.pages import Word
from folioscope.ingest.pdf.annotations import insert_values
from folioscope.ingest.pdf.page_objects import PageObjects
from folioscope.ingest.pdf.repair.glyph_images import GlyphRenderer, read_check_box
from folioscope.ingest.pdf.text_layer import PageFrame

_MIN_SIDE_PT, _MAX_SIDE_PT = 6, 20
_MAX_LABEL_DISTANCE = 2  # in box widths
_MAX_BOX_COUNT = 300
_CHECK_MARKS = frozenset("xX\u00d7✓✔✕✖✗✘")


def add_check_boxes(words: list[Word], objects: PageObjects, frame: PageFrame, renderer: GlyphRenderer) -> list[Word]:
    """`words` with `[x]` or `[ ]` for each square outline beside a label."""
    sides = objects.shape_rects[:, 2:] - objects.shape_rects[:, :2]
    is_square = (sides.min(axis=1) > np.maximum(0.9 * sides.max(axis=1), _MIN_SIDE_PT)) & (sides[:, 0] < _MAX_SIDE_PT)
    # A stroke of a check mark has square bounds too.
    squares = [
        i for i in np.flatnonzero(is_square).tolist() if raw.FPDFPath_CountSegments(objects.get_shape(i)[1]) >= 4
    ]
    if not squares or not words:
        return words
    word_boxes = np.array([word.box for word in words])
    label_boxes = word_boxes[[any(map(str.isalpha, word.text)) for word in words]]  # a number labels a chart's marker
    centers = (word_boxes[:, :2] + word_boxes[:, 2:]) / 2
    states: dict[Box, bool | None] = {}
    marks: set[Word] = set()
    for rect in sorted(objects.shape_rects[squares].tolist(), key=lambda rect: rect[0] - rect[2]):
        box = frame.convert_rect(*rect)
        if (
            len(states) >= _MAX_BOX_COUNT
            or not _has_label(box, label_boxes)
            or any(b.contains_center(box) for b in states)
        ):
            continue
        is_inside = ((word_boxes[:, :2] < box.center) & (word_boxes[:, 2:] > box.center)).all(axis=1)
        is_inside |= ((centers > box[:2]) & (centers < box[2:])).all(axis=1)
        inside = {words[index] for index in np.flatnonzero(is_inside)}
        if WHOLE_PAGE.contains_center(box) and all(word.text in _CHECK_MARKS for word in inside):
            states[box] = read_check_box(renderer.render_mask(tuple(rect), frame.quarter_turns))
            marks.update(inside if states[box] else ())
    # The outlined key of a chart's legend is aligned with filled keys of the same size.
    keys = [box for box, state in states.items() if state is None]
    values = [
        [Word("[x]" if state else "[ ]", box.clip_to(WHOLE_PAGE).round_coordinates(), 0)]
        for box, state in sorted(states.items())
        if state is not None and not any(_are_aligned(box, key) for key in keys)
    ]
    return insert_values([word for word in words if word not in marks], values) if values else words


def _has_label(box: Box, word_boxes: NDArray[np.float64]) -> bool:
    x0, y0, x1, y1 = word_boxes.T
    distances = np.maximum(x0 - box.x1, box.x0 - x1) / box.width
    is_level = (np.abs((y0 + y1) / 2 - box.center[1]) < 0.5 * box.height) & (y1 - y0 > 0.35 * box.height)
    return bool((is_level & (distances > -0.1) & (distances < _MAX_LABEL_DISTANCE)).any())


def _are_aligned(box: Box, other: Box) -> bool:
    offsets = abs(box.center[0] - other.center[0]) / box.width, abs(box.center[1] - other.center[1]) / box.height
    return abs(box.width - other.width) < 0.25 * box.width and min(offsets) < 0.2
