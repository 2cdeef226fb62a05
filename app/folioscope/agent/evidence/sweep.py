"""A sweep: the items that a range of pages has, for a count, a list or an extreme."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from folioscope.agent.evidence.items import EvidenceItem
from folioscope.domain.answers import Coverage
from folioscope.domain.corpus import RenderedRegion
from folioscope.domain.geometry import Box
from folioscope.text.numbers import parse_quantity
from folioscope.text.tokens import split_tokens

DistinctKey = Literal["occurrence", "name", "page", "document"]
EnumerationKind = Literal["count", "list", "largest", "smallest", "sum"]


@dataclass(frozen=True)
class SweepRequest:
    criterion: str
    """What one item is. If it is empty, each occurrence of `phrase` is an item, and no model is asked."""
    version_id: str | None = None
    page_range: tuple[int, int] | None = None
    phrase: str = ""
    is_visual: bool = False
    distinct: DistinctKey = "occurrence"


@dataclass(frozen=True)
class FoundItem:
    """An item as the reader reports it, before its page has a ledger entry."""

    name: str
    value: str
    quote: str
    box: Box | None
    view: RenderedRegion
    is_image_shown: bool


@dataclass(frozen=True)
class BatchFindings:
    items: tuple[FoundItem, ...]
    starts_earlier: bool = False
    ends_later: bool = False
    is_truncated: bool = False


@dataclass(frozen=True)
class SweepItem:
    name: str
    value: str
    """The number to compare or add, if any."""
    quote: str
    box: Box | None
    evidence: EvidenceItem
    is_image_shown: bool


@dataclass(frozen=True)
class Sweep:
    request: SweepRequest
    items: tuple[SweepItem, ...]
    coverage: Coverage
    extent: str
    """The pages that it was to cover, in words."""
    gap: str | None
    """Why items may be missing."""
    has_dropped_values: bool = False
    """Whether a page or document had several values, of which `items` has only the first."""


@dataclass(frozen=True)
class Enumeration:
    """The items of a sweep that an answer is derived from."""

    kind: EnumerationKind | None
    """None if the sweep is only a step towards the answer."""
    sweep: Sweep
    items: tuple[SweepItem, ...]
    """Without `exclusions`, and with the items that the reader added."""
    exclusions: tuple[str, ...] = ()
    added_count: int = 0
    """The last of `items` are added ones. They are also among the draft's claims, and are verified there."""


def remove_duplicates(
    items: Iterable[SweepItem], distinct: DistinctKey, *, compares_values: bool = True
) -> tuple[SweepItem, ...]:
    """With `compares_values`, items of one name are distinct if their values differ."""

    def build_key(index: int, item: SweepItem) -> Hashable:
        source, quantity = item.evidence.view.spot.source, parse_quantity(item.value)
        name, value = tuple(split_tokens(item.name)) or item.name, quantity.value if quantity else item.value
        keys = {"occurrence": index, "page": source, "document": source.version_id}
        return (name, value if compares_values else None) if distinct == "name" else keys[distinct]

    unique: dict[Hashable, SweepItem] = {}
    for index, item in enumerate(items):
        unique.setdefault(build_key(index, item), item)
    return tuple(unique.values())
