"""The append-only log of an evaluation's results, from which an interrupted evaluation resumes."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from folioscope.domain.answers import Usage
from folioscope.domain.values import FrozenModel
from folioscope.evaluation.resuming import JsonlFile, lock_directory, require_same_setup
from folioscope.schemas.responses import RunProvenance

RUN_LOG_FILE_NAME = "runs.jsonl"


class RunSetup(FrozenModel):
    kind: Literal["setup"] = "setup"
    questions: str
    seed: int
    scope: str
    documents: str


class RetrievalRecord(FrozenModel):
    """The results of a search with the question as the query."""

    kind: Literal["retrieved"] = "retrieved"
    question_id: str
    pages: tuple[tuple[str, int], ...]
    """Pairs of document name and page number. Unlike ids, names are the same in every installation."""
    recall_at_1: float | None
    recall_at_5: float | None


class RunOutcome(FrozenModel):
    """One policy's run on one question."""

    policy: str
    question_id: str
    status: str
    """The answer's status, `failed` if the reader could not follow the policy, or `outage`."""
    error: str | None = None
    answer: str | None = None
    answer_id: str | None = None
    evidence: str | None = None
    """The saved evidence, relative to the output directory."""
    page_recall: float | None = None
    coverage: float | None = None
    compactness: float | None = None
    usage: Usage | None = None


class RunRecord(FrozenModel):
    kind: Literal["ran"] = "ran"
    outcome: RunOutcome
    run: RunProvenance | None


class JudgmentRecord(FrozenModel):
    kind: Literal["judged"] = "judged"
    key: str
    correct: bool


LogRecord = Annotated[RunSetup | RetrievalRecord | RunRecord | JudgmentRecord, Field(discriminator="kind")]
_RECORD_ADAPTER: TypeAdapter[LogRecord] = TypeAdapter(LogRecord)


class RunLog:
    """Rejects a record that was produced under different conditions than the previous records."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.retrievals: dict[str, RetrievalRecord] = {}
        self.outcomes: dict[tuple[str, str], RunOutcome] = {}
        self.verdicts: dict[str, bool] = {}
        self.runs: dict[str, RunProvenance] = {}
        self._setup: RunSetup | None = None
        self._file, self._lock = JsonlFile(directory / RUN_LOG_FILE_NAME, _RECORD_ADAPTER), threading.Lock()
        for record in self._file.recover():
            self._apply_record(record)

    def add(self, record: LogRecord) -> None:
        with self._lock:
            if self._apply_record(record):
                self._file.append(record)

    def check_conditions(self, policy: str, run: RunProvenance) -> None:
        """Raise if `run` used different models, prompts or options than the previous runs."""
        if previous := self.runs.get(policy) or next(iter(self.runs.values()), None):
            ablations = {} if policy in self.runs else {"option without": None}
            require_same_setup(
                self.directory, get_run_conditions(previous) | ablations, get_run_conditions(run) | ablations
            )

    def _apply_record(self, record: LogRecord) -> bool:
        """Update the in-memory state. Returns whether `record` is new and must be appended."""
        match record:
            case RunSetup():
                if self._setup and self.runs:
                    require_same_setup(self.directory, self._setup.model_dump(), record.model_dump())
                    return False
                self._setup = record
                self.retrievals.clear()
                self.outcomes.clear()
            case RetrievalRecord():
                if previous := self.retrievals.get(record.question_id):
                    require_same_setup(
                        self.directory, {"retriever's results": previous.pages}, {"retriever's results": record.pages}
                    )
                    return False
                self.retrievals[record.question_id] = record
            case RunRecord(outcome=outcome, run=run):
                if run:
                    self.check_conditions(outcome.policy, run)
                    self.runs[outcome.policy] = run
                self.outcomes[outcome.policy, outcome.question_id] = outcome
            case JudgmentRecord():
                self.verdicts[record.key] = record.correct
        return True


def get_run_conditions(run: RunProvenance) -> dict[str, Any]:
    options = {f"option {name}": value for name, value in run.options.items()}
    versions = {"version": run.folioscope, "prompts": run.prompts_hash, "policy code": run.policy_version}
    return {**versions, **run.models.model_dump(), **options}


@contextlib.contextmanager
def open_run_log(directory: Path) -> Iterator[RunLog]:
    directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(directory, "evaluation"):
        yield RunLog(directory)
