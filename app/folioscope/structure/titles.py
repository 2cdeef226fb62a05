"""Finds the title of a table, chart or form, and the other text that applies to all of its values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from folioscope.domain.elements import Label
from folioscope.domain.geometry import Box
from folioscope.structure import lexicon
from folioscope.structure.blocks import Block
from folioscope.structure.phrases import TextRun, compute_overlap, create_phrase
from folioscope.structure.units import parse_measure

_INTRODUCTION = re.compile(r":$|\b(?:following|as follows|below|table|chart)\b", re.IGNORECASE)
_NOTE = re.compile(r"(?:notes?|sources?)\b|[*\u2020]|\(\w\)", re.IGNORECASE)
_EXHIBIT_NUMBER = re.compile(r"exhibit [\w.]+", re.IGNORECASE)
_MAX_BLOCK_COUNT = 6
_MAX_CAPTION_GAP = 4  # in line heights


class Titles(NamedTuple):
    title: Label | None = None
    context: tuple[Label, ...] = ()


def is_table_caption(block: Block) -> bool:
    return block.kind == "caption" and block.text.text.lower().startswith("tab")


def find_titles(bounds: Box, blocks: Sequence[Block], others: Sequence[Box], page: int, is_table: bool) -> Titles:
    """`others` are the bounds of the page's tables and charts. The search upward ends at the nearest of them."""
    above = _list_blocks_above(bounds, blocks, others)
    below = _find_block_below(bounds, blocks)
    title: TextRun | None = None
    context: list[TextRun] = []
    has_passed_paragraph = False
    for block in above[:_MAX_BLOCK_COUNT]:
        if block.kind == "caption":
            if title and _EXHIBIT_NUMBER.fullmatch(block.text.text):
                context.append(block.text)
            elif not has_passed_paragraph and _is_own_caption(block, bounds, others, is_table):
                context += [title] if title else []
                title = block.text
            break
        if title:
            if block.kind == "heading" and title.y0 - block.text.y1 < 1.2 * title.size:
                context.append(block.text)
                continue
            break
        if block.kind == "heading" or (not is_table and block is above[0] and _is_chart_title(block, bounds, above)):
            title = block.text
        elif len(block.lines) <= 3 and len(block.text.tokens) <= 30 and not block.text.text.endswith("."):
            is_distant = bool(context) and context[-1].y0 - block.text.y1 > _MAX_CAPTION_GAP * block.text.size
            context += [] if has_passed_paragraph or is_distant else [block.text]
        else:
            sentence = _extract_last_sentence(block.text)
            is_relevant = _INTRODUCTION.search(sentence.text) or parse_measure(sentence.text).scale
            context += [sentence] if is_relevant and not has_passed_paragraph else []
            has_passed_paragraph = True
    has_caption = title is not None and lexicon.CAPTION.match(title.text)
    if below and below.kind == "caption" and not has_caption and _is_own_caption(below, bounds, others, is_table):
        title, context = below.text, [phrase for phrase in context[:1] if bounds.y0 - phrase.y1 < 2 * phrase.size]
    elif below and below.kind == "paragraph" and len(below.lines) == 1 and parse_measure(below.text.text).scale:
        is_note = below.text.text[-1] != ":" and not lexicon.has_digit(below.text.text.replace("000", ""))
        context[:0] = [below.text] if is_note else []
    if title is None and context and not context[-1].text.startswith("(") and not context[-1].text.endswith((":", ".")):
        title = context.pop()
    return Titles(title.to_label(page) if title else None, tuple(phrase.to_label(page) for phrase in reversed(context)))


def remove_other_panel_titles(blocks: Sequence[Block], panel: Box, panels: Sequence[Box]) -> list[Block]:
    """Remove each block that is level with another, and is nearer to a chart beside `panel` than to `panel`."""
    beside = [box for box in panels if box != panel and compute_overlap(box.y0, box.y1, panel.y0, panel.y1) > 0]

    def is_own(block: Block) -> bool:
        own, *others = (compute_overlap(box.x0, box.x1, block.text.x0, block.text.x1) for box in (panel, *beside))
        return all(own >= other for other in others)

    if not beside:
        return list(blocks)
    own_ys = [block.text.center_y for block in blocks if is_own(block)]
    return [b for b in blocks if is_own(b) or not any(abs(b.text.center_y - y) < 0.5 * b.text.size for y in own_ys)]


