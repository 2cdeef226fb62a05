"""One complete evaluation: sample the questions, retrieve, answer, judge and write the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from folioscope.client import Client
from folioscope.evaluation.concurrency import ProgressTracker
from folioscope.evaluation.datasets.cases import EvaluationScope, build_cases, compute_corpus_digest, filter_searchable
from folioscope.evaluation.datasets.questions import QuestionSet, sample_questions
from folioscope.evaluation.judges.base import Judge
from folioscope.evaluation.report.builder import EvaluationPlan, Report, build_case_notes, build_report, load_baseline
from folioscope.evaluation.report.html import render_html
from folioscope.evaluation.run_log import RunSetup, open_run_log
from folioscope.evaluation.runner import EvaluationRunner
from folioscope.evaluation.variants import Variant
from folioscope.schemas.responses import Document


@dataclass(frozen=True)
class EvaluationJob:
    file_name: str
    question_set: QuestionSet
    variants: Sequence[Variant]
    scope: EvaluationScope
    judge: Judge
    limit: int | None
    seed: int
    concurrency: int

    @cached_property
    def plan(self) -> EvaluationPlan:
        return EvaluationPlan(
            file=self.file_name,
            format=self.question_set.format,
            collection=self.scope.collection,
            scope=self.scope.name,
            judge=self.judge.name,
            concurrency=self.concurrency,
            policies=tuple(variant.name for variant in self.variants),
            questions={
                question.id: question
                for question in sample_questions(self.question_set.questions, self.limit, self.seed)
            },
        )

    def load_baseline(self, path: Path) -> Report:
        return load_baseline(path, self.plan)

    def run(
        self,
        client: Client,
        output_directory: Path,
        *,
        ingested: Sequence[Document] | None,
        notes: Sequence[str],
        baseline: Report | None,
        track: ProgressTracker,
    ) -> Report:
        """If `ingested` is given, document names in the questions are resolved only against those documents."""
        searchable = filter_searchable(client.documents(self.scope.collection), self.scope.collection)
        cases = build_cases(
            list(self.plan.questions.values()), searchable if ingested is None else ingested, self.scope
        )
        notes = [*self.question_set.notes, *notes, *build_case_notes(cases)]
        if ingested is not None and not self.scope.scoped and (extra_count := len(searchable) - len(ingested)) > 0:
            notes.append(f"The pool also contains documents that are not from --documents: {extra_count}.")
        corpus_digest = compute_corpus_digest(searchable)
        with open_run_log(output_directory) as run_log:
            run_log.add(
                RunSetup(questions=self.question_set.id, seed=self.seed, scope=self.scope.name, documents=corpus_digest)
            )
            runner = EvaluationRunner(client, run_log, cases, self.scope, self.concurrency, track)
            runner.retrieve()
            notes += runner.run(self.variants)
            report = build_report(self.plan, run_log, runner.judge_outcomes(self.variants, self.judge), notes, baseline)
            (output_directory / "report.json").write_text(report.model_dump_json(indent=1), encoding="utf-8")
            (output_directory / "report.html").write_text(render_html(report), encoding="utf-8")
        return report
