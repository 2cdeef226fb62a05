"""The single-pass baseline: search once, and answer from the top pages."""

from dataclasses import dataclass

from folioscope.agent.episode import Episode
from folioscope.agent.evidence.ledger import Ledger, append_entry
from folioscope.agent.policies.base import BasePolicy
from folioscope.agent.protocols import Strategy
from folioscope.domain.answers import Conclusion

_PAGE_COUNT = 5


@dataclass(frozen=True)
class SingleState:
    ledger: Ledger
    is_done: bool = False


class SinglePolicy(BasePolicy[Strategy]):
    def start(self, episode: Episode) -> SingleState:
        ledger: Ledger = ()
        for hit in episode.search(episode.question, self.strategy.limit_pages_per_prompt(_PAGE_COUNT)):
            ledger = append_entry(ledger, self.strategy.select_region(hit), "")
        return SingleState(ledger)

    def step(self, episode: Episode, state: SingleState) -> SingleState:
        return SingleState(state.ledger, is_done=True)

    def finish(self, episode: Episode, state: SingleState) -> Conclusion:
        return self.answer_from_chain(episode, state.ledger, state.ledger)
