"""Restores rows that a file draws in another order: values after all their labels, or a table column by column.

Columns of prose, side-by-side addresses and lists also have lines at equal heights, and must keep their order.
"""

import functools
import itertools
import re
import statistics

import numpy as np

from folioscope.domain.geometry import enclose_boxes
from folioscope.domain.pages import Word, group_lines, join_words

_MAX_VALUE_WORDS, _MAX_LABEL_WORDS = 6, 7
_MAX_LINE_COUNT = 2000  # more lines are a map or a drawing, and the search is quadratic
_MAX_OFFSET = 0.4  # between the middles of two lines in a row, in line heights
_MIN_ROW_PITCH = 1.3  # in line heights; the lines of an address or a paragraph are closer
_MIN_PAIR_PITCH = 1.8  # of two rows without numbers, which may be captions of two lines
_NUMERIC = re.compile(r"(?:[A-Z]{3} )?[^\w]{0,3}\d[\d\W]*(?:[^\W\d]{1,3}\W*)?(?: [^\W\d]+\.?)?")
_FOOTNOTE_MARK = re.compile(r"(?:\(\w\))+|\W+")
_BLANK = re.compile(r"_{3,}|[.…]{4,}")
_LIST_MARKER = re.compile(r"[^\w\s$€£¥(\[+\u2212-]\s|(?:[-\u2013]|\(?\w{1,2}[.)])\s")


class _Line:
    def __init__(self, words: list[Word]) -> None:
        self.words, self.box = words, enclose_boxes([word.box for word in words])

    @functools.cached_property
    def text(self) -> str:
        return join_words(self.words)

    @functools.cached_property
    def is_horizontal(self) -> bool:
        return (
            self.box.height < 1.6 * max(word.box.height for word in self.words)
            and all(word.box.width > 0.5 * word.box.height for word in self.words if len(word.text) > 3)
            and all(before.box.x0 <= after.box.x0 for before, after in itertools.pairwise(self.words))
        )

    @property
    def is_numeric(self) -> bool:
        return _NUMERIC.fullmatch(self.text) is not None

    @property
    def is_prose(self) -> bool:
        return len(self.words) > (2 if self.text[0].islower() else _MAX_LABEL_WORDS)


def restore_rows(words: list[Word]) -> list[Word]:
    """`words` with each detached value or cell moved into the line on its left."""
    lines = [_Line(line) for line in group_lines(words)]
    if not 2 < len(lines) <= _MAX_LINE_COUNT:
        return words
    neighbors = _find_left_neighbors(lines)
    targets: dict[_Line, _Line] = {}
    for has_neighbor, group in itertools.groupby(lines, key=neighbors.__contains__):
        for column in _split_columns(list(group), neighbors) if has_neighbor else ():
            labels = [targets.get(neighbors[line], neighbors[line]) for line in column]  # the first cell of each row
            pairs = _select_values(list(zip(labels, column, strict=True)), lines)
            targets |= {value: label for label, value in pairs}
    if not targets:
        return words
    rows = {line: list(line.words) for line in lines}
    for line in sorted(targets, key=lambda line: -line.box.x0):
        row = [word for word in rows[targets[line]] if not _is_blank_under(word, line)] + rows.pop(line)
        rows[targets[line]] = sorted(row, key=lambda word: word.box.x0)
    return [word._replace(line=line_index) for line_index, row in enumerate(rows.values()) for word in row]


def _is_blank_under(word: Word, value: _Line) -> bool:
    return _BLANK.fullmatch(word.text) is not None and word.box.clip_to(value.box).width > 0


def _find_left_neighbors(lines: list[_Line]) -> dict[_Line, _Line]:
    """For each short line, the nearest line that starts on its left at the same height and has room for it."""
    x0, y0, _, y1 = np.array([line.box for line in lines]).T
    middles, heights = (y0 + y1) / 2, y1 - y0
    neighbors = {}
    for index, line in enumerate(lines):
        if len(line.words) > _MAX_VALUE_WORDS or _FOOTNOTE_MARK.fullmatch(line.text):
            continue
        is_level = np.abs(middles - middles[index]) < _MAX_OFFSET * np.maximum(heights, heights[index])
        if len(candidates := np.flatnonzero(is_level & (x0 < x0[index]))):
            neighbor = lines[candidates[x0[candidates].argmax()]]
            is_similar = 0.5 < neighbor.box.height / line.box.height < 2
            if is_similar and line.is_horizontal and neighbor.is_horizontal and not _has_collision(line, neighbor):
                neighbors[line] = neighbor
    return neighbors


def _has_collision(line: _Line, other: _Line) -> bool:
    return any(
        word.box.x0 < other_word.box.x1 and other_word.box.x0 < word.box.x1
        for other_word in other.words
        if not _BLANK.search(other_word.text)
        for word in line.words
    )


def _split_columns(lines: list[_Line], neighbors: dict[_Line, _Line]) -> list[list[_Line]]:
    """Split consecutive `lines` where one continues a row that an earlier one is in."""
    columns: list[list[_Line]] = [[]]
    for line in lines:
        if neighbors[line] in columns[-1]:
            columns.append([])
        columns[-1].append(line)
    return columns


