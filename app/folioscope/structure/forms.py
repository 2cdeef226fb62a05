"""Finds form fields: a label with its value beside it, below it or in the same box."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from folioscope.domain.elements import Fact
from folioscope.structure import lexicon
from folioscope.structure.phrases import (
    Row,
    TextRun,
    compute_overlap,
    create_phrase,
    get_median_size,
    measure_misalignment,
    merge_phrases,
)
from folioscope.structure.raster import PageRaster
from folioscope.structure.tables.grid import Grid, is_numeric_column
from folioscope.structure.tables.ruled import Lattice
from folioscope.structure.titles import Titles
from folioscope.structure.units import find_value_unit, parse_measure

_MAX_LABEL_WORD_COUNT = 7
_MAX_VALUE_WORD_COUNT = 12
_DATE_LABEL = re.compile(r"\b(?:date|due|issued)\b", re.IGNORECASE)
_ITEM_NUMBER = re.compile(r"^\d{1,2}[a-z]?[.)]? (?=[A-Z])")


class FormField(NamedTuple):
    label: TextRun
    value: TextRun


def build_field_fact(field: FormField, titles: Titles, page: int, index: int) -> Fact:
    label = field.label.to_label(page)
    measure = parse_measure(label.text)
    return Fact(
        kind="field",
        text=field.value.get_clean_text(),
        box=field.value.get_page_box(),
        page=page,
        row_labels=(label,),
        title=titles.title,
        unit=(find_value_unit(field.value.text) or measure.unit) if field.value.is_number else None,
        scale=(measure.scale or 1) if field.value.is_number else 1,
        row_index=index,
        is_total=lexicon.is_total(label.text),
    )


def find_colon_fields(row: Row) -> list[FormField]:
    """Return the fields of `row` whose label ends with a colon and has exactly one value."""
    parts = [part for phrase in row for part in _split_after_colon(phrase)]
    fields = []
    for index, (label, value) in enumerate(itertools.pairwise(parts)):
        if not label.text.endswith(":") or value.text.endswith(":") or not _is_label(label, allow_digits=True):
            continue
        following = parts[index + 2] if index + 2 < len(parts) else None
        if following and following.is_value and value.is_value:
            continue  # a table row
        max_word_count = 6 if value.text.endswith(".") else _MAX_VALUE_WORD_COUNT
        is_short_value = len(value.tokens) <= 4 and lexicon.has_digit(value.text) and not value.text.endswith(".")
        is_sentence = (
            (value.text[0].islower() and len(value.tokens) > 1 and not is_short_value and value not in row)
            or ("," in label.text and len(label.tokens) > 3)
            or value.text[-1] in ",-"
            or label.text.startswith(("Note:", "Notes:"))
        )
        if len(value.tokens) <= max_word_count and not is_sentence and not lexicon.CAPTION.match(label.text):
            fields.append(FormField(label, value))
    return fields


def find_stacked_fields(rows: Sequence[Row], raster: PageRaster) -> list[FormField]:
    """Return the fields whose value is directly below the label, in rows that do not form a table."""
    pairs = {index: _pair_rows(upper, lower) for index, (upper, lower) in enumerate(itertools.pairwise(rows))}
    fields: list[FormField] = []
    next_free = 0
    for index, paired in pairs.items():
        if index < next_free or not paired:
            continue
        labels, values = rows[index], rows[index + 1]
        following = rows[index + 2] if index + 2 < len(rows) else None
        pitch = values[0].center_y - labels[0].center_y
        follows_field = index == next_free > 0
        above = rows[index - 1] if index and not follows_field else None
        if above and _is_aligned(above, labels) and labels[0].center_y - above[0].center_y < 1.2 * pitch:
            continue
        starts_field = bool(pairs.get(index + 2)) and _has_label_cue(pairs[index + 2], raster)
        has_cue = _has_label_cue(paired, raster)
        if following and _is_aligned(values, following):
            is_spaced = following[0].center_y - values[0].center_y > 1.25 * pitch
            is_alternating = has_cue and starts_field and not _has_same_types(values, following)
            continues_form = follows_field and _has_same_format(fields[-1], paired[0])
            if not is_alternating and (
                not is_spaced or not (pairs.get(index + 2) or continues_form or (has_cue and len(following) == 1))
            ):
                continue
            has_cue |= len(labels) > 1 and bool(pairs.get(index + 2))
        if (_is_record(values) or len(values) < len(labels)) and not (follows_field or starts_field):
            continue
        if len(labels) == 1 and not follows_field and not _is_single_field(paired[0], starts_field):
            continue
        if has_cue or (follows_field and (len(labels) > 1 or _has_same_format(fields[-1], paired[0]))):
            earlier_pairs = [pairs[earlier] for earlier in range(index - 2, next_free - 1, -2)]
            fields += [*_select_leading_fields(earlier_pairs, paired[0]), *paired]
            next_free = index + 2
    return fields


def _select_leading_fields(earlier_pairs: Sequence[list[FormField]], field: FormField) -> list[FormField]:
    """A form may start with text values, which have no cue but the format of `field`. The nearest pair comes first."""
    fields = [field]
    for paired in earlier_pairs:
        if (
            len(paired) != 1
            or not _has_same_format(field, paired[0])
            or not _is_below(paired[0].value, fields[0].label)
        ):
            break
        label, value = paired[0]
        if not 1.25 < (fields[0].label.center_y - value.center_y) / (value.center_y - label.center_y) < 3:
            break
        fields.insert(0, paired[0])
    return fields[:-1]


def find_captioned_fields(rows: Sequence[Row], raster: PageRaster) -> list[FormField]:
    """Return the fields whose value is on a line of its own, with the label in smaller type directly below it."""
    fields = []
    for index, (values, labels) in enumerate(itertools.pairwise(rows)):
        pitch = labels[0].center_y - values[0].center_y
        gaps = [b[0].center_y - a[0].center_y for a, b in itertools.pairwise(rows[max(index - 1, 0) : index + 3])]
        if len(values) != len(labels) or pitch > 2 * values[0].size or sum(gap < 1.3 * pitch for gap in gaps) > 1:
            continue
        paired = [FormField(label, value) for label, value in zip(labels, values, strict=True)]
        if all(
            _is_label(label, allow_digits=True) and _is_below(value, label) and _is_caption(label, value, raster)
            for label, value in paired
        ):
            fields += paired
    return fields if len(fields) > 2 else []


def _is_caption(label: TextRun, value: TextRun, raster: PageRaster) -> bool:
    rules = raster.find_rules_between(value.center_y, label.center_y, value.center_x)
    return bool(rules) and label.size < 0.95 * value.size and rules[0].end - rules[0].start < 0.5 * raster.size.width


def find_boxed_fields(lattice: Lattice, raster: PageRaster) -> list[FormField]:
    """Return the fields of a ruled area in which most boxes hold both a label and its value."""
    fields = []
    for lines in lattice.lines.values():
        label, *rest = [merge_phrases(line) for line in lines]
        if inline := [field for line in lines for field in find_colon_fields(line)]:
            fields += inline
        elif rest and _is_label_above(label, rest[0]):
            fields.append(FormField(label, merge_phrases(rest)))
    cued_count = sum(_has_label_cue([field], raster) for field in fields)
    return fields if len(fields) >= 0.6 * len(lattice.lines) and 2 * cued_count >= len(fields) else []


def convert_grid_to_fields(grid: Grid, raster: PageRaster) -> list[FormField]:
    """Return the fields of a grid whose columns or rows alternate between labels and values."""
    if _is_mixed_list(grid, raster):
        pairs = [*zip(*grid.headers, strict=True), *grid.rows]
        return [FormField(label, value) for label, value in pairs if label and value and label is not value]
    if any(len(path) > 1 for path in grid.headers):
        return []
    header = [path[0] if path else None for path in grid.headers]
    rows = [header, *grid.rows] if any(header) else grid.rows
    if len(rows) % 2 == 0 and any(header) and len(rows) > 2:
        stacked = [
            pair for upper, lower in zip(rows[::2], rows[1::2], strict=True) for pair in zip(upper, lower, strict=True)
        ]
        fields = list(dict.fromkeys(FormField(label, value) for label, value in stacked if label and value))
        if all(_is_label(field.label) for field in fields) and 2 * sum(
            lexicon.has_digit(f.value.text) for f in fields
        ) >= len(fields):
            return fields
    if len(header) % 2 or (any(header) and not _is_first_row_a_field(grid, raster)):
        return []
    beside = [pair for row in rows for pair in zip(row[::2], row[1::2], strict=True)]
    fields = [FormField(label, value) for label, value in beside if label and value and label is not value]
    if len(header) == 2 and not any(header) and is_numeric_column(grid.get_column(1)):
        return []  # possibly the continuation of a table; its cells have the same labels either way
    label_count = sum(_is_label(field.label, allow_digits=len(header) == 2) for field in fields)
    return fields if label_count >= 0.8 * len(fields) else []


def _is_mixed_list(grid: Grid, raster: PageRaster) -> bool:
    """Whether two columns list dates and numbers under what look like headers, but are the first fields."""
    if len(grid.headers) != 2 or not 0 < len(grid.headers[0]) == len(grid.headers[1]):
        return False
    values = grid.get_column(1)
    has_date = any(lexicon.is_period(value.text) and len(value.tokens) > 2 for value in values)
    if not (has_date and any(value.is_number for value in values)) or raster.has_distinct_style(
        grid.headers[1], values
    ):
        return False
    return all(
        _is_label(label) and (not lexicon.is_period(value.text) or _DATE_LABEL.search(label.text))
        for label, value in zip(*grid.headers, strict=True)
    )


def _is_first_row_a_field(grid: Grid, raster: PageRaster) -> bool:
    if not all(grid.headers):
        return False
    if all(path[0].text.endswith(":") for path in grid.headers[::2]):
        return True
    firsts = [path[0] for path in grid.headers[1::2]]
    if len(grid.headers) == 2 and grid.headers[0][0].text[0].isupper() and firsts[0].text[0].islower():
        return not is_numeric_column(grid.get_column(1))  # above numbers it is a unit
    columns = [grid.get_column(index) for index in range(1, len(grid.headers), 2)]
    if not all(columns) or raster.has_distinct_style(firsts, [cell for column in columns for cell in column[:4]]):
        return False
    if raster.has_distinct_style(grid.get_column(0)[:4] or firsts, columns[0][:4]) and len(grid.headers) == 2:
        return not lexicon.is_period(firsts[0].text) and not (is_numeric_column(columns[0]) and len(columns[0]) > 2)
    if any(lexicon.has_digit(first.text) and not lexicon.YEAR.fullmatch(first.text[-4:]) for first in firsts):
        is_uniform = all(len(set(map(_get_value_type, column))) == 1 or len(column) > 8 for column in columns)
        return not is_uniform or not all(is_numeric_column(column) and len(column) > 2 for column in columns)
    is_mixed = [len(set(map(_get_value_type, column))) > 1 for column in columns]
    return any(is_mixed) and not any(is_numeric_column(column) and len(column) > 3 for column in columns)


def _get_value_type(value: TextRun) -> tuple[bool, bool]:
    """Return whether `value` has a digit, and whether it has a letter."""
    return value.is_value or lexicon.has_digit(value.text), not value.text.lower().startswith("n/") and any(
        map(str.isalpha, value.text)
    )


def _split_after_colon(phrase: TextRun) -> list[TextRun]:
    cuts = [index + 1 for index, token in enumerate(phrase.tokens[:-1]) if token.text.endswith(":")]
    if len(cuts) != 1 or lexicon.CAPTION.match(phrase.text):
        return [phrase]
    return [create_phrase(phrase.tokens[: cuts[0]]), create_phrase(phrase.tokens[cuts[0] :])]


def _is_label(phrase: TextRun, allow_digits: bool = False) -> bool:
    text = _ITEM_NUMBER.sub("", phrase.text)
    if (
        len(phrase.tokens) > _MAX_LABEL_WORD_COUNT
        or not text[0].isalpha()
        or text[0].islower()
        or text.count("(") != text.count(")")
    ):
        return False
    return allow_digits or not lexicon.has_digit(text)


def _is_label_above(label: TextRun, value: TextRun) -> bool:
    """In one box, smaller type marks a label. Otherwise the wording must exclude a wrapped text."""
    if label.size < 0.9 * value.size:
        return _is_label(label, allow_digits=True)
    return _is_label(label) and not lexicon.is_wrapped(label.text, value.text)


def _is_below(upper: TextRun, lower: TextRun) -> bool:
    return measure_misalignment(upper, lower) < 1 and compute_overlap(upper.x0, upper.x1, lower.x0, lower.x1) > 0


def _is_aligned(upper: Row, lower: Row) -> bool:
    is_near = lower[0].y0 - upper[0].y1 < 3.2 * upper[0].size
    aligned_count = sum(any(_is_below(other, phrase) for other in upper) for phrase in lower)
    return is_near and aligned_count >= min(len(lower), len(upper))


def _pair_rows(labels: Row, values: Row) -> list[FormField]:
    if values[0].y0 - labels[0].y1 > 1.5 * values[0].size or not all(map(_is_label, labels)):
        return []
    fields = [FormField(label, value) for value in values for label in labels if _is_below(label, value)]
    if any(len(value.tokens) > _MAX_VALUE_WORD_COUNT or value.text.endswith(":") for value in values):
        return []
    if any(value.text[0] == "(" and value.text[-1] == ")" and not value.is_number for value in values):
        return []  # the second line of a header
    if len(values) > 1 and all(lexicon.is_year(value.text) for value in values):
        return []
    return fields if len(fields) == len(values) == len({field.label for field in fields}) else []


def _has_label_cue(fields: Sequence[FormField], raster: PageRaster) -> bool:
    """Whether the labels differ from the values in punctuation, content, size or weight."""
    labels, values = [field.label for field in fields], [field.value for field in fields]
    if all(label.text.endswith(":") for label in labels) or 2 * sum(lexicon.has_digit(v.text) for v in values) >= len(
        values
    ):
        return True
    return get_median_size(labels) < 0.9 * get_median_size(values) or raster.has_distinct_style(labels, values)


def _has_same_format(first: FormField, second: FormField) -> bool:
    formats = [(label.size, value.size, value.center_y - label.center_y) for label, value in (first, second)]
    return all(abs(a - b) < 0.05 * a for a, b in zip(*formats, strict=True))


def _has_same_types(upper: Row, lower: Row) -> bool:
    return [lexicon.has_digit(phrase.text) for phrase in upper] == [
        lexicon.has_digit(phrase.text) for phrase in lower
    ] and (abs(upper[0].size - lower[0].size) < 0.1 * upper[0].size)


def _is_record(values: Row) -> bool:
    """Whether `values` is a row label followed by numbers."""
    return len(values) > 1 and not lexicon.has_digit(values[0].text) and all(value.is_value for value in values[1:])


def _is_single_field(field: FormField, has_following_field: bool) -> bool:
    """One label above one value also describes a heading above a short line, so it needs a stronger cue."""
    label, value = field
    if label.text.endswith(":") or label.size < 0.9 * value.size:
        return len(value.tokens) <= 6 and not lexicon.LIST_MARKER.fullmatch(value.tokens[0].text)
    return label.size < 1.1 * value.size and (value.is_number or (has_following_field and len(value.tokens) <= 4))
