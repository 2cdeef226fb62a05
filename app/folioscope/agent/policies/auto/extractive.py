"""`auto` for a small reader: bind the question to the page structure, and read images only if that cannot decide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from folioscope.agent.decisions import AnswerCandidate, Draft, DraftClaim
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.ledger import Ledger, record_observation
from folioscope.agent.policies.base import BasePolicy
from folioscope.agent.policies.taec.admission import CANDIDATE_COUNT
from folioscope.agent.protocols import Strategy
from folioscope.agent.verification.bound_answers import build_bound_conclusion
from folioscope.agent.verification.conclusions import build_conclusion
from folioscope.domain.answers import Conclusion, LedgerEntry
from folioscope.domain.corpus import Binding, Hit, RenderedRegion
from folioscope.text.questions import find_names
from folioscope.text.tokens import extract_terms

_MAX_READ_PAGES = 2
_MIN_PARTIAL_SCORE = 0.5  # above this a partial binding is right more often than the small reader


class CandidateStrategy(Strategy, Protocol):
    def read_best_candidate(self, episode: Episode, view: RenderedRegion) -> AnswerCandidate | None:
        """The answer that most readers give for `view`, if any is plausible."""


@dataclass(frozen=True)
class ExtractiveAutoState:
    pending_hits: tuple[Hit, ...]
    binding: Binding | None = None
    candidates: tuple[tuple[AnswerCandidate, LedgerEntry], ...] = ()
    ledger: Ledger = ()
    is_done: bool = False


class ExtractiveAutoPolicy(BasePolicy[CandidateStrategy]):
    def start(self, episode: Episode) -> ExtractiveAutoState:
        if not (hits := episode.search(episode.question, CANDIDATE_COUNT)):
            return ExtractiveAutoState((), is_done=True)
        binding = episode.bind(episode.question)
        if _is_decided(binding):
            return ExtractiveAutoState((), binding, is_done=True)
        if unknown_names := _find_unknown_names(episode.subject, hits):
            reason = f'The pages that match best do not mention "{unknown_names[0]}".'
            result = binding.result.model_copy(update={"outcome": "absent", "reason": reason, "evidence": ()})
            return ExtractiveAutoState((), Binding(result=result), is_done=True)
        return ExtractiveAutoState(hits[:_MAX_READ_PAGES])

    def step(self, episode: Episode, state: ExtractiveAutoState) -> ExtractiveAutoState:
        view = episode.view(self.strategy.select_region(state.pending_hits[0]))
        state = replace(state, pending_hits=state.pending_hits[1:])
        if candidate := self.strategy.read_best_candidate(episode, view):
            ledger = record_observation(
                episode, state.ledger, view.spot, candidate.text, relevant=True, probability=candidate.probability
            )
            state = replace(state, ledger=ledger, candidates=(*state.candidates, (candidate, ledger[-1])))
        return replace(state, is_done=not state.pending_hits or (candidate is not None and candidate.vote_count > 1))

    def finish(self, episode: Episode, state: ExtractiveAutoState) -> Conclusion:
        if state.binding:
            return build_bound_conclusion(episode, state.binding)
        if not state.candidates:
            return build_conclusion(episode, self.verifier, Draft(), (), ())
        best, entry = max(state.candidates, key=lambda pair: pair[0].vote_count)
        claim = DraftClaim(best.text, best.text, tuple(self.strategy.load_evidence(episode, [entry])), episode.subject)
        return build_conclusion(episode, self.verifier, Draft(best.text, (claim,)), state.ledger, [entry])


def _is_decided(binding: Binding) -> bool:
    result = binding.result
    return result.score >= _MIN_PARTIAL_SCORE if result.outcome == "partial" else result.outcome != "undecided"


def _find_unknown_names(question: str, hits: Sequence[Hit]) -> list[str]:
    """A search ranks the passages that contain a rare name first, so a name that none contains is not in scope."""
    known_terms = set(extract_terms(" ".join(f"{hit.source.document_name} {hit.text}" for hit in hits)))
    return [name for name in find_names(question) if not set(extract_terms(name)) <= known_terms]
