"""Groups the words of annotations by field, and joins the cells of comb fields."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import pypdfium2.raw as raw

from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.domain.pages import Word, group_lines

_COMB_FLAG = 1 << 24
_MAX_CELL_ASPECT_RATIO = 2.2  # in fractions of the page, whose own proportions distort it


class Field(NamedTuple):
    box: Box
    comb_value: str | None = None
    """The stored value, if the field has one cell for each character."""


def describe_field(form: Any, annotation: Any, box: Box) -> Field:
    """`form` is PDFium's form environment, or None if `annotation` is not a widget."""
    is_text = form and raw.FPDFAnnot_GetFormFieldType(form, annotation) == raw.FPDF_FORMFIELD_TEXTFIELD
    if not is_text or not raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & _COMB_FLAG:
        return Field(box)
    buffer = (raw.FPDF_WCHAR * (raw.FPDFAnnot_GetFormFieldValue(form, annotation, None, 0) // 2))()
    raw.FPDFAnnot_GetFormFieldValue(form, annotation, buffer, ctypes.sizeof(buffer))
    return Field(box, bytes(buffer)[:-2].decode("utf-16-le", "replace"))


def group_values(words: Sequence[Word], fields: Sequence[Field]) -> list[list[Word]]:
    """The lines of each field's value. PDFium puts adjacent values on one line. Words outside `fields` are omitted."""
    contents: dict[Field, list[Word]] = {}
    for word in words:
        if field := next((field for field in fields if field.box.contains_center(word.box)), None):
            contents.setdefault(field, []).append(word)
    values: list[list[Word]] = []
    previous_cell: Box | None = None
    for field, content in contents.items():
        is_cell = (
            len(content) == len(content[0].text) == 1 and field.box.width < _MAX_CELL_ASPECT_RATIO * field.box.height
        )
        if is_cell and previous_cell and _are_adjacent(previous_cell, field.box):  # a comb of separate fields
            values[-1] = [_merge_words([*values[-1], *content])]
        else:
            values += group_lines(content) if field.comb_value is None else [_join_comb(content, field.comb_value)]
        previous_cell = field.box if is_cell else None
    return values


def _join_comb(cells: list[Word], value: str) -> list[Word]:
    """The stored `value` gives the spaces, and the characters that the appearance clips, if the two agree."""
    displayed, remaining = _merge_words(cells), iter(value)
    if not all(character in remaining for character in displayed.text):
        return [displayed]
    box, text = displayed.box, value.strip()
    words, offset = [], 0
    for is_space, group in itertools.groupby(text, str.isspace):
        token = "".join(group)
        x0, x1 = (box.x0 + box.width * position / len(text) for position in (offset, offset + len(token)))
        words += [] if is_space else [Word(token, box._replace(x0=x0, x1=x1).round_coordinates(), displayed.line)]
        offset += len(token)
    return words


def _merge_words(words: Sequence[Word]) -> Word:
    return Word("".join(word.text for word in words), enclose_boxes(word.box for word in words), words[0].line)


def _are_adjacent(left: Box, right: Box) -> bool:
    return abs(left.y0 - right.y0) < 0.2 * left.height and abs(right.x0 - left.x1) < 0.35 * left.width
