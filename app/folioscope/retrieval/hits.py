"""Builds the search hits for ranked pages."""

import functools
import statistics
from collections.abc import Sequence

from folioscope.domain.corpus import Hit
from folioscope.domain.geometry import Box
from folioscope.domain.layout import PageLayout
from folioscope.domain.pages import PageRef
from folioscope.retrieval.passages import find_term_matches, select_passages
from folioscope.retrieval.references import parse_query_anchors
from folioscope.retrieval.regions import find_best_region

_PASSAGE_WORDS = 110
_MIN_RERANKED_PAGES, MAX_RERANKED_PAGES = 3, 8
_MAX_RERANKED_SCORE_GAP = 1.25  # in standard deviations; the reranker seldom promotes a page from further behind


class MatchedPage:
    def __init__(self, source: PageRef, page: PageLayout, query: str) -> None:
        self.source, self._page, self._query, self._matches = source, page, query, find_term_matches(page, query)
        self.passages = select_passages(page, self._matches, length=_PASSAGE_WORDS) or [""]

    def build_hit(self, score: float) -> Hit:
        region = find_best_region(self._page, self._matches, _parse_caption_anchors(self._query))
        return build_region_hit(self.source, self._page, region, self.passages[0], score)


def build_region_hit(source: PageRef, page: PageLayout, region: Box, text: str, score: float) -> Hit:
    heights = page.heights[page.mask_words_inside(region)].tolist()
    return Hit(
        source=source,
        score=round(score, 4),
        region=region,
        text=text,
        size=page.size,
        line_height=round(statistics.median(heights or [1.0]), 5),
        label=page.label,
    )


def count_reranked_pages(scores: Sequence[float]) -> int:
    """Return how many of the leading pages are worth reranking. `scores` are fused scores, best first."""
    return sum(
        rank < _MIN_RERANKED_PAGES or scores[0] - score <= _MAX_RERANKED_SCORE_GAP
        for rank, score in enumerate(scores[:MAX_RERANKED_PAGES])
    )


def promote_pages(
    ranked: Sequence[tuple[MatchedPage, float]], promoted: Sequence[MatchedPage], rank_index: int
) -> list[tuple[MatchedPage, float]]:
    """Insert `promoted` at `rank_index` (at least 1) with the preceding page's score, unless they rank higher."""
    leading = list(ranked[:rank_index])
    leading_sources = {page.source for page, _ in leading}
    inserted = {page.source: (page, leading[-1][1]) for page in promoted if page.source not in leading_sources}
    return [*leading, *inserted.values(), *(item for item in ranked[rank_index:] if item[0].source not in inserted)]


@functools.lru_cache(maxsize=1)  # for the hits of one search
def _parse_caption_anchors(query: str) -> list[str]:
    return [anchor for anchor in parse_query_anchors(query) if not anchor.startswith("page:")]
