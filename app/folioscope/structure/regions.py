"""Finds running text, and splits a page at the gutters beside it so that table rows do not cross page columns."""

import itertools
import statistics
from collections.abc import Sequence

from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.structure.phrases import TextRun, compute_overlap, merge_phrases

_MAX_CELL_LINE_COUNT = 6
_MAX_SPLIT_DEPTH = 6


def mark_prose(phrases: Sequence[TextRun]) -> list[Box]:
    """Set `is_prose` on the lines of paragraphs, and return the bounds of each paragraph."""
    lines: list[list[TextRun]] = []
    for phrase in phrases:
        if lines and _is_same_sentence(lines[-1][-1], phrase):
            lines[-1].append(phrase)
        else:
            lines.append([phrase])
    merged = [merge_phrases(line) for line in lines]
    starts = [index for index in range(1, len(merged)) if not _is_next_line(merged[index - 1], merged[index])]
    paragraphs = []
    for start, end in itertools.pairwise([0, *starts, len(merged)] if merged else []):
        is_in_row = (start > 0 and _is_beside(merged[start - 1], merged[start])) or (
            end < len(merged) and any(_is_beside(line, merged[end]) for line in merged[start:end])
        )
        if is_in_row and end - start <= _MAX_CELL_LINE_COUNT:
            continue
        if is_in_row:
            end -= 1
        if _is_running_text(merged[start:end]):
            paragraphs.append(enclose_boxes(line.bounds for line in merged[start:end]))
            for phrase in itertools.chain.from_iterable(lines[start:end]):
                phrase.is_prose = True
    return paragraphs


def split_regions(phrases: list[TextRun], paragraphs: Sequence[Box], depth: int = 0) -> list[list[TextRun]]:
    """Partition `phrases`, which are in content order, at the gutter beside the tallest paragraph that has one."""
    if len(phrases) < 4 or depth > _MAX_SPLIT_DEPTH:
        return [phrases]
    bounds = enclose_boxes(phrase.bounds for phrase in phrases)
    narrow = [box for box in paragraphs if bounds.contains_center(box) and box.width < 0.7 * bounds.width]
    for paragraph in sorted(narrow, key=lambda box: -box.height)[:4]:
        for gutter_x in (paragraph.x1 + 4, paragraph.x0 - 4):
            if parts := _split_at_gutter(phrases, paragraph, gutter_x):
                return [region for part in parts if part for region in split_regions(part, paragraphs, depth + 1)]
    return [phrases]


def _split_at_gutter(phrases: list[TextRun], paragraph: Box, gutter_x: float) -> list[list[TextRun]]:
    is_right_edge = gutter_x > paragraph.x1
    if not any(
        paragraph.y0 < phrase.center_y < paragraph.y1 and (phrase.center_x > gutter_x) == is_right_edge
        for phrase in phrases
        if len(phrase.text) > 3
    ):
        return []
    crossings = [p.center_y for p in phrases if p.x0 < gutter_x - p.size and gutter_x + p.size < p.x1]
    crossings += [
        left.center_y
        for left, right in itertools.pairwise(phrases)
        if left.x1 <= gutter_x + left.size and gutter_x <= right.x1 and _is_beside(left, right)
        if not left.is_prose and not right.is_prose and left.x0 < gutter_x < right.center_x
    ]
    top = max((y for y in crossings if y < paragraph.center[1]), default=-1e6) + 3
    bottom = min((y for y in crossings if y >= paragraph.center[1]), default=1e6) - 3
    parts: list[list[TextRun]] = [[], [], [], []]
    for phrase in phrases:
        index = 0 if phrase.center_y < top else 3 if phrase.center_y > bottom else 1 + (phrase.center_x > gutter_x)
        parts[index].append(phrase)
    return parts if parts[1] and parts[2] else []


def _is_beside(left: TextRun, right: TextRun) -> bool:
    return right.x0 >= left.x1 - 2 and compute_overlap(left.y0, left.y1, right.y0, right.y1) > 0.3 * left.size


def _is_next_line(upper: TextRun, lower: TextRun) -> bool:
    return (
        0.5 * upper.size < lower.y0 - upper.y0 < 2.1 * upper.size
        and abs(lower.x0 - upper.x0) < 3 * upper.size
        and abs(lower.size - upper.size) < 0.25 * upper.size
    )


def _is_running_text(lines: Sequence[TextRun]) -> bool:
    """Narrow text must be left-aligned and evenly spaced, which wrapped headers and chart labels are not."""
    if len(lines) < 2:
        return False
    word_count = sum(len(line.tokens) for line in lines) / len(lines)
    if word_count >= 9:
        return True
    pairs = list(itertools.pairwise(lines))
    pitch = statistics.median_low(lower.y1 - upper.y1 for upper, lower in pairs)
    regular_count = sum(abs(b.x0 - a.x0) < 0.3 * a.size and abs(b.y1 - a.y1 - pitch) < 0.2 * a.size for a, b in pairs)
    lowercase_count = sum(line.text[0].islower() for line in lines[1:])
    min_word_count = 2 if len(lines) >= 6 else 4 if len(lines) >= 4 else 6
    return (
        word_count >= min_word_count
        and lowercase_count >= 0.4 * len(pairs)
        and regular_count >= (0.4 if word_count > 5.5 else 0.7) * len(pairs)
    )


def _is_same_sentence(left: TextRun, right: TextRun) -> bool:
    """Justified text has gaps as wide as those between narrow columns, but next to punctuation or lowercase words."""
    gap = (right.x0 - left.x1) / right.size
    if gap > 1.7 or not _is_beside(left, right):
        return False
    is_running = left.text[-1] in ".,:;?" or (right.text[0].islower() and left.text[-1].isalpha())
    return gap < 0.5 or (is_running and not right.is_value)
