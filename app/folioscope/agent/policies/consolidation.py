"""Consolidation: reloads the ledger's images, then filters and orders the entries into the evidence chain."""

from folioscope.agent.episode import Episode
from folioscope.agent.evidence.ledger import Ledger, select_entries
from folioscope.agent.protocols import Strategy


def consolidate_ledger(episode: Episode, strategy: Strategy, ledger: Ledger) -> Ledger:
    if len(ledger) < 2 or not episode.options.uses("consolidation"):
        return ledger
    chain = select_entries(ledger, strategy.order_evidence(episode, strategy.load_evidence(episode, ledger)))
    episode.note("consolidated", f"Kept {len(chain)} of {len(ledger)} entries.", chain=[e.number for e in chain])
    return chain
