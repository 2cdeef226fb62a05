"""What the reader of `auto` is shown in one call, and what it replies."""

from dataclasses import dataclass, field, replace
from typing import Literal

from folioscope.agent.decisions import Draft
from folioscope.agent.evidence.ledger import Ledger, append_entry
from folioscope.agent.evidence.sweep import EnumerationKind, Sweep, SweepRequest
from folioscope.domain.answers import LedgerEntry
from folioscope.domain.corpus import Hit, PageRegion, RenderedRegion, ScopeSummary
from folioscope.domain.geometry import Box
from folioscope.domain.pages import PageRef

Outcome = Literal["answer", "conflict", "more", "false_premise", "absent"]
RequestAction = Literal["open", "zoom", "thumbnails", "search", "find"]
OVERVIEW_PIXELS = 401_408
"""SCoRE's image size. It shows layout and large print; the page's text supplies the small print."""


@dataclass(frozen=True)
class PageDisplay:
    """How much of a region one prompt shows."""

    region: PageRegion
    max_pixels: int
    max_chars: int
    focus: tuple[Box, ...] = ()
    """Text is kept by its distance from these boxes."""


@dataclass(frozen=True)
class Workspace:
    scope: ScopeSummary
    ledger: Ledger = ()
    """One entry for each region that has been displayed or has a sweep item."""
    displays: tuple[PageDisplay, ...] = ()
    thumbnails: RenderedRegion | None = None
    other_hits: tuple[Hit, ...] = ()
    history: tuple[str, ...] = ()
    screened: frozenset[PageRef] = field(default_factory=frozenset)
    sweep: Sweep | None = None
    failure: str = ""
    """Why the previous answer was rejected."""

    def add_regions(self, *regions: PageRegion) -> "Workspace":
        ledger = self.ledger
        known = {entry.spot for entry in ledger}
        for region in (region for region in dict.fromkeys(regions) if region not in known):
            ledger = append_entry(ledger, region, "")
        return replace(self, ledger=ledger)

    def add_displays(self, *displays: PageDisplay) -> "Workspace":
        """A later display of a region replaces an earlier one."""
        merged = {display.region: display for display in (*self.displays, *displays)}
        return replace(self.add_regions(*merged), displays=tuple(merged.values()))

    def add_history(self, line: str) -> "Workspace":
        return replace(self, history=(*self.history, line))

    def get_entry(self, region: PageRegion) -> LedgerEntry:
        return next(entry for entry in self.ledger if entry.spot == region)


@dataclass(frozen=True)
class PageRequest:
    action: RequestAction
    text: str = ""
    version_id: str | None = None
    pages: tuple[int, ...] = ()
    zoom_region: PageRegion | None = None


@dataclass(frozen=True)
class Reading:
    outcome: Outcome
    note: str
    draft: Draft
    """Without an answer, its claims are what has been found so far."""
    requests: tuple[PageRequest, ...] = ()
    sweep_request: SweepRequest | None = None
    enumeration_kind: EnumerationKind | None = None
    exclusions: tuple[tuple[int, str], ...] = ()
    """The index of each item of the workspace's sweep that does not count, and why."""
    added_claims: tuple[int, ...] = ()
    """The indexes of claims that are items which the sweep missed."""
