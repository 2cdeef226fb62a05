"""Ledger entries with their images re-rendered for a prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from folioscope.agent.episode import Episode
from folioscope.domain.answers import LedgerEntry
from folioscope.domain.corpus import PageRegion, RenderedRegion


@dataclass(frozen=True)
class EvidenceItem:
    entry: LedgerEntry
    view: RenderedRegion
    """The rendering of the entry's region."""
    images: tuple[RenderedRegion, ...]
    """The entry's page and crop, except those that an earlier item already includes."""


def load_evidence_items(
    episode: Episode,
    entries: Sequence[LedgerEntry],
    list_regions: Callable[[PageRegion], list[PageRegion]] = lambda region: [region],
) -> list[EvidenceItem]:
    """Load the entries that fit in `max_images`, in order. `list_regions` gives the regions to show for each."""
    items: list[EvidenceItem] = []
    shown_regions: set[PageRegion] = set()
    for entry in entries:
        new_regions = [region for region in dict.fromkeys(list_regions(entry.spot)) if region not in shown_regions]
        if len(shown_regions) + len(new_regions) > episode.options.max_images:
            episode.note("left_out", "There is no room for its images.", entry.spot.source, entry=entry.number)
            continue
        shown_regions.update(new_regions)
        items.append(
            EvidenceItem(entry, episode.view(entry.spot), tuple(episode.view(region) for region in new_regions))
        )
    return items
