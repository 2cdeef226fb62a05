import dataclasses
import json
import stat

import pytest

from folioscope.domain.errors import ConflictError, InvalidRequestError, ServiceUnavailableError
from folioscope.evaluation.datasets.questions import GoldSource, Question
from folioscope.training.data.corpus import TrainingCorpus
from folioscope.training.data.distilled import DistilledDataset
from tests.fakes import FunctionReader, confirm_check, get_prompt_text, get_schema_keys
from tests.service import run_service
from tests.training.training_fixture import SCOPE


@pytest.fixture(scope="module")
def tasks(training, corpus):
    """Two with one gold page, then two with two."""
    return corpus.build_tasks(training.question_set.questions, SCOPE)


def make_single_page_teacher(tasks, **overrides):
    """Keeps the first page that is not a distractor, and always knows the answer."""

    def respond(prompt, images=()):
        if "readings" in get_schema_keys(prompt):
            return confirm_check(prompt, tasks[0].question.answer)  # a check does not name the question
        text, keys = get_prompt_text(prompt), get_schema_keys(prompt)
        task = next(task for task in tasks if task.question.question in text)
        answer = overrides.get("answer", task.question.answer)
        if "observation" in keys:
            found = f"page {task.question.sources[0].pages[0]}:" in prompt.messages[-1].parts[-3] or len(task.gold) > 1
            return {"relevant": found, "observation": "Seen.", "action": "consolidate" if found else "search"}
        if "claims" in keys:
            return {"claims": [{"text": f"It is {answer}.", "value": answer, "entries": [1]}], "answer": answer}
        return confirm_check(prompt, answer)

    return respond


def test_label_teacher_builds_two_page_queries_from_observed_words(dataset_directory, tasks):
    kept = {episode.question: episode for episode in DistilledDataset(dataset_directory).list_kept_episodes()}
    assert len(kept) == len(tasks)
    question = tasks[2].question
    calls = kept[question.question].calls
    assert [call.purpose for call in calls[-5:]] == ["turn", "consolidate", "answer", "check", "answer_check"]
    first, second = [reply for call in calls if (reply := json.loads(call.reply)).get("relevant")]
    assert "plant makes the" in first["observation"] and question.answer not in first["query"]
    assert first["query"] in first["observation"] and first["query"] in second["observation"]
    assert question.answer in second["observation"] and json.loads(calls[-3].reply)["answer"] == question.answer


def test_distilled_data_has_owner_only_permissions(dataset_directory):
    modes = {
        stat.S_IMODE(path.stat().st_mode)
        for path in [dataset_directory, dataset_directory / "lessons.jsonl", *dataset_directory.glob("images/*")]
    }
    assert modes == {0o700, 0o600}


def test_episode_is_kept_only_with_all_gold_pages_and_correct_answer(training, corpus, tasks, tmp_path):
    result = training.run_distillation(
        corpus, tmp_path / "right", teacher=FunctionReader(make_single_page_teacher(tasks))
    )
    assert (result.kept, result.dropped) == (2, {"gold_page_missed": 2})
    result = training.run_distillation(
        corpus, tmp_path / "wrong", teacher=FunctionReader(make_single_page_teacher(tasks, answer="nonsense"))
    )
    assert (result.kept, result.dropped) == (0, {"gold_page_missed": 2, "wrong_answer": 2})
    assert not DistilledDataset(tmp_path / "wrong")


def test_question_without_gold_pages_needs_only_a_correct_answer(training, corpus, tasks, tmp_path):
    tasks_without_pages = [dataclasses.replace(task, gold=frozenset()) for task in tasks[2:]]
    assert (
        training.run_distillation(
            corpus, tmp_path / "model", tasks_without_pages, teacher=FunctionReader(make_single_page_teacher(tasks))
        ).kept
        == 2
    )
    assert training.run_distillation(corpus, tmp_path / "mixed", [tasks[0], *tasks_without_pages]).dropped == {
        "no_gold_pages": 2
    }
    with pytest.raises(InvalidRequestError, match="No question names its gold pages"):
        training.run_distillation(corpus, tmp_path / "labels", tasks_without_pages)
    assert not (tmp_path / "labels").exists()


def test_label_teacher_declines_unanswerable_questions_and_omits_derived_checks(training, corpus, tasks, tmp_path):
    unanswerable = Question(question="Who founded the firm?", answer=None)
    derived = tasks[0].question.model_copy(update={"answer": "123456"})
    training.run_distillation(corpus, tmp_path, corpus.build_tasks([tasks[1].question, unanswerable, derived], SCOPE))
    purposes = {
        episode.question: [call.purpose for call in episode.calls]
        for episode in DistilledDataset(tmp_path).list_kept_episodes()
    }
    assert purposes[unanswerable.question] == ["turn"] * 3
    assert purposes[derived.question][-1] == "answer"


