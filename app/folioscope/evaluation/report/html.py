"""Renders the report as one HTML page that needs no JavaScript, network access or API key."""

import math
from collections import Counter
from pathlib import Path

import jinja2

from folioscope.evaluation.datasets.questions import format_gold
from folioscope.evaluation.metrics.definitions import METRICS, Metric, QuestionResult
from folioscope.evaluation.report.builder import Report
from folioscope.evaluation.report.tables import build_tables, describe_setup, list_warnings

_CATEGORY_LABELS = {
    "answered-correct": "Answered, right",
    "uncertain-correct": "Uncertain, right",
    "not-found-correct": "Not found, rightly",
    "not-found-wrong": "Not found, but answerable",
    "uncertain-wrong": "Uncertain, wrong",
    "answered-wrong": "Answered, wrong",
    "failed": "Failed",
    "outage": "Outage",
}
_AXIS_STEPS = 4


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "classify_result": _classify_result,
        "format_gold": format_gold,
        "compute_axis_max": _compute_axis_max,
        "format_value": Metric.format_value,
        "format_interval": Metric.format_interval,
    }
    results_by_key = {(result.policy, result.question_id): result for result in report.results}
    return environment.get_template("report.html").render(
        report=report,
        setup=describe_setup(report),
        warnings=list(list_warnings(report)),
        tables=list(build_tables(report)),
        metrics={metric.key: metric for metric in METRICS},
        category_labels=_CATEGORY_LABELS,
        axis_steps=_AXIS_STEPS,
        counts={policy: Counter(map(_classify_result, report.get_results(policy))) for policy in report.plan.policies},
        rows=[
            (question, [results_by_key[policy, question_id] for policy in report.plan.policies])
            for question_id, question in report.plan.questions.items()
        ],
    )


def _classify_result(result: QuestionResult) -> str:
    if result.correct is None:
        return "outage"
    if result.status == "failed":
        return "failed"
    by_status = {
        "answered": ("answered-wrong", "answered-correct"),
        "uncertain": ("uncertain-wrong", "uncertain-correct"),
    }
    return by_status.get(result.status, ("not-found-wrong", "not-found-correct"))[result.correct]


def _compute_axis_max(max_value: float) -> float:
    """The upper limit of an axis that starts at 0, includes `max_value` and has round tick values."""
    step = max(max_value, 0.1) / _AXIS_STEPS
    power = 10.0 ** math.floor(math.log10(step))
    return _AXIS_STEPS * next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= step)