def _select_values(pairs: list[tuple[_Line, _Line]], lines: list[_Line]) -> list[tuple[_Line, _Line]]:
    """Those pairs of a label and a value that form rows. `pairs` has consecutively drawn values."""
    filled_in = [(label, value) for label, value in pairs if _is_filled_in(label, value)]
    if len(pairs) == 1 and _continues_paragraph(pairs[0][1], lines):
        return []
    if 2 * len(filled_in) > len(pairs):
        return [pair for pair in pairs if pair in filled_in or (len(filled_in) > 1 and not pair[0].is_prose)]
    rows = _select_aligned(pairs)
    if 4 * len(rows) < 3 * len(pairs):
        return []
    labels, values = [label for label, _ in rows], [value for _, value in rows]
    is_number_column = len(rows) > 2 and _is_aligned(values) and all(value.is_numeric for value in values)
    if len(set(labels)) < len(labels) or (
        not is_number_column and 4 * sum(label.is_prose for label in labels) >= len(rows)
    ):
        return []
    if _is_axis(labels) or _is_axis(values) or not all(any(map(str.isalnum, label.text)) for label in labels):
        return []
    if len(rows) == 1:
        return rows if values[0].is_numeric and _extends_column(*rows[0], lines) else []
    if all(label.is_numeric for label in labels) and not (len(rows) > 2 and _is_aligned(values)):
        return []
    return rows if _is_table(values, labels) else []


def _is_filled_in(label: _Line, value: _Line) -> bool:
    """Whether `value` follows a colon, lies on a blank, or fills a gap between the words of `label`."""
    preceding = [word for word in label.words if word.box.x0 <= value.box.x0]
    if _BLANK.search(preceding[-1].text) or (preceding[-1].text.endswith(":") and not value.text.endswith(":")):
        return label.box.x1 > value.box.x0 or not (label.is_prose or value.is_prose)
    is_text = sum(map(str.isalpha, label.text)) > 0.6 * len(label.text) and not value.is_prose
    is_level = abs(label.box.y1 - value.box.y1) < 0.25 * label.box.height
    following = label.words[len(preceding) :]
    return bool(following) and is_text and is_level and value.box.x0 - preceding[-1].box.x1 < 3 * value.box.height


def _select_aligned(pairs: list[tuple[_Line, _Line]]) -> list[tuple[_Line, _Line]]:
    """The largest subset of `pairs` whose labels are aligned, and whose values have equal vertical offsets."""
    tolerance = statistics.median(label.box.height for label, _ in pairs)
    offsets = np.array([value.box.center[1] - label.box.center[1] for label, value in pairs])
    edges = np.array([(label.box.x0, label.box.center[0], label.box.x1) for label, _ in pairs])
    is_level = np.abs(offsets - np.median(offsets)) < 0.15 * tolerance
    is_aligned = np.abs(edges - statistics.median_low(map(tuple, edges.tolist()))) < 0.3 * tolerance
    return list(itertools.compress(pairs, is_level & is_aligned[:, is_aligned.sum(axis=0).argmax()]))


def _extends_column(label: _Line, value: _Line, lines: list[_Line]) -> bool:
    """Whether a line next to `label` is a complete row with the same columns. PDFium joins the last label drawn with
    the first value, if they are level."""
    index, tolerance = lines.index(label), 0.3 * label.box.height
    return any(
        abs(row.box.x0 - label.box.x0) < tolerance
        and min(abs(row.box.x1 - value.box.x1), abs(row.words[-1].box.x0 - value.box.x0)) < tolerance
        and row.words[-1].box.x0 - row.words[-2].box.x1 > label.box.height
        for row in lines[max(index - 1, 0) : index + 2]
        if len(row.words) > 1 and row is not label
    )


def _continues_paragraph(line: _Line, lines: list[_Line]) -> bool:
    """Whether the line that is drawn before or after `line` is directly above or below it."""
    index, box = lines.index(line), line.box
    return any(
        other.box.x0 < box.x1 and box.x0 < other.box.x1 and 0.5 < abs(other.box.y0 - box.y0) / box.height < 1.5
        for other in lines[max(index - 1, 0) : index + 2]
        if other.box.x0 > box.x0 - 2 * box.height
    )


def _is_aligned(column: list[_Line]) -> bool:
    spreads = np.ptp([(cell.box.x0, cell.box.center[0], cell.box.x1) for cell in column], axis=0)
    return bool(spreads.min() < 0.3 * column[0].box.height)


def _is_axis(lines: list[_Line]) -> bool:
    """Whether `lines` are numbers that increase upwards in equal steps."""
    if len(lines) < 3 or not all(line.is_numeric for line in lines):
        return False
    numbers = [int(re.sub(r"\D", "", line.text)[:18]) for line in sorted(lines, key=lambda line: -line.box.y0)]
    steps = {after - before for before, after in itertools.pairwise(numbers)}
    return len(steps) == 1 and steps.pop() > 0


def _is_table(values: list[_Line], labels: list[_Line]) -> bool:
    """Numbers are evidence of a table. Without them, rows must be unlike wrapped cells, addresses and lists."""
    cells = [*labels, *values]
    height = statistics.median(cell.box.height for cell in cells)
    pitches = np.diff(sorted(value.box.center[1] for value in values))
    is_spaced = pitches.min() > _MIN_ROW_PITCH * height
    numeric_count = sum(value.is_numeric for value in values)
    if numeric_count == len(values) or numeric_count >= max(len(values) / 3, 1 if is_spaced else 2):
        return True
    if any(len(cell.words) > 4 or cell.is_prose or _LIST_MARKER.match(cell.text) for cell in cells):
        return False
    is_spaced = is_spaced and (len(values) > 2 or pitches.min() > _MIN_PAIR_PITCH * height)
    return _is_aligned(values) and is_spaced and pitches.max() < 4 * height