def _is_chart_title(block: Block, bounds: Box, above: Sequence[Block]) -> bool:
    """Whether `block` is a plain line that is centered above a chart, and is not the subtitle of another line."""
    text = block.text
    if len(block.lines) > 1 or text.text[0] in "(%" or text.text[-1] in ".:" or bounds.y0 - text.y1 > 8 * text.size:
        return False
    is_subtitle = len(above) > 1 and text.y0 - above[1].text.y1 < 1.5 * text.size
    return not is_subtitle and abs(text.center_x - bounds.center[0]) < 0.1 * bounds.width


def _overlaps_horizontally(first: Box, second: Box) -> bool:
    return compute_overlap(first.x0, first.x1, second.x0, second.x1) > 0


def _list_blocks_above(bounds: Box, blocks: Sequence[Block], others: Sequence[Box]) -> list[Block]:
    """Return the blocks above `bounds`, nearest first."""
    limit = max(
        (box.y1 for box in others if box.y1 <= bounds.y0 + 2 and _overlaps_horizontally(box, bounds)), default=-1.0
    )
    beside = [
        box
        for box in others
        if compute_overlap(box.y0, box.y1, bounds.y0, bounds.y1) > 0 and not _overlaps_horizontally(box, bounds)
    ]
    beside += [b.text.bounds for b in blocks if len(b.lines) > 3 and b.text.y0 < bounds.y1 and b.text.y1 > bounds.y0]
    above = []
    for block in blocks:
        box = block.text.bounds
        if (
            block.kind in ("header", "footer")
            or not limit < block.text.center_y < bounds.y0
            or box.y1 > bounds.y0 + block.text.size
        ):
            continue
        is_at_margin = len(block.lines) == 1 and box.x1 < bounds.x0 and bounds.y0 - box.y1 < 2 * block.text.size
        can_be_offset = not beside and (is_at_margin or block.kind in ("heading", "caption"))
        if not _overlaps_horizontally(box, bounds) and not can_be_offset:
            continue
        if not (limit > 0 and _NOTE.match(block.text.text)):
            above.append(block)
    return sorted(above, key=lambda block: -block.text.y1)


def _find_block_below(bounds: Box, blocks: Sequence[Block]) -> Block | None:
    below = [
        block
        for block in blocks
        if -2 < block.text.y0 - bounds.y1 < _MAX_CAPTION_GAP * block.text.size
        and _overlaps_horizontally(block.text.bounds, bounds)
    ]
    return min(below, key=lambda block: (block.kind != "caption", block.text.y0), default=None)


def _is_own_caption(caption: Block, bounds: Box, others: Sequence[Box], is_table: bool) -> bool:
    """Whether `caption` names this kind of element, and no other element is nearer to it."""
    if is_table_caption(caption) != is_table and not caption.text.text.lower().startswith("exhibit"):
        return False

    def measure_gap(box: Box) -> float:
        return -compute_overlap(box.y0, box.y1, caption.text.y0, caption.text.y1)

    rivals = [
        box
        for box in others
        if _overlaps_horizontally(box, caption.text.bounds) and _overlaps_horizontally(box, bounds)
    ]
    return all(measure_gap(bounds) <= measure_gap(box) for box in rivals)


def _extract_last_sentence(text: TextRun) -> TextRun:
    tokens = text.tokens
    starts = [
        index
        for index in range(1, len(tokens))
        if tokens[index - 1].text.endswith(".") and tokens[index].text[0].isupper() and len(tokens[index - 1].text) > 4
    ]
    if not starts:
        return text
    sentence = create_phrase(tokens[starts[-1] :])
    sentence.text = " ".join(token.text for token in sentence.tokens)
    return sentence
