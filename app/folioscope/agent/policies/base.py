from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from folioscope.agent.episode import Episode
from folioscope.agent.protocols import Strategy, Verifier
from folioscope.agent.verification.conclusions import build_conclusion
from folioscope.domain.answers import Conclusion, LedgerEntry

StrategyT = TypeVar("StrategyT", bound=Strategy)


@dataclass(frozen=True)
class BasePolicy(Generic[StrategyT]):
    strategy: StrategyT
    verifier: Verifier

    def answer_from_chain(
        self, episode: Episode, ledger: Sequence[LedgerEntry], chain: Sequence[LedgerEntry]
    ) -> Conclusion:
        return build_conclusion(episode, self.verifier, self.strategy.write_draft(episode, chain), ledger, chain)
