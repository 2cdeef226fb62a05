"""Requests that an earlier release accepted keep working under the current limits."""

import shutil

import pytest

from folioscope.agent.policies import POLICY_VERSIONS
from folioscope.schemas.requests import AskRequest, load_stored_request
from folioscope.store.queries import answers, jobs
from folioscope.store.rows import AnswerRow
from tests.api.test_asking import QUESTION, REPORT
from tests.formats.write_fixture import FIXTURE_DIRECTORY, SIGNING_KEYS
from tests.service import run_service, wait_until

OVERSIZED_SCHEMA = {"type": "string", "description": "Count them. " * 400 + QUESTION}


def test_a_stored_request_loads_as_it_was_submitted():
    fields = {"filter": {"year": {"gte": 2020}, "tag": ["a", 1]}, "budget": {"turns": 2}, "schema": {"type": "string"}}
    request = AskRequest(question=QUESTION, **fields)
    assert load_stored_request(request.model_dump(mode="json")) == request


def test_answers_of_the_first_release_replay_as_policy_version_1(tmp_path, monkeypatch):
    shutil.unpack_archive(FIXTURE_DIRECTORY / "0001-all-features.tar.xz", tmp_path)
    with run_service(tmp_path / "data", signing_keys=SIGNING_KEYS) as service:
        evidence = [service.get(f"/answers/{a['id']}/evidence") for a in service.get("/answers")["items"]]
        [oversized] = [e["answer"] for e in evidence if len(str(e["request"]["schema"])) > 4800]
        path = f"/answers/{oversized['id']}"
        for policy in POLICY_VERSIONS:  # the release recorded a hash of its source, which stands for version 1
            monkeypatch.setitem(POLICY_VERSIONS, policy, "1")
        replay = service.post(f"{path}/replay")
        assert replay["policy_changed"] is False
        assert replay["first_difference"]["step"] > 1  # the stored schema is accepted, and its field is searched for
        assert service.http.post(f"{path}/rerun").json()["code"] == "unsupported_schema"
        assert service.post("/ask", question="And in 2019?", follows=oversized["id"])["standalone_question"]

        plain = next(e["answer"] for e in evidence if e["answer"]["policy"] == "single")
        assert "policy" not in service.post(f"/answers/{plain['id']}/rerun")["changed_parts"]
        monkeypatch.setitem(POLICY_VERSIONS, oversized["policy"], "2")
        assert service.post(f"{path}/replay")["policy_changed"]


@pytest.fixture
def enqueue_stored_request(service, collection):
    """Queues a question without validation, as a release with higher limits would have, and waits for its answer."""
    service.ingest(REPORT, collection=collection)

    def enqueue(**fields):
        with service.runtime.db.write() as tx:
            stored = answers.get_answer(tx, template_id).request
            row = AnswerRow(id=f"ans_{collection}", collection=collection, key_id="admin", question=QUESTION)
            row.request, row.idempotency_key = stored | {"ask": stored["ask"] | fields}, collection
            tx.add(row)
            jobs.enqueue_question(tx, row.id, row.key_id)
        service.runtime.worker.notify_workers("ask")
        wait_until(lambda: service.get(f"/answers/{row.id}")["status"] != "pending")
        return service.get(f"/answers/{row.id}")

    template_id = service.post("/ask", question=QUESTION, collection=collection)["id"]
    return enqueue


def test_a_queued_oversized_schema_is_answered_and_can_be_repeated(service, collection, enqueue_stored_request):
    answer = enqueue_stored_request(schema=OVERSIZED_SCHEMA)
    assert answer["data"] == "3,208"
    body = {"question": QUESTION, "collection": collection, "schema": OVERSIZED_SCHEMA}
    assert service.http.post("/ask", json=body, headers={"Idempotency-Key": collection}).json() == answer
    assert service.http.post("/ask", json=body, headers={"Idempotency-Key": "unused"}).status_code == 422


def test_a_queued_request_over_a_field_limit_is_answered_but_not_rerun(service, enqueue_stored_request):
    answer = enqueue_stored_request(user="u" * 500, budget={"turns": 99, "tokens": None, "seconds": None})
    assert answer["answer"] == "3,208"
    assert service.post("/ask", question="And in 2019?", follows=answer["id"])["standalone_question"]
    assert service.http.post(f"/answers/{answer['id']}/rerun").json()["code"] == "invalid_request"
