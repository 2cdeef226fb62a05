"""Runs a teacher on the student's prompts, and keeps the episodes with every gold page and a correct answer."""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema

from folioscope.agent.structured_output import extract_json_object
from folioscope.domain.errors import FolioscopeError, InvalidRequestError
from folioscope.domain.events import DecisionEvent, ModelCallEvent
from folioscope.domain.pages import EncodedImage
from folioscope.domain.readers import Prompt, Reader, ReaderCard, Reply
from folioscope.domain.values import FrozenModel, ModelId
from folioscope.evaluation.concurrency import ProgressTracker, run_concurrently, skip_progress_tracking
from folioscope.training.data.corpus import ScopedCorpus, TrainingTask, compute_prompt_key
from folioscope.training.data.distilled import (
    DatasetOrigin,
    DistillationVerdict,
    DistilledCall,
    DistilledDataset,
    DistilledEpisode,
)
from folioscope.training.directories import open_output_directory
from folioscope.training.distillation.label_teacher import LabelTeacher
from folioscope.training.episodes import EpisodeRecorder, EpisodeScore, EpisodeScorer

LABEL_TEACHER_NAME, REVIEWED_TEACHER_NAME = "labels", "reviewed run"


class DistillationSummary(FrozenModel):
    questions: int
    kept: int
    samples: int
    dropped: dict[str, int]
    """By reason."""
    teachers: dict[str, int]
    """The number of kept episodes per teacher."""
    unfinished: int
    """Questions that failed or were skipped because of an outage. Rerunning the command retries them."""
    last_error: str | None


@dataclass(frozen=True)
class Distiller:
    scorer: EpisodeScorer
    teacher: Reader | None
    """None selects `LabelTeacher`."""
    concurrency: int = 1
    track_progress: ProgressTracker = skip_progress_tracking

    def run(
        self, tasks: Sequence[TrainingTask], output_directory: Path, *, source: str, scope: str, documents: str | None
    ) -> DistillationSummary:
        self._validate_tasks(tasks)
        judge, prompting = self.scorer.judge.name, self.scorer.prompting
        origin = DatasetOrigin(
            source=source,
            teacher=self._teacher_name,
            judge=judge,
            scope=scope,
            documents=documents,
            prompting=prompting,
        )
        with open_output_directory(output_directory, origin.model_dump()):
            dataset, lock = DistilledDataset(output_directory), threading.Lock()
            latest = _withdraw_stale_episodes(dataset, tasks)

            def distill_and_save(task: TrainingTask) -> bool:
                episode, recorder = self._distill_task(task)
                with lock:
                    dataset.add_episode(episode, recorder.images)
                    latest[episode.question_id] = episode
                return episode.verdict != "outage"

            new_tasks = [task for task in tasks if task.question.id not in latest]
            retry_tasks = [
                task for task in tasks if (previous := latest.get(task.question.id)) and previous.verdict == "outage"
            ]
            run_concurrently(
                "Distilling", new_tasks + retry_tasks, distill_and_save, self.concurrency, self.track_progress
            )
        return _summarize_episodes([latest.get(task.question.id) for task in tasks])

    @property
    def _teacher_name(self) -> str:
        return self.teacher.card.model.name if self.teacher else LABEL_TEACHER_NAME

    def _validate_tasks(self, tasks: Sequence[TrainingTask]) -> None:
        if not tasks:
            hint = "Mark answers as right in the web app first, or pass a question file."
            raise InvalidRequestError("no_questions", "There is no question to distill.", hint)
        if self.teacher or any(task.recorded_replies for task in tasks):
            return
        hint = "or specify a model with --teacher-url and --teacher-model."
        if self.scorer.prompting.policy != "score":
            raise InvalidRequestError(
                "no_teacher", "Labels can teach only the policy score.", f"Use that policy, {hint}"
            )
        if not any(task.gold for task in tasks):
            message = "No question names its gold pages, so the labels cannot teach."
            raise InvalidRequestError("no_gold_pages", message, f"Add `document` and `pages`, {hint}")

    def _distill_task(self, task: TrainingTask) -> tuple[DistilledEpisode, EpisodeRecorder]:
        fields = {"question_id": task.question.id, "question": task.question.question}
        try:
            teacher, score, recorder = self._run_teacher(task)
        except FolioscopeError as error:
            if error.status < 500:
                raise
            return DistilledEpisode(
                **fields, verdict="outage", teacher=self._teacher_name, error=_describe_outage(error)
            ), EpisodeRecorder()
        verdict = _get_verdict(score)
        calls = tuple(_select_training_calls(recorder)) if verdict == "kept" else ()
        return DistilledEpisode(**fields, verdict=verdict, teacher=teacher, calls=calls), recorder

    def _run_teacher(self, task: TrainingTask) -> tuple[str, EpisodeScore | None, EpisodeRecorder]:
        """Reuse a reviewed run if its prompts equal the student's. Otherwise it supplies only the labels."""
        prompting, recorder = self.scorer.prompting, EpisodeRecorder()
        # Use the student's card, so that images follow the student's grid and boxes its coordinate frame.
        card = ReaderCard(
            model=ModelId(name=self._teacher_name, revision=None), family=prompting.family, style=prompting.style
        )
        if task.recorded_replies:
            try:
                score = self.scorer.score_episode(task, _RecordedReader(card, task.recorded_replies), recorder)
                if _get_verdict(score) == "kept":
                    return REVIEWED_TEACHER_NAME, score, recorder
            except _PromptNotRecordedError:
                pass
            recorder = EpisodeRecorder()
        if self.teacher is None and (prompting.policy != "score" or (task.question.answerable and not task.gold)):
            return self._teacher_name, None, recorder
        teacher = self.teacher or LabelTeacher(card, task, ScopedCorpus(self.scorer.corpus, task.scope), recorder)
        return self._teacher_name, self.scorer.score_episode(task, teacher, recorder), recorder


