"""TAEC (arXiv 2609.37349): open requirement slots drive admission, memory exposure and pixel allocation."""

from folioscope.agent.episode import Episode
from folioscope.agent.evidence.memory import select_top_items
from folioscope.agent.policies.base import BasePolicy
from folioscope.agent.policies.taec.exploration import Exploration, advance_exploration, start_exploration
from folioscope.agent.protocols import Strategy
from folioscope.domain.answers import Conclusion

_CHAIN_LENGTH = 5


class TaecPolicy(BasePolicy[Strategy]):
    def start(self, episode: Episode) -> Exploration:
        return start_exploration(episode, self.strategy)

    def step(self, episode: Episode, state: Exploration) -> Exploration:
        return advance_exploration(episode, self.strategy, state)

    def finish(self, episode: Episode, state: Exploration) -> Conclusion:
        chain = tuple(item.entry for item, _ in select_top_items(state.graph, _CHAIN_LENGTH))
        return self.answer_from_chain(episode, state.ledger, chain)
