"""The ledger: an append-only list of relevant observations and their source regions."""

from collections.abc import Iterable, Sequence

from folioscope.agent.episode import Episode
from folioscope.domain.answers import LedgerEntry
from folioscope.domain.corpus import PageRegion

Ledger = tuple[LedgerEntry, ...]


def append_entry(ledger: Ledger, region: PageRegion, observation: str, probability: float | None = None) -> Ledger:
    return (*ledger, LedgerEntry(number=len(ledger) + 1, spot=region, observation=observation, probability=probability))


def record_observation(
    episode: Episode,
    ledger: Ledger,
    region: PageRegion,
    observation: str,
    *,
    relevant: bool,
    probability: float | None = None,
) -> Ledger:
    """Record the relevance judgment, and append `observation` to `ledger` if it is relevant."""
    if relevant or not episode.options.uses("relevance"):
        episode.note("kept", observation, region.source, entry=len(ledger) + 1)
        return append_entry(ledger, region, observation, probability)
    episode.note("rejected", observation, region.source)
    return ledger


def select_entries(ledger: Sequence[LedgerEntry], numbers: Iterable[int]) -> Ledger:
    """Return the entries with the given `numbers`, in that order and without duplicates."""
    by_number = {entry.number: entry for entry in ledger}
    return tuple(by_number[number] for number in dict.fromkeys(numbers) if number in by_number)


def validate_entry_numbers(ledger: Sequence[LedgerEntry], numbers: Iterable[int]) -> str | None:
    """Return a validation message for the reader if `numbers` refers to an entry outside `ledger`."""
    valid_numbers = [entry.number for entry in ledger]
    return f"Use only the entries {valid_numbers}." if set(numbers) - set(valid_numbers) else None