def _withdraw_stale_episodes(dataset: DistilledDataset, tasks: Sequence[TrainingTask]) -> dict[str, DistilledEpisode]:
    """Return the existing episodes, after withdrawing those whose question is no longer among `tasks`."""
    latest = {key: episode for key, episode in dataset.prepare_for_append().items() if episode.verdict != "withdrawn"}
    for key in sorted(latest.keys() - {task.question.id for task in tasks}):
        dataset.add_episode(latest.pop(key).model_copy(update={"verdict": "withdrawn", "calls": ()}), {})
    return latest


class _PromptNotRecordedError(Exception):
    pass


@dataclass(frozen=True)
class _RecordedReader:
    card: ReaderCard
    replies: Mapping[str, str]

    def reply(self, prompt: Prompt, images: Mapping[str, EncodedImage]) -> Reply:
        if (text := self.replies.get(compute_prompt_key(prompt))) is None:
            raise _PromptNotRecordedError
        return Reply(text=text, input_tokens=0, output_tokens=0)


def _describe_outage(outage: FolioscopeError) -> str:
    if outage.code != "reader_unavailable":
        return str(outage)
    return f"{outage.message.replace('reader', 'teacher')} Check --teacher-url, --teacher-model and TEACHER_API_KEY."


def _get_verdict(score: EpisodeScore | None) -> DistillationVerdict:
    if score is None:
        return "no_gold_pages"
    if not score.usable:
        return "unusable_replies"
    return "gold_page_missed" if not score.covers_gold_pages else "kept" if score.correct else "wrong_answer"


def _select_training_calls(recorder: EpisodeRecorder) -> Iterator[DistilledCall]:
    """Serializes replies as the student's grammar would. Omits those that the schema or the loop rejects."""
    decisions = (event for event in recorder.events if isinstance(event, DecisionEvent))
    rejected_texts = [event.details["reply"] for event in decisions if event.topic == "bad_reply"]
    for event in recorder.events:
        if (
            isinstance(event, ModelCallEvent)
            and event.reply
            and event.prompt not in recorder.excluded_prompts
            and event.reply.text not in rejected_texts
        ):
            text, schema = event.reply.text, event.prompt.json_schema
            if schema is not None:
                parsed: Any = _conform_to_schema(json.loads(extract_json_object(text)), schema)
                if not jsonschema.Draft202012Validator(schema).is_valid(parsed):
                    continue
                text = json.dumps(parsed, ensure_ascii=False)
            yield DistilledCall(purpose=event.purpose, prompt=event.prompt, reply=text)


def _conform_to_schema(value: object, schema: Mapping[str, object]) -> object:
    """Keep only the schema's keys, in schema order. A key that the teacher omitted gets an empty value."""
    if isinstance(value, dict) and isinstance(properties := schema.get("properties"), dict):
        defaults = {"string": "", "array": [], "boolean": False, "integer": 0}
        return {
            key: _conform_to_schema(value.get(key, defaults.get(subschema.get("type"))), subschema)
            for key, subschema in properties.items()
        }
    if isinstance(value, list) and isinstance(subschema := schema.get("items"), dict):
        return [_conform_to_schema(item, subschema) for item in value]
    return value


def _summarize_episodes(episodes: Sequence[DistilledEpisode | None]) -> DistillationSummary:
    finished = [episode for episode in episodes if episode and episode.verdict != "outage"]
    kept = [episode for episode in finished if episode.verdict == "kept"]
    return DistillationSummary(
        questions=len(episodes),
        kept=len(kept),
        samples=sum(len(episode.calls) for episode in kept),
        dropped=Counter(episode.verdict for episode in finished if episode.verdict != "kept"),
        teachers=Counter(episode.teacher for episode in kept),
        unfinished=len(episodes) - len(finished),
        last_error=next((episode.error for episode in reversed(episodes) if episode and episode.error), None),
    )
