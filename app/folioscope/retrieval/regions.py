"""Finds the region of a page that best matches a query."""

import statistics

import numpy as np

from folioscope.domain.geometry import WHOLE_PAGE, Box, enclose_boxes
from folioscope.domain.layout import PageLayout
from folioscope.retrieval.passages import TermMatches
from folioscope.retrieval.references import parse_caption_anchor

_DECAY_LINES = 5  # a term's weight decays to 1/e at this distance
_MAX_CENTERS = 300


def find_best_region(page: PageLayout, matches: TermMatches, anchors: list[str]) -> Box:
    """Return a caption in `anchors`, else the lines with the highest term density, else the whole page."""
    for line_index, line in enumerate(page.lines if anchors else ()):
        if parse_caption_anchor(line) in anchors:
            return Box(*page.line_boxes[line_index].tolist())
    if not matches.by_line:
        return WHOLE_PAGE
    terms = sorted(matches.idf)
    has_term = np.array([[term in line_terms for term in terms] for line_terms in matches.by_line.values()])
    idf = np.array([matches.idf[term] for term in terms])
    boxes = page.line_boxes[list(matches.by_line)]
    centers = np.argsort(-(has_term @ idf), kind="stable")[:_MAX_CENTERS]
    distance = np.abs(boxes[centers, None, 1] - boxes[None, :, 1]) / statistics.median(page.heights.tolist())
    proximity = np.exp(-distance / _DECAY_LINES)
    density = sum(idf[term] * proximity[:, has_term[:, term]].max(axis=1) for term in range(len(terms)))
    best = int(np.argmax(density))
    center = Box(*boxes[centers[best]].tolist())
    # Adjacent lines continue the best line's sentence, unless they are in another column.
    is_adjacent = (distance[best] < 1.8) & (boxes[:, 0] < center.x1) & (boxes[:, 2] > center.x0)
    return enclose_boxes([center, *(Box(*box) for box in boxes[is_adjacent].tolist())])
