"""Builds the report that is saved as report.json, and compares it with a baseline."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.values import FrozenModel
from folioscope.evaluation.datasets.cases import Case
from folioscope.evaluation.datasets.questions import Question, compute_short_digest
from folioscope.evaluation.metrics import intervals
from folioscope.evaluation.metrics.definitions import (
    METRICS,
    Estimates,
    QuestionResult,
    estimate_differences,
    estimate_metrics,
    pair_results,
)
from folioscope.evaluation.metrics.intervals import Estimate
from folioscope.evaluation.resuming import list_changed_keys
from folioscope.evaluation.run_log import RunLog, get_run_conditions
from folioscope.schemas.responses import RunProvenance


class EvaluationPlan(FrozenModel):
    """The configuration and the questions of an evaluation."""

    file: str
    format: str
    collection: str
    scope: str
    judge: str
    concurrency: int
    policies: tuple[str, ...]
    questions: dict[str, Question]


class RetrievalSummary(FrozenModel):
    fingerprint: str
    """A hash of the retriever's models and of the pages that it returns for these questions."""
    embedder: str | None
    reranker: str | None
    recall_at_1: Estimate | None
    recall_at_5: Estimate | None


class PolicySummary(FrozenModel):
    policy: str
    completed: int
    outages: int
    figures: Estimates
    against_first: Estimates | None
    """Paired differences from the first policy."""
    run: RunProvenance | None


class BaselineComparison(FrozenModel):
    """The comparison of one policy with the same policy in the baseline."""

    policy: str
    questions: int
    changed: list[str]
    """The conditions that differ."""
    differences: Estimates
    regressions: list[str]


class Report(FrozenModel):
    created_at: datetime
    plan: EvaluationPlan
    retriever: RetrievalSummary
    summaries: list[PolicySummary]
    baseline: list[BaselineComparison]
    notes: list[str]
    results: list[QuestionResult]

    def get_results(self, policy: str) -> list[QuestionResult]:
        return [result for result in self.results if result.policy == policy]


def build_report(
    plan: EvaluationPlan,
    run_log: RunLog,
    results: list[QuestionResult],
    notes: Sequence[str],
    baseline: Report | None = None,
) -> Report:
    by_policy = {policy: [result for result in results if result.policy == policy] for policy in plan.policies}
    summaries = [
        PolicySummary(
            policy=policy,
            completed=sum(result.correct is not None for result in policy_results),
            outages=sum(result.correct is None for result in policy_results),
            figures=estimate_metrics(policy_results),
            against_first=estimate_differences(policy_results, by_policy[plan.policies[0]]) if index else None,
            run=run_log.runs.get(policy),
        )
        for index, (policy, policy_results) in enumerate(by_policy.items())
    ]
    error_counts = Counter(
        ("Outages" if result.correct is None else "Failed runs, counted as wrong", result.error)
        for result in results
        if result.error
    )
    report = Report(
        created_at=datetime.now(UTC),
        plan=plan,
        retriever=_summarize_retrieval(plan, run_log),
        summaries=summaries,
        baseline=[],
        notes=[*notes, *(f"{kind} ({count}): {error}" for (kind, error), count in error_counts.most_common())],
        results=results,
    )
    return (
        report.model_copy(update={"baseline": list(_compare_with_baseline(report, baseline))}) if baseline else report
    )


def build_case_notes(cases: Sequence[Case]) -> Iterator[str]:
    if invalid_count := sum(case.has_invalid_page for case in cases):
        yield (
            f"Questions with a gold page that is 0 or past the document's end ({invalid_count}) count for every metric "
            "but those about pages."
        )


def load_baseline(path: Path, plan: EvaluationPlan) -> Report:
    """Load the report at `path`. Raises if it is not comparable with `plan`, before any question is asked."""
    hint = "Pass the report.json of an evaluation with the same questions, policy, scope and judge."
    try:
        baseline = Report.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InvalidRequestError("invalid_baseline", f"{path} is not an evaluation's report.", hint) from error
    completed = [result for result in baseline.results if result.correct is not None]
    mismatches = {
        f"is {baseline.plan.scope}": baseline.plan.scope != plan.scope,
        f"was judged by {baseline.plan.judge}": baseline.plan.judge != plan.judge,
        "has none of these policies": not set(plan.policies) & set(baseline.plan.policies),
        "completed none of these questions": not any(
            result.policy in plan.policies and result.question_id in plan.questions for result in completed
        ),
    }
    if mismatch := next((mismatch for mismatch, applies in mismatches.items() if applies), None):
        raise InvalidRequestError("invalid_baseline", f"The baseline {path} {mismatch}.", hint)
    return baseline


def _summarize_retrieval(plan: EvaluationPlan, run_log: RunLog) -> RetrievalSummary:
    retrievals = [run_log.retrievals[question_id] for question_id in sorted(plan.questions)]
    models = next((run.models for run in run_log.runs.values()), None)
    embedder, reranker = (models.embedder, models.reranker) if models else (None, None)

    def estimate_percent(fractions: list[float | None]) -> Estimate | None:
        return intervals.estimate_mean([None if fraction is None else 100 * fraction for fraction in fractions])

    return RetrievalSummary(
        fingerprint=compute_short_digest(
            [embedder, reranker, [(retrieval.question_id, retrieval.pages) for retrieval in retrievals]]
        ),
        embedder=embedder.model.name if embedder else None,
        reranker=reranker.name if reranker else None,
        recall_at_1=estimate_percent([retrieval.recall_at_1 for retrieval in retrievals]),
        recall_at_5=estimate_percent([retrieval.recall_at_5 for retrieval in retrievals]),
    )


def _compare_with_baseline(report: Report, baseline: Report) -> Iterator[BaselineComparison]:
    baseline_summaries = {summary.policy: summary for summary in baseline.summaries}
    for summary in (summary for summary in report.summaries if summary.policy in baseline_summaries):
        paired_results, paired_baseline = pair_results(
            report.get_results(summary.policy), baseline.get_results(summary.policy)
        )
        differences, baseline_run = (
            estimate_differences(paired_results, paired_baseline),
            baseline_summaries[summary.policy].run,
        )
        changed = (
            list_changed_keys(get_run_conditions(baseline_run), get_run_conditions(summary.run))
            if baseline_run and summary.run
            else []
        )
        if report.plan.questions.keys() != baseline.plan.questions.keys():
            changed.append("questions")
        elif report.retriever.fingerprint != baseline.retriever.fingerprint:
            changed.append("retriever")
        regressions = [
            metric.key
            for metric in METRICS
            if metric.is_regression_checked and (difference := differences[metric.key]) and difference.high < 0
        ]
        yield BaselineComparison(
            policy=summary.policy,
            questions=len(paired_results),
            changed=changed,
            differences=differences,
            regressions=regressions,
        )
