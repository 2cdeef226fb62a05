"""Matches the labels of a category axis to positions along it."""

import itertools
from collections.abc import Sequence

from folioscope.domain.geometry import Box
from folioscope.structure import lexicon
from folioscope.structure.phrases import TextRun, compute_overlap, create_phrase, measure_misalignment, merge_phrases

_MAX_AXIS_GAP = 3.0  # in line heights
_MAX_LINE_GAP = 0.45


def match_labels_below(slots: Sequence[Box], axis_y: float, phrases: Sequence[TextRun]) -> list[TextRun | None]:
    """Return the label below each of `slots`, which are ordered from left to right."""
    centers = [slot.center[0] for slot in slots]
    pitch = min((right - left for left, right in itertools.pairwise(centers)), default=2 * slots[0].width)
    below = [
        phrase
        for phrase in phrases
        if phrase.y0 > axis_y - 0.3 * phrase.size
        and phrase.x1 > slots[0].x0 - (0 if phrase.is_value else pitch / 4)  # not a tick of the value axis
        and phrase.x0 < slots[-1].x1 + pitch / 4
    ]
    nearest = min(below, key=lambda phrase: phrase.y0, default=None)
    if nearest is None or nearest.y0 - axis_y > _MAX_AXIS_GAP * nearest.size:
        return [None] * len(slots)
    first_row = [phrase for phrase in below if phrase.y0 < nearest.y0 + 0.6 * nearest.size]
    labels = sorted(
        (part for phrase in first_row for part in _split_at_slots(phrase, centers)), key=lambda p: p.center_x
    )
    lower = [part for phrase in below if phrase not in first_row for part in _split_at_slots(phrase, centers)]
    lower = [line for line in lower if not _is_axis_title(line, lower, labels, centers)]
    extended = [extend_label(label, lower, is_downward=True) for label in labels]
    if any(label is original for label, original in zip(extended, labels, strict=True)):  # an axis title can follow
        extended = [extend_label(label, lower, is_downward=True, max_gap=0.25) for label in labels]
    labels = extended
    if len(labels) == len(slots) and all(
        abs(label.center_x - x) < pitch for label, x in zip(labels, centers, strict=True)
    ):
        return list(labels)
    matches = [min(labels, key=lambda label: abs(label.center_x - x)) for x in centers]
    return [
        label if abs(label.center_x - slot.center[0]) < max(0.45 * pitch, slot.width) else None
        for label, slot in zip(matches, slots, strict=True)
    ]


def match_labels_beside(slots: Sequence[Box], phrases: Sequence[TextRun]) -> list[TextRun | None]:
    """Return the label on the left of each of `slots`, or above it if no slot has one on its left."""
    texts = [phrase for phrase in phrases if not phrase.is_value or lexicon.is_year(phrase.text)]
    labels = _match_texts_beside(slots, texts)
    return labels if any(labels) else _match_texts_beside(slots, phrases)


def _match_texts_beside(slots: Sequence[Box], texts: Sequence[TextRun]) -> list[TextRun | None]:
    groups: list[list[TextRun]] = [[] for _ in slots]
    for phrase in texts:
        index = min(range(len(slots)), key=lambda i: abs(slots[i].center[1] - phrase.center_y))
        slot = slots[index]
        if phrase.center_x < slot.x0 and abs(slot.center[1] - phrase.center_y) < max(
            slot.height / 2, 1.1 * phrase.size
        ):
            groups[index].append(phrase)
    labels = [_merge_nearest_lines(group, slot) for group, slot in zip(groups, slots, strict=True)]
    if 2 * sum(label is not None for label in labels) >= len(slots):
        return labels
    return [
        next((p for p in texts if abs(p.x0 - slot.x0) < p.size and -0.3 < (slot.y0 - p.y1) / p.size < 0.7), None)
        for slot in slots
    ]


def extend_label(
    label: TextRun, phrases: Sequence[TextRun], is_downward: bool, max_gap: float = _MAX_LINE_GAP
) -> TextRun:
    """Return `label` with the lines that continue it below or above."""
    lines = [label]
    for phrase in sorted(phrases, key=lambda phrase: phrase.y0, reverse=not is_downward):
        last = lines[-1]
        gap = (phrase.y0 - last.y1 if is_downward else last.y0 - phrase.y1) / last.size

        if (
            -0.5 < gap < max_gap
            and measure_misalignment(last, phrase) < 0.6
            and abs(phrase.size - last.size) < 0.15 * last.size
        ):
            lines.append(phrase)
    return merge_phrases(lines if is_downward else lines[::-1])


def _split_at_slots(phrase: TextRun, centers: Sequence[float]) -> list[TextRun]:
    """Labels of narrow slots can be as close together as words."""
    is_rotated = phrase.y1 - phrase.y0 > min(1.2 * phrase.size, phrase.x1 - phrase.x0)
    if sum(phrase.x0 < x < phrase.x1 for x in centers) < 2 or is_rotated:
        return [phrase]
    groups = itertools.groupby(
        phrase.tokens, key=lambda token: min(centers, key=lambda x: abs(2 * x - token.x0 - token.x1))
    )
    return [create_phrase(list(tokens)) for _, tokens in groups]


def _merge_nearest_lines(phrases: Sequence[TextRun], slot: Box) -> TextRun | None:
    if not phrases:
        return None
    nearest = max(phrases, key=lambda phrase: phrase.x1)
    lines = [p for p in phrases if compute_overlap(p.x0, p.x1, nearest.x0, nearest.x1) > 0]
    centered = [line for line in lines if abs(line.center_y - slot.center[1]) < 0.25 * line.size]
    label = merge_phrases(sorted(lines, key=lambda line: line.y0))
    if abs(label.center_y - slot.center[1]) < 0.35 * label.size + 0.1 * slot.height:
        return label
    return centered[0] if centered else None


def is_category_axis(labels: Sequence[TextRun]) -> bool:
    """Whether `labels` are names, years or ordered integers. A row of other numbers belongs to a table."""
    if labels and all(label.text.isdecimal() for label in labels):
        numbers = [int(label.text) for label in labels]
        return all(lexicon.is_year(label.text) for label in labels) or (
            sorted(set(numbers)) in (numbers, numbers[::-1]) and len(numbers) > 2
        )
    names = [
        label
        for label in labels
        if not label.is_value and not all(lexicon.is_number(token.text) for token in label.tokens) and label.text != "$"
    ]
    return len(names) > max(0.5 * len(labels), 1)


def _is_axis_title(
    line: TextRun, lower: Sequence[TextRun], labels: Sequence[TextRun], centers: Sequence[float]
) -> bool:
    """Whether `line` is alone below the middle of the axis, and is not the next line of the label above it."""
    above = min(labels, key=lambda label: abs(label.center_x - line.center_x))
    fits_one_line = above.x1 - above.x0 + line.x1 - line.x0 < 0.9 * (centers[-1] - centers[0]) / max(
        len(centers) - 1, 1
    )
    return (
        abs(line.center_x - (centers[0] + centers[-1]) / 2) < line.size
        and not any(other is not line and abs(other.center_y - line.center_y) < 0.5 * line.size for other in lower)
        and line.tokens[0].word_index != above.tokens[-1].word_index + 1
        and (fits_one_line or line.y0 - above.y1 > 0.05 * line.size)
    )
