"""The report's text and tables, shared by the terminal output and the HTML page."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from folioscope.evaluation.metrics.definitions import METRICS, Estimates, Metric
from folioscope.evaluation.metrics.intervals import Estimate
from folioscope.evaluation.report.builder import Report


class ReportTable(NamedTuple):
    title: str
    policies: list[str]
    rows: list[tuple[Metric, list[Estimate | None]]]
    is_difference: bool


def build_tables(report: Report) -> Iterator[ReportTable]:
    yield _build_table(
        "Metrics", {summary.policy: summary.figures for summary in report.summaries}, is_difference=False
    )
    if differences := {summary.policy: summary.against_first for summary in report.summaries if summary.against_first}:
        yield _build_table(f"Difference from {report.summaries[0].policy}", differences, is_difference=True)
    if differences := {comparison.policy: comparison.differences for comparison in report.baseline}:
        yield _build_table("Difference from the baseline", differences, is_difference=True)


def describe_setup(report: Report) -> dict[str, str]:
    plan, retriever = report.plan, report.retriever
    answerable_count = sum(question.answerable for question in plan.questions.values())
    setup = {
        "Questions": (
            f"{answerable_count} answerable and {len(plan.questions) - answerable_count} unanswerable, from {plan.file}"
        ),
        "Scope": f"{plan.scope}, in the collection {plan.collection}, {plan.concurrency} at a time",
        "Judge": plan.judge,
    }
    if run := next((summary.run for summary in report.summaries if summary.run), None):
        setup["Reader"] = f"{run.models.reader.model.name}, prompts {run.prompts_hash}"
    models = [name for name in (retriever.embedder, retriever.reranker) if name]
    setup["Retriever"] = ", ".join([*models, f"fingerprint {retriever.fingerprint}"])
    if (recall_at_1 := retriever.recall_at_1) and (recall_at_5 := retriever.recall_at_5):
        setup["Search recall"] = (
            f"{recall_at_1.value:.1f}% at 1 and {recall_at_5.value:.1f}% at 5, over {recall_at_5.count} questions"
        )
    for comparison in report.baseline:
        changed = ", ".join(comparison.changed) or "nothing recorded"
        setup[f"Baseline of {comparison.policy}"] = f"{comparison.questions} paired questions; changed: {changed}"
    return setup


def list_warnings(report: Report) -> Iterator[str]:
    for comparison in report.baseline:
        for metric in (metric for metric in METRICS if metric.key in comparison.regressions):
            difference = metric.format_interval(comparison.differences[metric.key], "+")
            yield f"Regression in {comparison.policy}: {metric.label} {difference}."
    if outage_count := sum(summary.outages for summary in report.summaries):
        yield f"Outages left {outage_count} of {len(report.results)} runs uncounted. Repeat the command to retry them."


def _build_table(title: str, columns: Mapping[str, Estimates], *, is_difference: bool) -> ReportTable:
    rows = [(metric, [column[metric.key] for column in columns.values()]) for metric in METRICS]
    return ReportTable(title, list(columns), rows, is_difference)
