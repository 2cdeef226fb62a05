"""The graph of searches and observations, and its adaptive exposure in prompts (TAEC section 3.3)."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from folioscope.domain.answers import LedgerEntry

NodeOutcome = Literal["open", "resolved", "failed"]
MAX_SLOTS = 4
_PAGE_DECAY, _CROP_DECAY = 0.1, 0.05  # per node of age. The first is VimRAG's, the second ours; text does not decay.
_FEEDBACK_WEIGHT = 0.3  # VimRAG's weight of the child nodes' energy
_UNCOMPRESSED_NODE_COUNT = 1


@dataclass(frozen=True)
class MemoryItem:
    """A ledger entry whose image can be included in later prompts."""

    entry: LedgerEntry
    priority: float
    """From 1 to 5."""
    detail: float
    """The benefit from higher resolution, from 0 to 1."""


@dataclass(frozen=True)
class SearchNode:
    """One search and its result. Nodes are numbered from 1 in creation order."""

    parent: int
    """0 for the question itself."""
    query: str
    summary: str
    outcome: NodeOutcome
    items: tuple[MemoryItem, ...]


def compute_energies(graph: Sequence[SearchNode]) -> list[tuple[MemoryItem, float]]:
    """Compute VimRAG's energy of each item. It decays with age and grows with the child nodes of the item's node."""
    energies_by_node: dict[int, list[float]] = {}
    for number, node in reversed(list(enumerate(graph, 1))):
        children = [child for child, other in enumerate(graph, 1) if other.parent == number]
        feedback = _FEEDBACK_WEIGHT * sum(
            statistics.fmean(energies_by_node[child]) for child in children if energies_by_node[child]
        )
        energies_by_node[number] = [
            item.priority / 5 * (1 + len(children)) * math.exp(-_get_decay_rate(item) * (len(graph) - number))
            + feedback
            for item in node.items
        ]
    return [pair for n, node in enumerate(graph, 1) for pair in zip(node.items, energies_by_node[n], strict=True)]


def select_top_items(graph: Sequence[SearchNode], count: int) -> list[tuple[MemoryItem, float]]:
    return sorted(compute_energies(graph), key=lambda pair: -pair[1])[:count]


def format_nodes(graph: Sequence[SearchNode], *, adaptive: bool) -> list[str]:
    """Format each node for a prompt: in full if open, one sentence if resolved, a placeholder if failed."""
    lines = []
    for number, node in enumerate(graph, 1):
        outcome = node.outcome if adaptive and number <= len(graph) - _UNCOMPRESSED_NODE_COUNT else "open"
        notes = "".join(f" [entry {item.entry.number}] {item.entry.observation}" for item in node.items)
        description = {
            "open": node.summary + notes,
            "resolved": re.split(r"(?<=[.!?])\s", node.summary, maxsplit=1)[0],
            "failed": "nothing useful.",
        }[outcome]
        lines.append(f'Search {number} (after {node.parent}) for "{node.query}": {description}')
    return lines


def _get_decay_rate(item: MemoryItem) -> float:
    return _PAGE_DECAY if item.entry.spot.is_page else _CROP_DECAY
