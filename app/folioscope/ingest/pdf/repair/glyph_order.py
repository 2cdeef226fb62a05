"""Rebuilds a line from the positions of its glyphs, where PDFium's order or spaces are unreliable.

That is so for complex scripts, whose clusters are several text objects with one /ActualText, and for lines whose
fallback fonts are drawn separately.
"""

import itertools
import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from folioscope.ingest.pdf.characters import LEFT, RIGHT, PageCharacters, Rect, enclose_rects, get_address, rotate_rect
from folioscope.ingest.pdf.page_objects import PageObjects, get_span_id
from folioscope.ingest.pdf.repair.right_to_left import RIGHT_TO_LEFT_CHAR

_LINE = re.compile(r"[^\r\n\x02]+")
_COMPLEX_SCRIPT = re.compile("[\u0900-\u109f\u1780-\u17ff]")  # Indic scripts, Thai, Lao, Tibetan, Myanmar and Khmer
_MIN_GAP_EM = 0.18
_MAX_BEARINGS_EM = 0.15  # gaps are measured between outlines
_MIN_CONFIRMING_GAP_EM = 0.1  # where PDFium has a space too


@dataclass(eq=False)
class _Cluster:
    indexes: list[int]
    left: float
    right: float
    follows_space: bool


class _ActualTextSpans:
    """The marked-content spans that replace the text of their objects."""

    def __init__(self, objects: PageObjects | None) -> None:
        self.span_ids: dict[int | None, int] = {}
        self.rects: dict[int, list[Rect]] = {}
        for handle, rect in zip(objects.list_text_handles(), objects.text_rects, strict=True) if objects else ():
            if (span_id := get_span_id(handle)) is not None:
                self.span_ids[get_address(handle)] = span_id
                self.rects.setdefault(span_id, []).append(rect)


def rebuild_lines(characters: PageCharacters, objects: PageObjects) -> None:
    text = characters.text
    spans = _ActualTextSpans(objects if _COMPLEX_SCRIPT.search(text) else None)
    replacements: list[tuple[int, str]] = []
    glyphs = characters.glyphs
    cells = characters.cells[glyphs]
    backward_jumps = glyphs[1:][cells[1:, RIGHT] < cells[:-1, LEFT]]
    for line in _LINE.finditer(text):
        start, end = line.span()
        first, last = np.searchsorted(backward_jumps, (start, end))
        if not (last - first or spans.rects) or RIGHT_TO_LEFT_CHAR.search(line[0]):
            continue
        line_glyphs = glyphs[slice(*np.searchsorted(glyphs, (start, end)))]
        is_complex = _COMPLEX_SCRIPT.search(line[0]) is not None
        if len(line_glyphs) > 1 and (is_complex or backward_jumps[first:last].max(initial=0) > line_glyphs[0]):
            clusters = _sort_clusters(characters, _build_clusters(characters, line_glyphs.tolist(), spans))
            clusters = _merge_repetitions(characters, clusters) if is_complex else clusters
            if _is_one_row(characters, clusters, max_overlap_em=1 if is_complex else 0.25):
                replacements += _write_line(characters, range(start, end), clusters, is_complex)
    characters.replace(replacements)


def _build_clusters(characters: PageCharacters, glyphs: list[int], spans: _ActualTextSpans) -> list[_Cluster]:
    clusters: list[_Cluster] = []
    seen_spans = set()
    previous = glyphs[0]
    for address, group in itertools.groupby(glyphs, characters.get_object_address):
        indexes = list(group)
        span_id = spans.span_ids.get(address)
        # PDFium repeats the text of a span whose objects it has interleaved with others.
        for unit in [[index] for index in indexes] if span_id is None else [] if span_id in seen_spans else [indexes]:
            follows_space = any(characters.parts[index].isspace() for index in range(previous + 1, unit[0]))
            left, _, right, _ = characters.cells[unit[0]].tolist()
            if span_id is not None:
                # PDFium's boxes cover only the first object of the span.
                characters.page_rects[unit] = rect = enclose_rects(np.array(spans.rects[span_id]))
                left, _, right, _ = rotate_rect(rect, int(characters.turns[unit[0]]))
                clusters.append(_Cluster(list(range(unit[0], unit[-1] + 1)), left, right, follows_space))
            elif clusters and _is_continuation(characters, previous, unit[0]):
                clusters[-1].indexes += unit
                clusters[-1].right = max(clusters[-1].right, right)
            else:
                clusters.append(_Cluster(unit, left, right, follows_space))
            previous = unit[-1]
        seen_spans.add(span_id)
    return clusters


