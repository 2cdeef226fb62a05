"""SCoRE (arXiv 2609.15800): explore with a text ledger and a short window of images, consolidate, then answer."""

from dataclasses import dataclass, replace

from folioscope.agent.decisions import Turn
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.ledger import Ledger, record_observation
from folioscope.agent.policies.base import BasePolicy
from folioscope.agent.policies.consolidation import consolidate_ledger
from folioscope.agent.protocols import Strategy
from folioscope.domain.answers import Conclusion
from folioscope.domain.corpus import PageRegion

CANDIDATE_COUNT = 10


@dataclass(frozen=True)
class ScoreState:
    pending: PageRegion | None
    """The region for the next turn, or None if the search had no unseen page."""
    ledger: Ledger = ()
    history: tuple[Turn, ...] = ()
    is_done: bool = False


class ScorePolicy(BasePolicy[Strategy]):
    def start(self, episode: Episode) -> ScoreState:
        first = self._find_unseen_region(episode, episode.question, ())
        return ScoreState(first, is_done=first is None)

    def step(self, episode: Episode, state: ScoreState) -> ScoreState:
        turn = self.strategy.take_turn(episode, state.pending, state.ledger, state.history)
        ledger, history = state.ledger, (*state.history, turn)
        if turn.region:
            ledger = record_observation(
                episode, ledger, turn.region, turn.observation, relevant=turn.relevant, probability=turn.probability
            )
        state = replace(state, ledger=ledger, history=history)
        if turn.action == "consolidate":
            return replace(state, is_done=True)
        return replace(
            state,
            pending=turn.zoom_region
            or self._find_unseen_region(episode, turn.query.strip() or episode.question, history),
        )

    def finish(self, episode: Episode, state: ScoreState) -> Conclusion:
        chain = consolidate_ledger(episode, self.strategy, state.ledger)
        return self.answer_from_chain(episode, state.ledger, chain)

    def _find_unseen_region(self, episode: Episode, query: str, history: tuple[Turn, ...]) -> PageRegion | None:
        seen = {turn.region.source for turn in history if turn.region}
        hit = next((hit for hit in episode.search(query, CANDIDATE_COUNT) if hit.source not in seen), None)
        if hit is None:
            episode.note("exhausted", f"No unseen page is left for: {query}")
        return self.strategy.select_region(hit) if hit else None
