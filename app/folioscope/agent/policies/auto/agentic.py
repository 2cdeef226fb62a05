"""`auto` for an agentic reader. It reads a few pages and says what it needs; code fetches, screens and sweeps."""

from dataclasses import dataclass, replace

from folioscope.agent.decisions import Draft
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.ledger import select_entries
from folioscope.agent.evidence.workspace import Reading, Workspace
from folioscope.agent.policies.auto import navigation
from folioscope.agent.policies.auto.sweeping import attach_enumeration, run_sweep
from folioscope.agent.policies.taec.admission import CANDIDATE_COUNT
from folioscope.agent.protocols import Verifier
from folioscope.agent.verification.bound_answers import build_bound_conclusion
from folioscope.agent.verification.conclusions import build_conclusion
from folioscope.domain.answers import Conclusion, Coverage
from folioscope.domain.corpus import Binding, ScopeSummary

_MAX_READINGS = 6
_MAX_RETRIES = 1
_MAX_SWEEPS = 2


@dataclass(frozen=True)
class AgenticAutoState:
    workspace: Workspace
    conclusion: Conclusion | None = None
    """The best one so far."""
    reading_count: int = 0
    retry_count: int = 0
    sweep_count: int = 0
    has_screened: bool = False
    is_done: bool = False


@dataclass(frozen=True)
class AgenticAutoPolicy:
    strategy: navigation.NavigationStrategy
    verifier: Verifier

    def start(self, episode: Episode) -> AgenticAutoState:
        if not (hits := episode.search(episode.question, CANDIDATE_COUNT)):
            workspace = Workspace(ScopeSummary(documents=(), is_complete=True))
            return AgenticAutoState(workspace, build_conclusion(episode, self.verifier, Draft(), (), ()), is_done=True)
        binding = episode.bind(episode.question)
        if _is_settled_by_outline(binding):
            scope = episode.describe_scope(hits)
            coverage = Coverage(pages_in_scope=scope.page_count, pages_examined=scope.page_count)
            conclusion = build_bound_conclusion(episode, binding).model_copy(update={"coverage": coverage})
            return AgenticAutoState(Workspace(scope), conclusion, is_done=True)
        return AgenticAutoState(navigation.open_workspace(episode, hits, binding))

    def step(self, episode: Episode, state: AgenticAutoState) -> AgenticAutoState:
        state = replace(state, reading_count=state.reading_count + 1)
        is_final = state.reading_count >= _MAX_READINGS or episode.turns_left <= 0
        reading = self.strategy.read_pages(episode, state.workspace, is_final=is_final)
        if state.sweep_count >= _MAX_SWEEPS or _repeats_sweep(state.workspace, reading):
            reading = replace(reading, sweep_request=None)
        workspace = navigation.keep_cited_pages(state.workspace, reading)
        if reading.sweep_request and (reading.draft.answer or not is_final):
            workspace = run_sweep(episode, self.strategy, workspace, reading.sweep_request)
            state = replace(state, sweep_count=state.sweep_count + 1)
        conclusion = self._conclude(episode, workspace, reading)
        state = replace(state, workspace=workspace, conclusion=_select_better(state.conclusion, conclusion))
        if is_final and conclusion.status != "answered" and not reading.draft.conflict:
            episode.check_interrupt()  # records that a budget left it unsettled
        if is_final or conclusion.status == "answered" or reading.draft.conflict:
            return replace(state, is_done=True)
        episode.note("not_settled", (conclusion.answer and conclusion.reason) or reading.note)
        state = self._prepare_next_reading(episode, state, reading, conclusion)
        return replace(state, workspace=navigation.limit_displays(episode, state.workspace))

    def finish(self, episode: Episode, state: AgenticAutoState) -> Conclusion:
        conclusion, workspace = state.conclusion, state.workspace
        if conclusion is None or not state.is_done:
            reading = replace(self.strategy.read_pages(episode, workspace, is_final=True), sweep_request=None)
            conclusion = _select_better(conclusion, self._conclude(episode, workspace, reading))
        return conclusion.model_copy(
            update={
                "ledger": workspace.ledger or conclusion.ledger,
                "coverage": conclusion.coverage or _measure_coverage(episode, workspace),
            }
        )

    def _prepare_next_reading(
        self, episode: Episode, state: AgenticAutoState, reading: Reading, conclusion: Conclusion
    ) -> AgenticAutoState:
        workspace, draft = state.workspace, reading.draft
        failure = f'It was "{draft.answer}". {conclusion.reason}' if draft.answer else ""
        if reading.requests or reading.sweep_request:
            workspace = navigation.fulfill_requests(episode, self.strategy, workspace, reading)
            has_screened = state.has_screened or any(request.action == "search" for request in reading.requests)
            return replace(state, workspace=replace(workspace, failure=failure), has_screened=has_screened)
        is_refuted = reading.outcome == "false_premise" and draft.claims
        is_swept = workspace.sweep is not None and not workspace.sweep.gap
        if not (state.has_screened or is_refuted or is_swept) and (conclusion.unanswered or not draft.answer):
            queries = list(conclusion.unanswered) or [episode.question]
            screened = navigation.screen_hits(episode, self.strategy, workspace, queries, reading.note)
            state = replace(state, workspace=replace(screened, failure=failure), has_screened=True)
            if len(screened.ledger) > len(workspace.ledger):
                return state
        has_gap = workspace.sweep is not None and workspace.sweep.gap is not None
        is_only_partial = draft.unanswered and all(claim.verdict == "supported" for claim in conclusion.claims)
        if conclusion.answer and not (has_gap or is_only_partial) and state.retry_count < _MAX_RETRIES:
            return replace(
                state, workspace=replace(state.workspace, failure=failure), retry_count=state.retry_count + 1
            )
        return replace(state, is_done=True)

    def _conclude(self, episode: Episode, workspace: Workspace, reading: Reading) -> Conclusion:
        draft = attach_enumeration(workspace.sweep, reading) if reading.draft.answer else reading.draft
        if (
            (enumeration := draft.enumeration)
            and enumeration.kind != "count"
            and not (enumeration.items or draft.claims)
        ):
            draft = Draft()  # an empty list is not an answer
        evidence = [item for claim in draft.claims for item in claim.evidence]
        evidence += [item.evidence for item in (draft.enumeration.items if draft.enumeration else ())]
        chain = select_entries(workspace.ledger, (item.entry.number for item in evidence))
        conclusion = build_conclusion(episode, self.verifier, draft, workspace.ledger, chain)
        if conclusion.answer:
            return conclusion
        prefix = "The question's premise does not hold." if reading.outcome == "false_premise" else conclusion.reason
        return conclusion.model_copy(update={"reason": f"{prefix} {reading.note}".strip()})


def _is_settled_by_outline(binding: Binding) -> bool:
    """A count or list of pages, numbered sections, tables or figures needs no model."""
    result = binding.result
    return result.outcome == "bound" and result.calculation is not None and result.evidence[0].kind == "outline"


def _repeats_sweep(workspace: Workspace, reading: Reading) -> bool:
    request = reading.sweep_request
    return bool(request and workspace.sweep and workspace.sweep.request in (request, replace(request, phrase="")))


def _select_better(earlier: Conclusion | None, later: Conclusion) -> Conclusion:
    """An unconfirmed reading is kept if further search finds nothing."""
    return earlier if earlier and earlier.answer and not later.answer else later


def _measure_coverage(episode: Episode, workspace: Workspace) -> Coverage | None:
    if not workspace.scope.is_complete:
        return None
    page_count = workspace.scope.page_count
    examined_count = len({view.spot.source for view in episode.views})
    return Coverage(pages_in_scope=page_count, pages_examined=min(examined_count, page_count))