def _sort_clusters(characters: PageCharacters, clusters: list[_Cluster]) -> list[_Cluster]:
    """Sort from left to right. A combining mark that is a cluster of its own joins the cluster that it is drawn on."""
    marks = [cluster for cluster in clusters if _is_mark(characters, cluster.indexes[0])]
    bases = sorted((cluster for cluster in clusters if cluster not in marks), key=lambda base: base.left + base.right)
    for mark in marks if bases else ():
        base = next((base for base in reversed(bases) if 2 * base.left < mark.left + mark.right), bases[0])
        base.indexes += mark.indexes
        base.right = max(base.right, mark.right)
    return bases or marks


def _is_mark(characters: PageCharacters, index: int) -> bool:
    return unicodedata.category(characters.text[index])[0] == "M"


def _merge_repetitions(characters: PageCharacters, clusters: list[_Cluster]) -> list[_Cluster]:
    """Typst can map each glyph of a cluster to its whole text. A true repetition has the same width and no overlap."""
    merged = clusters[:1]
    for cluster in clusters[1:]:
        last = merged[-1]
        texts = ["".join(characters.parts[index] for index in each.indexes) for each in (last, cluster)]
        overlap = min(last.right, cluster.right) - max(last.left, cluster.left)
        narrow, wide = sorted(each.right - each.left for each in (last, cluster))
        if texts[0] == texts[1] and (overlap > 0.4 * narrow or narrow < 0.8 * wide):
            last.left, last.right = min(last.left, cluster.left), max(last.right, cluster.right)
        else:
            merged.append(cluster)
    return merged


def _is_continuation(characters: PageCharacters, previous: int, index: int) -> bool:
    """Whether `index` is a combining mark near the glyph at `previous`, or another character of that glyph."""
    if _is_mark(characters, index):
        return bool(
            abs(characters.ink[index, LEFT] - characters.ink[previous, LEFT]) < 1.5 * characters.get_font_size(index)
        )
    return bool((characters.ink[index] == characters.ink[previous]).all())


def _is_one_row(characters: PageCharacters, clusters: list[_Cluster], max_overlap_em: float) -> bool:
    """False for stacked or overprinted text, such as a fraction, which has no order from left to right."""
    size = characters.get_font_size(clusters[0].indexes[0])
    baselines = [characters.get_origin(cluster.indexes[0])[1] for cluster in clusters]
    overlaps = (before.right - after.left for before, after in itertools.pairwise(clusters))
    return max(baselines) - min(baselines) < 0.6 * size and all(overlap < max_overlap_em * size for overlap in overlaps)


def _write_line(
    characters: PageCharacters, line: range, clusters: list[_Cluster], is_complex: bool
) -> list[tuple[int, str]]:
    """Reorder `line` as `clusters`, and return the replacements that set its spaces."""
    first = clusters[0].indexes[0]
    size, blank_rects = characters.get_font_size(first), characters.find_line_blanks(first)
    blanks = blank_rects[:, LEFT]
    # A wide blank object has several spaces, whose positions are unknown.
    has_explicit_spaces = (
        is_complex and len(characters.blank_rects) > 0 and (blank_rects[:, RIGHT] - blanks < 0.1 * size).all()
    )
    order = [index for cluster in clusters for index in cluster.indexes]
    unused = sorted(set(line) - set(order))
    characters.order[line.start : line.stop] = unused + order
    replacements = [(index, "") for index in unused]
    for before, after in itertools.pairwise(clusters):
        gap = (after.left - before.right) / size
        has_blank = ((blanks > before.left) & (blanks < (after.left + after.right) / 2)).any()
        is_kept = after.follows_space and 0 < after.indexes[0] - before.indexes[-1] <= 3
        min_gap = (_MIN_CONFIRMING_GAP_EM if is_kept else _MIN_GAP_EM) + _MAX_BEARINGS_EM * has_explicit_spaces
        is_drawn = is_kept and characters.has_drawn_space(before.indexes[-1], after.indexes[0])
        if has_blank or gap > min_gap or (is_drawn and (has_explicit_spaces or not is_complex)):
            replacements.append((after.indexes[0], f" {characters.parts[after.indexes[0]]}"))
    return replacements
