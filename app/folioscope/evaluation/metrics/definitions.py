"""The metric definitions. Each metric is a mean over the questions to which it applies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from folioscope.domain.answers import Usage
from folioscope.evaluation.metrics import intervals
from folioscope.evaluation.metrics.intervals import Estimate
from folioscope.evaluation.run_log import RunOutcome


class QuestionResult(RunOutcome):
    answerable: bool
    correct: bool | None
    """Null after an outage of the service or the judge. For an unanswerable question, whether it was `not_found`."""


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    description: str
    get_value: Callable[[QuestionResult], float | None]
    kind: Literal["rate", "fraction", "cost"] = "rate"
    """A rate is boolean for each question. Rates and fractions are reported in percent."""
    is_regression_checked: bool = False
    """Whether a drop against a baseline is a regression."""

    def compute_values(self, results: Sequence[QuestionResult]) -> list[float | None]:
        scale = 1 if self.kind == "cost" else 100
        return [None if (value := self.get_value(result)) is None else scale * value for result in results]

    def format_value(self, value: float, sign: str = "") -> str:
        return f"{value:{sign},.{0 if self.key == 'tokens' else 1}f}"

    def format_interval(self, estimate: Estimate | None, sign: str = "") -> str:
        if estimate is None:
            return "-"
        value, low, high = (self.format_value(number, sign) for number in (estimate.value, estimate.low, estimate.high))
        return f"{value} ({low} to {high})"


def _make_cost_metric(label: str, description: str, get_value: Callable[[Usage], float]) -> Metric:
    return Metric(
        label.lower(), label, description, lambda result: get_value(result.usage) if result.usage else None, "cost"
    )


METRICS = (
    Metric(
        "accuracy",
        "Accuracy %",
        "Answerable questions with a right answer, whether answered or uncertain.",
        lambda result: result.correct if result.answerable else None,
        is_regression_checked=True,
    ),
    Metric(
        "answered_precision",
        "Precision of answered %",
        "Runs with the status answered that are right. Answering an unanswerable question is wrong.",
        lambda result: result.correct if result.status == "answered" else None,
        is_regression_checked=True,
    ),
    Metric(
        "answered_share",
        "Answered %",
        "All questions with the status answered.",
        lambda result: result.status == "answered",
    ),
    Metric(
        "answered_right",
        "Answered and right %",
        "Answerable questions with the status answered and a right answer.",
        lambda result: result.correct and result.status == "answered" if result.answerable else None,
        is_regression_checked=True,
    ),
    Metric(
        "declined_unanswerable",
        "Unanswerable: declined %",
        "Unanswerable questions that ended as uncertain or not_found.",
        lambda result: None if result.answerable else result.status in ("uncertain", "not_found"),
        is_regression_checked=True,
    ),
    Metric(
        "not_found_unanswerable",
        "Unanswerable: not_found %",
        "Unanswerable questions that ended as not_found.",
        lambda result: None if result.answerable else result.status == "not_found",
        is_regression_checked=True,
    ),
    Metric(
        "page_recall",
        "Page recall %",
        "Gold pages that the run viewed, in whole or in part.",
        lambda result: result.page_recall,
        "fraction",
        is_regression_checked=True,
    ),
    Metric(
        "coverage",
        "Coverage %",
        "Gold pages that are in the consolidated chain.",
        lambda result: result.coverage,
        "fraction",
    ),
    Metric(
        "compactness",
        "Compactness %",
        "Pages of that chain that are gold.",
        lambda result: result.compactness,
        "fraction",
    ),
    _make_cost_metric("Turns", "Turns of the loop for each question.", lambda usage: usage.turns),
    _make_cost_metric(
        "Tokens",
        "The reader's input and output for each question.",
        lambda usage: usage.input_tokens + usage.output_tokens,
    ),
    _make_cost_metric(
        "Images", "Images sent to the reader for each question, repeats included.", lambda usage: usage.images
    ),
    _make_cost_metric("Seconds", "Time in the loop for each question, without queueing.", lambda usage: usage.seconds),
)
Estimates = dict[str, Estimate | None]
"""Keyed by `Metric.key`. None if the metric applies to no question."""


def estimate_metrics(results: Sequence[QuestionResult]) -> Estimates:
    completed = [result for result in results if result.correct is not None]
    return {
        metric.key: (intervals.estimate_proportion if metric.kind == "rate" else intervals.estimate_mean)(
            metric.compute_values(completed)
        )
        for metric in METRICS
    }


def pair_results(
    results: Sequence[QuestionResult], reference: Sequence[QuestionResult]
) -> tuple[list[QuestionResult], list[QuestionResult]]:
    """The results for the questions that both sides completed, in the same order."""
    reference_by_id = {result.question_id: result for result in reference if result.correct is not None}
    paired = [result for result in results if result.correct is not None and result.question_id in reference_by_id]
    return paired, [reference_by_id[result.question_id] for result in paired]


def estimate_differences(results: Sequence[QuestionResult], reference: Sequence[QuestionResult]) -> Estimates:
    paired_results, paired_reference = pair_results(results, reference)
    return {
        metric.key: intervals.estimate_difference(
            metric.compute_values(paired_results), metric.compute_values(paired_reference)
        )
        for metric in METRICS
    }
