"""Sends questions to the service, so that the serving loop is what is measured and each run's evidence is stored."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from folioscope.client import Client
from folioscope.client.client import retry_on_rate_limit
from folioscope.domain.errors import FolioscopeError, ServiceUnavailableError
from folioscope.domain.events import RenderEvent
from folioscope.evaluation.concurrency import (
    MAX_CONSECUTIVE_OUTAGES,
    READER_ERROR_CODES,
    ProgressTracker,
    run_concurrently,
    skip_progress_tracking,
)
from folioscope.evaluation.datasets.cases import Case, EvaluationScope
from folioscope.evaluation.datasets.questions import Question, compute_short_digest
from folioscope.evaluation.judges.base import Judge, ModelJudge, judge_unanswered
from folioscope.evaluation.metrics.coverage import PageKey, collect_pages, compute_compactness, compute_coverage
from folioscope.evaluation.metrics.definitions import QuestionResult
from folioscope.evaluation.run_log import JudgmentRecord, RetrievalRecord, RunLog, RunOutcome, RunRecord
from folioscope.evaluation.variants import Variant, parse_variants
from folioscope.schemas.responses import Evidence

T = TypeVar("T")
_TOP_PAGES = 5


@dataclass(frozen=True)
class EvaluationRunner:
    client: Client
    run_log: RunLog
    cases: Sequence[Case]
    scope: EvaluationScope
    concurrency: int = 1
    track: ProgressTracker = skip_progress_tracking

    def retrieve(self) -> None:
        """Previously searched questions go first, so that a changed retriever is rejected before it adds records."""
        retrieved_ids = set(self.run_log.retrievals)
        self._run_concurrently(
            "Checking the retriever",
            [case for case in self.cases if case.question.id in retrieved_ids],
            self._search_case,
        )
        self._run_concurrently(
            "Searching", [case for case in self.cases if case.question.id not in retrieved_ids], self._search_case
        )

    def run(self, variants: Sequence[Variant]) -> list[str]:
        """Run the questions that `run_log` has no outcome for, and return notes for the report."""
        pending_cases = {variant: self._list_pending_cases(variant) for variant in variants}
        reused_count = sum(len(self.cases) - len(cases) for cases in pending_cases.values())
        notes = [f"Runs reused from a previous start in this directory: {reused_count}."] if reused_count else []
        try:
            self._check_models_unchanged()
        except ServiceUnavailableError as error:
            if error.code in READER_ERROR_CODES:
                raise
            notes.append(f"The service's models could not be compared with those of the previous runs. {error.message}")
        # One policy at a time: otherwise the reader's cache would hold a question's pages and bias later timings.
        for variant, cases in pending_cases.items():
            self._run_concurrently(variant.name, cases, functools.partial(self._run_case, variant))
        return notes

    def judge_outcomes(self, variants: Sequence[Variant], judge: Judge) -> list[QuestionResult]:
        """One result for each policy and question. An answer that several policies gave is judged once."""
        pairs = [(case.question, self._get_outcome(variant, case)) for variant in variants for case in self.cases]
        # Model verdicts are expensive, so they are cached. Rule verdicts are recomputed.
        should_cache = isinstance(judge, ModelJudge)
        verdicts, errors = dict(self.run_log.verdicts) if should_cache else {}, []

        def compute_verdict_key(question: Question, answer: str | None) -> str:
            return compute_short_digest([judge.name, question.id, answer])

        def judge_answer(item: tuple[Question, str]) -> bool:
            question, answer = item
            assert question.answer is not None
            try:
                correct = verdicts[compute_verdict_key(*item)] = judge.is_correct(
                    question.question, question.answer, answer
                )
            except ServiceUnavailableError as error:
                errors.append(str(error))
                return False
            if should_cache:
                self.run_log.add(JudgmentRecord(key=compute_verdict_key(*item), correct=correct))
            return True

        def build_result(question: Question, outcome: RunOutcome) -> QuestionResult:
            if outcome.status == "outage":
                return QuestionResult(**dict(outcome), answerable=question.answerable, correct=None)
            if (correct := judge_unanswered(question, outcome.answer)) is not None:
                correct = correct and outcome.status != "failed"
                return QuestionResult(**dict(outcome), answerable=question.answerable, correct=correct)
            verdict = verdicts.get(compute_verdict_key(question, outcome.answer))
            fields = dict(outcome) | {"error": errors[-1] if verdict is None else None}
            return QuestionResult(**fields, answerable=True, correct=verdict)

        answers = dict.fromkeys(
            (question, outcome.answer) for question, outcome in pairs if question.answerable and outcome.answer
        )
        self._run_concurrently(
            "Judging", [item for item in answers if compute_verdict_key(*item) not in verdicts], judge_answer
        )
        return [build_result(*pair) for pair in pairs]

    def _check_models_unchanged(self) -> None:
        """Repeat one previous run, since only a run's provenance reports the service's models and prompts."""
        cases = {case.question.id: case for case in self.cases}
        completed = (
            outcome for outcome in self.run_log.outcomes.values() if outcome.evidence and outcome.question_id in cases
        )
        if previous := next(completed, None):
            [variant] = parse_variants([previous.policy])
            if run := self._fetch_evidence(variant, cases[previous.question_id]).run:
                self.run_log.check_conditions(variant.name, run)

    def _list_pending_cases(self, variant: Variant) -> list[Case]:
        """Retries come last, so that questions that always fail cannot prevent the others from running."""
        previous = {case: self.run_log.outcomes.get((variant.name, case.question.id)) for case in self.cases}
        retries = [case for case, outcome in previous.items() if outcome and outcome.status == "outage"]
        return [case for case, outcome in previous.items() if outcome is None] + retries

    def _get_outcome(self, variant: Variant, case: Case) -> RunOutcome:
        skipped = _build_outage_outcome(variant, case, f"Not asked after {MAX_CONSECUTIVE_OUTAGES} outages in a row.")
        return self.run_log.outcomes.get((variant.name, case.question.id), skipped)

    def _search_case(self, case: Case) -> bool:
        fields = self.scope.build_request_fields(case)
        hits = retry_on_rate_limit(self.client.search, case.question.question, k=_TOP_PAGES, **fields)
        pages = [PageKey(hit.document_id, hit.page) for hit in hits]
        record = RetrievalRecord(
            question_id=case.question.id,
            pages=tuple((hit.document_name, hit.page) for hit in hits),
            recall_at_1=compute_coverage(set(pages[:1]), case.gold_pages),
            recall_at_5=compute_coverage(set(pages), case.gold_pages),
        )
        self.run_log.add(record)
        return True

    def _fetch_evidence(self, variant: Variant, case: Case) -> Evidence:
        fields = self.scope.build_request_fields(case) | {"policy": variant.policy, "without": variant.without}
        answer = retry_on_rate_limit(self.client.ask, case.question.question, user="folioscope eval", **fields)
        return retry_on_rate_limit(self.client.evidence, answer.id)

    def _run_case(self, variant: Variant, case: Case) -> bool:
        try:
            evidence = self._fetch_evidence(variant, case)
        except FolioscopeError as error:
            is_reader_error = error.code in READER_ERROR_CODES
            if error.status < 500 and not is_reader_error:
                raise
            self.run_log.add(
                RunRecord(
                    outcome=(_build_failed_outcome if is_reader_error else _build_outage_outcome)(
                        variant, case, str(error)
                    ),
                    run=None,
                )
            )
            return is_reader_error
        evidence_path = f"evidence/{variant.name}/{case.question.id}.json"
        (self.run_log.directory / evidence_path).parent.mkdir(parents=True, exist_ok=True)
        (self.run_log.directory / evidence_path).write_text(evidence.model_dump_json(indent=1), encoding="utf-8")
        self.run_log.add(
            RunRecord(outcome=_build_measured_outcome(variant, case, evidence, evidence_path), run=evidence.run)
        )
        return True

    def _run_concurrently(self, label: str, items: Sequence[T], process_item: Callable[[T], bool]) -> None:
        run_concurrently(label, items, process_item, self.concurrency, self.track)


def _build_outage_outcome(variant: Variant, case: Case, error: str) -> RunOutcome:
    return RunOutcome(policy=variant.name, question_id=case.question.id, status="outage", error=error)


def _build_failed_outcome(variant: Variant, case: Case, error: str) -> RunOutcome:
    zero_score = 0.0 if case.gold_pages else None
    page_metrics = {"page_recall": zero_score, "coverage": zero_score, "compactness": zero_score}
    return _build_outage_outcome(variant, case, error).model_copy(update={"status": "failed", **page_metrics})


def _build_measured_outcome(variant: Variant, case: Case, evidence: Evidence, evidence_path: str) -> RunOutcome:
    viewed_pages = {PageKey.from_ref(step.view.spot.source) for step in evidence.steps if isinstance(step, RenderEvent)}
    return RunOutcome(
        policy=variant.name,
        question_id=case.question.id,
        status=evidence.answer.status,
        answer=evidence.answer.answer,
        answer_id=evidence.answer.id,
        evidence=evidence_path,
        page_recall=compute_coverage(viewed_pages, case.gold_pages),
        coverage=compute_coverage(collect_pages(evidence.chain), case.gold_pages),
        compactness=compute_compactness(collect_pages(evidence.chain), case.gold_pages),
        usage=evidence.answer.usage,
    )
