"""How well a set of pages matches the gold pages: `cov` and `cmp` of SCoRE's reward."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from folioscope.domain.answers import LedgerEntry
from folioscope.domain.pages import PageRef


class PageKey(NamedTuple):
    document_id: str
    number: int

    @staticmethod
    def from_ref(source: PageRef) -> "PageKey":
        return PageKey(source.document_id, source.page)


def collect_pages(entries: Iterable[LedgerEntry]) -> frozenset[PageKey]:
    """The distinct pages of `entries`."""
    return frozenset(PageKey.from_ref(entry.spot.source) for entry in entries)


def compute_coverage(pages: Set[PageKey], gold: Set[PageKey]) -> float | None:
    """The fraction of `gold` that is in `pages`. None if `gold` is empty."""
    return len(pages & gold) / len(gold) if gold else None


def compute_compactness(pages: Set[PageKey], gold: Set[PageKey]) -> float | None:
    """The fraction of `pages` that is in `gold`: 0 if `pages` is empty, and None if `gold` is empty."""
    return len(pages & gold) / max(len(pages), 1) if gold else None
