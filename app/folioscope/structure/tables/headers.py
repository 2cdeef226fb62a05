"""Assigns the header lines of a table without vertical rules to its columns."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from folioscope.structure import lexicon
from folioscope.structure.phrases import (
    Row,
    TextRun,
    compute_overlap,
    create_phrase,
    measure_misalignment,
    merge_phrases,
)
from folioscope.structure.raster import PageRaster
from folioscope.structure.tables.columns import Column, find_nearest, find_overlapping
from folioscope.structure.tables.grid import is_numeric_column
from folioscope.structure.tables.spans import MAX_SPAN_COST, choose_spans, is_spanning_note, measure_offset

_AUDIT_NOTE = re.compile(r"\((?:un)?audited\)", re.IGNORECASE)
_LEFT_ALIGNED_COST = 0.2
_MAX_SPAN = 24


@dataclass(eq=False)
class _Header:
    lines: list[TextRun]
    """From top to bottom."""
    span: range


def assign_headers(
    rows: Sequence[Row], columns: Sequence[Column], raster: PageRaster
) -> tuple[list[list[TextRun]], set[int]]:
    """Return the header path of each column, and the indexes of columns whose path is doubtful."""
    assigner = _HeaderAssigner(columns, raster)
    notes = [row[0] for row in rows[1:] if is_spanning_note(row, columns)]
    audit_rows = [row for row in rows[1:] if row[0] not in notes and all(_AUDIT_NOTE.fullmatch(p.text) for p in row)]
    for row in reversed(rows):
        if row[0] not in notes and row not in audit_rows:
            assigner.add_row(row)
    for note in itertools.chain.from_iterable(audit_rows):  # only some columns have one, so they show no groups
        index = find_nearest(columns, note)
        header = _Header([note], assigner.paths[index][-1].span if assigner.paths[index] else range(index, index + 1))
        for index in header.span:
            assigner.paths[index].append(header)
    for note in notes:
        for path in assigner.paths[1:]:
            path.append(_Header([note], range(1, len(columns))))
    merged = {header: merge_phrases(header.lines) for path in assigner.paths for header in path}
    return [[merged[header] for header in path] for path in assigner.paths], assigner.ambiguous_columns


class _HeaderAssigner:
    """Takes rows from the bottom up, because the lower labels show which columns a spanning header groups."""

    def __init__(self, columns: Sequence[Column], raster: PageRaster) -> None:
        self._columns = [Column(column.x0, column.x1, list(column.cells)) for column in columns]
        self._raster = raster
        self._first_numeric_index = next((i for i in range(1, len(columns)) if is_numeric_column(columns[i].cells)), 1)
        self._is_percentage = [
            2 * sum("%" in cell.text for cell in c.cells) > len(c.cells) or "%" in c.cells[0].text for c in columns
        ]
        self.paths: list[list[_Header]] = [[] for _ in columns]
        self.ambiguous_columns: set[int] = set()

    def add_row(self, row: Row) -> None:
        is_leaf_row = sum(len(find_overlapping(self._columns[1:], phrase)) == 1 for phrase in row) > 1
        is_leaf_row &= 2 * len(row) > len(self._columns) + 1
        row = [part for phrase in row for part in self._split_at_columns(phrase, is_leaf_row)]
        row = [phrase for phrase in row if phrase.x0 < self._columns[-1].x1 + 4 * phrase.size]
        spans = self._find_spans(row)
        for _, group in itertools.groupby(zip(row, spans, strict=True), key=lambda pair: pair[1]):
            phrases, (span, *_) = zip(*group, strict=True)
            if span.start > 0 and (len(phrases) > 1 or self._cuts_header(span.start) or self._cuts_header(span.stop)):
                self.ambiguous_columns.update(span)
            self._add_header(merge_phrases(phrases), span)

    def _add_header(self, phrase: TextRun, span: range) -> None:
        below = self.paths[span.start][0] if self.paths[span.start] else None
        if below and below.span == span and self._is_wrapped(phrase, below.lines[0]):
            below.lines.insert(0, phrase)
        else:
            header = _Header([phrase], span)
            for index in span:
                self.paths[index].insert(0, header)
        if len(span) == 1 and len(find_overlapping(self._columns, phrase)) <= 1:
            self._columns[span.start].add_cell(phrase)

    def _is_wrapped(self, upper: TextRun, lower: TextRun) -> bool:
        if lower.y0 - upper.y1 > 0.7 * upper.size:
            return False
        # Between lines that touch, the edges of capital letters look like a short rule.
        min_length = upper.x1 - upper.x0 + upper.size if lower.y0 < upper.y1 else 0
        rules = self._raster.find_rules_between(upper.center_y, lower.center_y, upper.center_x)
        return not any(rule.end - rule.start > min_length for rule in rules)

    def _split_at_columns(self, phrase: TextRun, is_leaf_row: bool) -> list[TextRun]:
        """Split the headers of narrow columns, which are hardly further apart than words."""
        indexes = find_overlapping(self._columns, phrase)
        if len(indexes) < 2 or len(phrase.tokens) < 2:
            return [phrase]
        gaps = [right.x0 - left.x1 for left, right in itertools.pairwise(phrase.tokens)]
        words = [create_phrase([token]) for token in phrase.tokens]
        parts = [
            create_phrase([word.tokens[0] for word in group])
            for _, group in itertools.groupby(words, key=lambda word: find_nearest(self._columns, word))
        ]
        cut_gaps = [right.x0 - left.x1 for left, right in itertools.pairwise(parts)]
        if not cut_gaps or any(len(find_overlapping(self._columns, part)) > 1 for part in parts):
            return [phrase]
        is_leaf = not any(self.paths[index] for index in indexes)
        is_wide = min(cut_gaps) > 0.36 * phrase.size and (
            is_leaf or len(gaps) == len(cut_gaps) or min(cut_gaps) > 1.3 * min(gaps)
        )
        is_wide &= len({round((word.x1 - word.x0) / len(word.text), 1) for word in words}) > 1  # not monospaced
        is_parallel = len({part.tokens[0].text for part in parts}) == 1
        is_right_aligned = all(
            abs(p.x1 - self._columns[find_nearest(self._columns, p)].x1) < 0.3 * p.size for p in parts
        )
        return (
            parts
            if is_wide or is_parallel or (is_leaf and (is_leaf_row or is_right_aligned or len(parts) == len(words) > 2))
            else [phrase]
        )

    def _find_spans(self, row: Row) -> list[range]:
        columns = self._columns
        if len(row) == len(columns) and all(self._can_head(phrase, index) for index, phrase in enumerate(row)):
            return [range(index, index + 1) for index in range(len(row))]
        stubs = [phrase for phrase in row if phrase.x0 < columns[0].center_x or phrase.x1 < columns[0].x1 + 1]
        spans = [range(1)] * len(stubs)
        for phrase in row[len(stubs) :]:  # the headers of further row header columns
            indexes = find_overlapping(columns, phrase)
            if len(indexes) != 1 or indexes[0] >= self._first_numeric_index:
                break
            spans.append(range(indexes[0], indexes[0] + 1))
        return spans + (self._find_value_spans(row[len(spans) :]) if row[len(spans) :] else [])

    def _find_value_spans(self, phrases: Row) -> list[range]:
        columns = self._columns
        minimal = []
        for phrase in phrases:
            indexes = [i + 1 for i in find_overlapping(columns[1:], phrase) or [find_nearest(columns[1:], phrase)]]
            if len(indexes) == 2 and not self.paths[indexes[0]] and len(phrases) * 2 > len(columns) - 1:
                indexes = self._drop_grazed_column(phrase, indexes)
            minimal.append(range(indexes[0], indexes[-1] + 1))
        for first in (1, self._first_numeric_index):
            if len(phrases) == len(columns) - first and all(self._can_head(p, i) for i, p in enumerate(phrases, first)):
                return [range(index, index + 1) for index in range(first, len(columns))]
        underlined = [self._find_underlined_span(p, phrases) or self._find_enclosed_span(p, phrases) for p in phrases]
        if all(underlined):
            return [span for span in underlined if span]
        if groups := self._find_repeated_groups(phrases):
            return groups
        max_width = min(2 * len(columns) // len(phrases), _MAX_SPAN)
        # One spanning header shows that the others in its row are no wrapped lines either.
        is_group_row = (
            len(phrases) > 1
            and all(self.paths[1:])
            and any(len(span) > 1 or not find_overlapping(columns, p) for p, span in zip(phrases, minimal, strict=True))
        )
        candidates = [
            [(0.0, underline)] if underline else self._list_candidate_spans(phrase, span, max_width, is_group_row)
            for phrase, span, underline in zip(phrases, minimal, underlined, strict=True)
        ]
        spans, doubtful_columns = choose_spans(candidates)
        self.ambiguous_columns |= doubtful_columns
        return spans or minimal

    def _can_head(self, phrase: TextRun, index: int) -> bool:
        """Whether `phrase` is above column `index`, or in the space on either side of it."""
        overlapping = find_overlapping(self._columns, phrase)
        return index in overlapping if overlapping else abs(find_nearest(self._columns, phrase) - index) <= 1

    def _drop_grazed_column(self, phrase: TextRun, indexes: list[int]) -> list[int]:
        shares = [
            compute_overlap(phrase.x0, phrase.x1, column.x0, column.x1) / (column.x1 - column.x0)
            for column in (self._columns[index] for index in indexes)
        ]
        return [indexes[shares.index(max(shares))]] if min(shares) < 0.3 and max(shares) > 0.8 else indexes

    def _find_underlined_span(self, phrase: TextRun, row: Row) -> range | None:
        """Return the columns under the rule that underlines `phrase` and no other phrase of `row`."""
        lower_tops = [
            path[0].lines[0].center_y for path in self.paths[1:] if path and path[0].lines[0].y0 > phrase.center_y
        ]
        limit = min(lower_tops, default=phrase.y1 + 0.7 * phrase.size)
        for rule in self._raster.find_rules_between(phrase.center_y, limit, phrase.center_x):
            if (
                sum(rule.start <= other.center_x <= rule.end for other in row) > 1
                or rule.start < self._columns[0].center_x
            ):
                continue
            if rule.start > phrase.x0 + phrase.size or rule.end < phrase.x1 - phrase.size:
                continue
            if rule.end - rule.start < phrase.x1 - phrase.x0 + 0.5 * phrase.size:
                continue  # underlined text
            indexes = [i for i, column in enumerate(self._columns) if i and rule.start <= column.center_x <= rule.end]
            if indexes:
                return range(indexes[0], indexes[-1] + 1)
        return None

    def _find_enclosed_span(self, phrase: TextRun, row: Row) -> range | None:
        """Return the columns between the vertical rules on each side of `phrase`, if no other phrase is there."""
        if len(row) < 2 or not all(self.paths[self._first_numeric_index :]):
            return None
        xs = [
            r.position
            for r in self._raster.vertical_rules
            if r.start < phrase.center_y < r.end and r.position > self._columns[0].x0
        ]
        left = max((x for x in xs if x < phrase.x0), default=None)
        right = min((x for x in xs if x > phrase.x1), default=self._columns[-1].x1 + 1)
        if left is None or sum(left < other.center_x < right for other in row) > 1:
            return None
        indexes = [index for index, column in enumerate(self._columns) if index and left < column.center_x < right]
        return range(indexes[0], indexes[-1] + 1) if indexes else None

    def _get_path_texts(self) -> list[str]:
        return [" ".join(line.text for header in path for line in header.lines) for path in self.paths]

    def _find_repeated_groups(self, phrases: Row) -> list[range]:
        """Return one group of columns for each phrase, if the lower labels repeat in that many groups."""
        texts = self._get_path_texts()
        if not any(texts[1:]):  # an amount and its percentage can share one header
            texts = ["percentage" if is_percentage else "amount" for is_percentage in self._is_percentage]
        for first in range(1, len(texts) - 2):
            starts = [index for index in range(first, len(texts)) if texts[index] == texts[first]]
            if not texts[first] or len(starts) != len(phrases) or len(starts) < 2 or starts[1] - first < 2:
                continue
            width = starts[1] - first
            groups = [range(start, min(start + width, len(texts))) for start in starts]
            if all(texts[g.start : g.stop] == texts[first : first + width] for g in groups) and all(
                self._columns[group.start - 1].x1 < phrase.center_x < self._columns[group[-1]].x1 + phrase.size
                for phrase, group in zip(phrases, groups, strict=True)
            ):
                return groups
        return []

    def _list_candidate_spans(
        self, phrase: TextRun, minimal: range, max_width: int, is_group_row: bool
    ) -> list[tuple[float, range]]:
        """Return the spans over which `phrase` is centered or left-aligned, each with a cost."""
        texts = self._get_path_texts()
        if self.paths[minimal[-1]]:
            below = self.paths[minimal[-1]][0].lines[0]
            is_flush = abs(below.x1 - phrase.x1) < 0.15 * phrase.size < abs(below.x0 - phrase.x0)
            if is_flush and self._is_wrapped(phrase, below) and not lexicon.is_period(below.text):
                return [(0.0, self.paths[minimal[-1]][0].span)]
        is_in_one_column = not is_group_row and len(minimal) == 1 and bool(find_overlapping(self._columns, phrase))
        if is_in_one_column and not self._can_be_grouped(phrase, minimal.start, texts.count(texts[minimal.start]) > 1):
            return [(0.0, minimal)]
        candidates = [(MAX_SPAN_COST, minimal)]
        for start in range(max(minimal.stop - max_width, 1), minimal.start + 1):
            for stop in range(minimal.stop, min(start + max_width, len(self._columns)) + 1):
                if self._cuts_header(start) or self._cuts_header(stop):
                    continue
                cost = measure_offset(phrase, self._columns, range(start, stop))
                is_left_aligned = abs(phrase.x0 - self._columns[start].x0) < 0.3 * phrase.size
                if is_left_aligned and len(set(texts[start:stop])) == stop - start:
                    cost = min(cost, _LEFT_ALIGNED_COST)
                candidates += [(cost, range(start, stop))] if cost < MAX_SPAN_COST else []
        return candidates

    def _can_be_grouped(self, phrase: TextRun, index: int, is_repeated: bool) -> bool:
        """Whether `phrase`, above one column, can be a spanning header rather than a line of that column's header."""
        if not self.paths[index]:
            column = self._columns[index]
            return not column.x0 - phrase.size < phrase.center_x < column.x1 and phrase.x0 > column.x0 + phrase.size
        below = self.paths[index][0].lines[0]
        if lexicon.is_wrapped(phrase.text, below.text) and not lexicon.is_period(below.text):
            return False
        pitch = self._columns[index].x1 - self._columns[index - 1].x1
        if (
            below.y0 - phrase.y1 > 0.4 * phrase.size
            or phrase.x1 - phrase.x0 > pitch
            or measure_misalignment(phrase, below) > 0.5
        ):
            return True
        return (
            is_repeated
            or lexicon.is_period(below.text)
            or lexicon.is_period(phrase.text)
            or not self._is_wrapped(phrase, below)
        )

    def _cuts_header(self, boundary: int) -> bool:
        return boundary < len(self.paths) and any(header.span.start < boundary for header in self.paths[boundary])
