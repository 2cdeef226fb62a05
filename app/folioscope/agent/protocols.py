"""A policy owns control flow, a strategy owns how the reader is asked, and a verifier decides a claim's verdict."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from folioscope.agent.decisions import Draft, PageReview, ReactStep, Turn
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.items import EvidenceItem
from folioscope.agent.evidence.ledger import Ledger
from folioscope.agent.evidence.memory import SearchNode
from folioscope.agent.verification.claims import LocatedClaim, Verification
from folioscope.domain.answers import Conclusion, LedgerEntry
from folioscope.domain.corpus import Hit, PageRegion
from folioscope.domain.events import FollowUpEvent
from folioscope.text.follow_ups import StandaloneQuestion


class PolicyState(Protocol):
    @property
    def is_done(self) -> bool: ...


S = TypeVar("S", bound=PolicyState)


class Policy(Protocol[S]):
    """States are immutable, so a step whose prompt overflowed the context can be retried."""

    def start(self, episode: Episode) -> S:
        """Run the first search. It is never left to the reader, which would often skip it."""

    def step(self, episode: Episode, state: S) -> S: ...

    def finish(self, episode: Episode, state: S) -> Conclusion:
        """Conclude from the evidence so far, whether or not the state is done."""


class Strategy(Protocol):
    follows_instructions: bool
    """Whether the reader rewrites queries and formats lists as it is told."""

    def select_region(self, hit: Hit) -> PageRegion:
        """Return the region of the hit's page to show to the reader."""

    def limit_pages_per_prompt(self, requested: int) -> int: ...

    def limit_pages_per_review(self, episode: Episode, requested: int) -> int: ...

    def load_evidence(self, episode: Episode, entries: Sequence[LedgerEntry]) -> list[EvidenceItem]: ...

    def take_turn(
        self, episode: Episode, region: PageRegion | None, ledger: Ledger, history: Sequence[Turn]
    ) -> Turn: ...

    def order_evidence(self, episode: Episode, items: Sequence[EvidenceItem]) -> list[int]:
        """Return the numbers of the entries to keep, in reasoning order."""

    def choose_action(
        self, episode: Episode, results: Sequence[Sequence[PageRegion]], replies: Sequence[str]
    ) -> ReactStep:
        """`results` holds the pages of each search, and `replies` the thought after each but the last."""

    def list_slots(self, episode: Episode) -> list[str]: ...

    def review_pages(
        self,
        episode: Episode,
        query: str,
        regions: Sequence[PageRegion],
        graph: Sequence[SearchNode],
        open_slots: Sequence[str],
    ) -> PageReview: ...

    def write_draft(self, episode: Episode, chain: Sequence[LedgerEntry]) -> Draft: ...

    def rewrite_follow_up(self, episode: Episode, previous: FollowUpEvent) -> StandaloneQuestion:
        """Rewrite the episode's question as a standalone question."""


class Verifier(Protocol):
    def verify_draft(
        self, episode: Episode, draft: Draft, claims: Sequence[LocatedClaim], *, checks_answer: bool
    ) -> Verification:
        """Decide whether each cited region ties the claim's value to its subject. Mere occurrence is not sufficient.

        `checks_answer` is false if code has already rejected the answer.
        """
