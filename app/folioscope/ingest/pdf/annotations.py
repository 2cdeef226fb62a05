"""Extracts the words of form fields, text boxes, stamps and comments, which are not part of the text layer."""

import contextlib
import ctypes
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from folioscope.domain.geometry import WHOLE_PAGE, Box, enclose_boxes
from folioscope.domain.pages import Word, group_lines, join_words
from folioscope.ingest.pdf.characters import PageCharacters, Rect, restore_soft_hyphens
from folioscope.ingest.pdf.form_fields import Field, describe_field, group_values
from folioscope.ingest.pdf.repair.right_to_left import restore_letter_order
from folioscope.ingest.pdf.text_layer import PageFrame, read_words, split_unspaced

_TEXT_SUBTYPES = (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_WATERMARK)
_NON_COVERING_SUBTYPES = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
_NON_COMMENT_SUBTYPES = (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK)
_CHECKBOX_FIELD_TYPES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_HIDDEN_FLAGS = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW


def add_annotation_words(layer: list[Word], document: Any, page: Any, page_index: int) -> list[Word]:
    """`layer` with the words that annotations render. A field's value is added to the line of its label."""
    frame = PageFrame.from_page(page)
    fields: list[Field] = []
    checkboxes: list[list[Word]] = []
    for subtype, annotation in _iter_visible_annotations(page):
        box, form = frame.convert_rect(*_get_rect(annotation)), document.formenv
        if (
            subtype == raw.FPDF_ANNOT_WIDGET
            and form
            and raw.FPDFAnnot_GetFormFieldType(form, annotation) in _CHECKBOX_FIELD_TYPES
        ):
            mark = "[ ]" if _get_string_value(annotation, b"AS") in ("", "Off") else "[x]"
            checkboxes += (
                [[Word(mark, box.clip_to(WHOLE_PAGE).round_coordinates(), 0)]]
                if WHOLE_PAGE.contains_center(box)
                else []
            )
        elif subtype in _TEXT_SUBTYPES:
            fields.append(describe_field(form if subtype == raw.FPDF_ANNOT_WIDGET else None, annotation, box))
    if not fields and not checkboxes:
        return layer
    return insert_values(layer, group_values(_read_appearance_words(document, page_index, frame), fields) + checkboxes)


def insert_values(layer: list[Word], values: Sequence[list[Word]]) -> list[Word]:
    """`layer` with each of `values` in the line of its label."""
    lines = group_lines(layer)
    for value in values:
        _insert_value(value, lines)
    return [word._replace(line=line_index) for line_index, line in enumerate(lines) for word in line]


def read_notes(page: Any) -> list[Word]:
    """The words of sticky notes, comments on highlights and shapes, and text boxes without an appearance stream."""
    frame = PageFrame.from_page(page)
    words: list[Word] = []
    for line_index, (subtype, annotation) in enumerate(_iter_visible_annotations(page)):
        has_appearance = subtype == raw.FPDF_ANNOT_FREETEXT and raw.FPDFAnnot_HasKey(annotation, b"AP")
        if (
            subtype in _NON_COMMENT_SUBTYPES
            or has_appearance
            or not (text := _get_string_value(annotation, b"Contents"))
        ):
            continue
        box = _clamp_to_page(frame.convert_rect(*_get_rect(annotation)))
        spans = (span for token in re.finditer(r"\S+", text) for span in split_unspaced(text, *token.span()))
        words += (Word(text[start:end], box, line_index) for start, end in spans)
    return words


def list_covering_rects(page: Any) -> list[Rect]:
    return [
        _get_rect(annotation)
        for subtype, annotation in _iter_visible_annotations(page)
        if subtype not in _NON_COVERING_SUBTYPES
    ]


def list_strike_out_rects(page: Any) -> list[Rect]:
    """The bounds of each line of text that a strike-out annotation marks."""
    rects: list[Rect] = []
    for subtype, annotation in _iter_visible_annotations(page):
        if subtype == raw.FPDF_ANNOT_STRIKEOUT:
            quads = [raw.FS_QUADPOINTSF() for _ in range(raw.FPDFAnnot_CountAttachmentPoints(annotation))]
            for index, quad in enumerate(quads):
                raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
                xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
                rects.append((min(xs), min(ys), max(xs), max(ys)))
            rects += [] if quads else [_get_rect(annotation)]
    return rects


def _iter_visible_annotations(page: Any) -> Iterator[tuple[int, Any]]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            if annotation and not raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN_FLAGS:
                yield raw.FPDFAnnot_GetSubtype(annotation), annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _read_appearance_words(document: Any, page_index: int, frame: PageFrame) -> list[Word]:
    """Reads a flattened copy of the page, so that each value has its displayed format and position."""
    with pdfium.PdfDocument.new() as flattened, contextlib.suppress(pdfium.PdfiumError):  # OCR then reads them
        flattened.import_pages(document, [page_index])
        with contextlib.closing(flattened[0]) as page:
            original_object_count = raw.FPDFPage_CountObjects(page)
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        with contextlib.closing(flattened[0]) as page:
            for object_index in range(original_object_count):
                raw.FPDFPageObj_SetIsActive(raw.FPDFPage_GetObject(page, object_index), False)
            return read_words(page, frame, repair=_repair_value)
    return []


def _repair_value(characters: PageCharacters) -> None:
    restore_soft_hyphens(characters)
    restore_letter_order(characters)


def _insert_value(value: list[Word], lines: list[list[Word]]) -> None:
    """Insert `value` next to the nearest word at the same height, or else after the nearest line above it."""
    box = enclose_boxes(word.box for word in value)
    x, y = box.center
    neighbors = [
        # A value follows its label, while a checkbox precedes it.
        (
            (word.box.center[0] < x) == (join_words(value) in ("[x]", "[ ]")),
            abs(word.box.center[0] - x),
            line_index,
            word_index,
        )
        for line_index, line in enumerate(lines)
        for word_index, word in enumerate(line)
        if abs(word.box.center[1] - y) < max(word.box.height, box.height) / 2
    ]
    if neighbors:
        _, _, line_index, word_index = min(neighbors)
        word_index += lines[line_index][word_index].box.center[0] < x
        lines[line_index][word_index:word_index] = value
        return
    lines_above = [
        (y - line[0].box.y1, index)
        for index, line in enumerate(lines)
        if line[0].box.y1 <= y and line[0].box.x0 < box.x1
    ]
    lines.insert(min(lines_above)[1] + 1 if lines_above else len(lines), value)


def _clamp_to_page(box: Box) -> Box:
    """A marker may extend beyond the page, or have zero size."""
    x0, y0 = min(max(box.x0, 0), 0.99), min(max(box.y0, 0), 0.99)
    return Box(x0, y0, max(box.x1, x0 + 0.01), max(box.y1, y0 + 0.01)).clip_to(WHOLE_PAGE).round_coordinates()


def _get_rect(annotation: Any) -> Rect:
    raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
    (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
    return left, bottom, right, top


def _get_string_value(annotation: Any, key: bytes) -> str:
    buffer = ctypes.create_string_buffer(raw.FPDFAnnot_GetStringValue(annotation, key, None, 0))
    raw.FPDFAnnot_GetStringValue(annotation, key, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw[:-2].decode("utf-16-le", "replace")
