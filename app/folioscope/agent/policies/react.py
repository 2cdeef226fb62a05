"""The ReAct baseline: think, search, repeat. The history is never pruned."""

from dataclasses import dataclass

from folioscope.agent.episode import Episode
from folioscope.agent.evidence.ledger import Ledger, append_entry
from folioscope.agent.policies.base import BasePolicy
from folioscope.agent.protocols import Strategy
from folioscope.domain.answers import Conclusion
from folioscope.domain.corpus import PageRegion

_PAGES_PER_SEARCH, _CANDIDATE_COUNT = 3, 10


@dataclass(frozen=True)
class ReactState:
    results: tuple[tuple[PageRegion, ...], ...] = ()
    """The pages returned by each search."""
    replies: tuple[str, ...] = ()
    is_done: bool = False

    @property
    def regions(self) -> list[PageRegion]:
        return [region for result in self.results for region in result]


class ReactPolicy(BasePolicy[Strategy]):
    def start(self, episode: Episode) -> ReactState:
        return self._search_pages(episode, ReactState(), episode.question)

    def step(self, episode: Episode, state: ReactState) -> ReactState:
        react_step = self.strategy.choose_action(episode, state.results, state.replies)
        episode.note("thought", react_step.thought)
        state = ReactState(state.results, (*state.replies, react_step.model_dump_json()))
        if react_step.action == "answer" or episode.exhausted_budget:  # skip a search that no turn would read
            return ReactState(state.results, state.replies, is_done=react_step.action == "answer")
        return self._search_pages(episode, state, react_step.query.strip() or episode.question)

    def finish(self, episode: Episode, state: ReactState) -> Conclusion:
        ledger: Ledger = ()
        for region in state.regions:
            ledger = append_entry(ledger, region, "")
        chain = ledger[-self.strategy.limit_pages_per_prompt(episode.options.max_images) :]
        return self.answer_from_chain(episode, ledger, chain)

    def _search_pages(self, episode: Episode, state: ReactState, query: str) -> ReactState:
        seen = {region.source for region in state.regions}
        unseen = [hit for hit in episode.search(query, _CANDIDATE_COUNT) if hit.source not in seen]
        new_regions = tuple(
            map(self.strategy.select_region, unseen[: self.strategy.limit_pages_per_prompt(_PAGES_PER_SEARCH)])
        )
        can_retry = seen and self.strategy.follows_instructions  # with another query
        return ReactState((*state.results, new_regions), state.replies, is_done=not (new_regions or can_retry))