def test_rejected_replies_are_omitted_and_valid_replies_are_normalized(training, corpus, tasks, tmp_path):
    def respond_with_markdown(prompt, images):
        if "cannot be used" not in get_prompt_text(prompt):
            return "Let me think."
        response = make_single_page_teacher(tasks)(prompt.model_copy(update={"messages": prompt.messages[:-2]}))
        return f"```json\n{json.dumps(response, indent=2)}\n```"

    training.run_distillation(corpus, tmp_path, tasks[:1], teacher=FunctionReader(respond_with_markdown))
    [episode] = DistilledDataset(tmp_path).list_kept_episodes()
    assert [call.reply for call in episode.calls if call.purpose == "turn"][-1] == (
        '{"observation": "Seen.", "relevant": true, "action": "consolidate", "query": "", "box": []}'
    )
    assert all("cannot be used" in get_prompt_text(call.prompt) for call in episode.calls)
    invalid_teacher = FunctionReader(lambda *_: "No.")
    assert training.run_distillation(corpus, tmp_path / "mute", tasks[:1], teacher=invalid_teacher).dropped == {
        "unusable_replies": 1
    }


def test_reply_that_violates_the_schema_is_omitted(training, corpus, tasks, tmp_path):
    def respond_with_wrong_type(prompt, images):
        response = make_single_page_teacher(tasks)(prompt)
        return response | {"relevant": "yes"} if response.get("relevant") else response

    training.run_distillation(corpus, tmp_path, tasks[:1], teacher=FunctionReader(respond_with_wrong_type))
    [episode] = DistilledDataset(tmp_path).list_kept_episodes()
    assert episode.calls and not any('"yes"' in call.reply for call in episode.calls)


def test_episode_is_withdrawn_when_its_question_is_removed(training, corpus, tasks, tmp_path):
    for marked_right in (tasks[:2], tasks[1:2], tasks[:2]):
        assert training.run_distillation(corpus, tmp_path, marked_right).kept == len(marked_right)
        assert [kept.question_id for kept in DistilledDataset(tmp_path).list_kept_episodes()] == sorted(
            t.question.id for t in marked_right
        )


def test_rerun_retries_only_questions_that_hit_an_outage(training, corpus, tasks, tmp_path):
    seen_questions, failing_questions = set(), {tasks[0].question.question}

    def respond_with_outages(prompt, images):
        seen_questions.update(
            task.question.question for task in tasks if task.question.question in get_prompt_text(prompt)
        )
        if any(question in get_prompt_text(prompt) for question in failing_questions):
            raise ServiceUnavailableError("reader_unavailable", "The reader is down.", "Wait.")
        return make_single_page_teacher(tasks)(prompt)

    first = training.run_distillation(corpus, tmp_path, teacher=FunctionReader(respond_with_outages))
    assert (first.kept, first.unfinished) == (1, 1) and first.last_error.startswith("The teacher is down.")
    with (tmp_path / "lessons.jsonl").open("a") as file:
        file.write('{"question_id": "cut sh')
    seen_questions.clear(), failing_questions.clear()
    second = training.run_distillation(corpus, tmp_path, teacher=FunctionReader(respond_with_outages))
    assert (second.kept, second.unfinished, seen_questions) == (2, 0, {tasks[0].question.question})


def test_changed_settings_and_nonempty_directory_are_rejected_without_writes(
    training, corpus, dataset_directory, tmp_path
):
    before = (dataset_directory / "lessons.jsonl").read_bytes()
    with pytest.raises(ConflictError, match=r"prompting\.options\.window"):
        training.run_distillation(corpus, dataset_directory, overrides=["run.window=3"])
    assert (dataset_directory / "lessons.jsonl").read_bytes() == before
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(ConflictError, match="already holds other files"):
        training.run_distillation(corpus, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_empty_tasks_and_out_of_range_gold_pages_are_rejected(training, corpus, tasks, tmp_path):
    with pytest.raises(InvalidRequestError, match="no question"):
        training.run_distillation(corpus, tmp_path, [])
    out_of_range = tasks[0].question.model_copy(update={"sources": (GoldSource(document="range1.pdf", pages=(99,)),)})
    with pytest.raises(InvalidRequestError, match="names a gold page that its document does not have"):
        corpus.build_tasks([out_of_range], SCOPE)


def test_reviewed_answers_are_replayed_or_used_as_labels(training, tasks, tmp_path):
    data = training.copy_data_directory(tmp_path / "data")
    with run_service(
        data, reader=FunctionReader(make_single_page_teacher(tasks)), run=training.load_recipe().run
    ) as service:
        for task, verdict in zip(tasks[:3], ("right", "wrong", None), strict=True):
            answer = service.post("/ask", question=task.question.question, policy="score")
            if verdict:
                service.http.put(f"/answers/{answer['id']}/review", json={"verdict": verdict}).raise_for_status()
        corpus = TrainingCorpus(service.runtime)
        reviewed = corpus.list_reviewed_tasks("default")
        same = training.run_distillation(corpus, tmp_path / "same", reviewed)
        other = training.run_distillation(corpus, tmp_path / "other", reviewed, overrides=["run.page_pixels=90000"])
    assert (same.teachers, other.teachers) == ({"reviewed run": 1}, {"labels": 1})
    assert "Seen." in DistilledDataset(tmp_path / "same").list_kept_episodes()[0].calls[0].reply
