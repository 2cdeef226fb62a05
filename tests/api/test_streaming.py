import json
import threading
import time

import pytest

from folioscope.domain.errors import ServiceUnavailableError
from tests.api.test_asking import QUESTION, REPORT
from tests.fakes import LookupResponder, get_schema_keys
from tests.service import wait_until

STREAM_HEADERS = {"Accept": "text/event-stream"}


@pytest.fixture
def ask(service, collection):
    service.ingest(REPORT, collection=collection)
    return lambda headers=None, **fields: service.http.post(
        "/ask", json={"question": QUESTION, "collection": collection, **fields}, headers=headers
    )


def parse_events(response):
    """Parse the server-sent events, skipping keep-alive comments."""
    blocks = (block.splitlines() for block in response.text.replace("\r\n", "\n").strip().split("\n\n"))
    return [dict(line.split(": ", 1) for line in block) for block in blocks if not block[0].startswith(":")]


def test_a_stream_gives_each_stored_step_then_the_answer_and_can_be_resumed(service, ask):
    accepted, *steps, final_event = parse_events(ask(STREAM_HEADERS))
    path = f"/answers/{json.loads(accepted['data'])['id']}"
    assert (final_event["event"], json.loads(final_event["data"])) == ("answer", service.get(path))
    assert [json.loads(step["data"]) for step in steps] == service.get(f"{path}/evidence")["steps"]
    resumed = service.http.get(f"{path}/events", headers={"Last-Event-ID": steps[1]["id"]})
    assert parse_events(resumed)[1:] == [*steps[2:], final_event]


def test_a_waiting_caller_is_notified_without_polling(service, ask, monkeypatch):
    monkeypatch.setattr("folioscope.api.streaming._MAX_POLL_S", 3600)
    assert ask().json()["status"] == "answered"
    assert parse_events(ask(STREAM_HEADERS))[-1]["event"] == "answer"

    def raise_unavailable(prompt, images):
        raise ServiceUnavailableError("reader_unavailable", "The reader is down.", "Start it.")

    service.runtime.models.reader().respond = raise_unavailable
    assert ask().status_code == 503


def test_a_failed_run_keeps_its_decision_events(service, ask):
    service.runtime.models.reader().respond = lambda *_: "no JSON"
    accepted, *steps, final_event = parse_events(ask(STREAM_HEADERS, policy="score"))
    assert final_event["event"] == "error"
    late_response = service.http.get(f"/answers/{json.loads(accepted['data'])['id']}/events")
    assert parse_events(late_response)[1:] == [*steps, final_event]
    topics = [json.loads(step["data"]).get("topic") for step in steps]
    assert (topics.count("bad_reply"), topics[-1]) == (3, "bad_reply")
    assert [int(step["id"]) for step in steps] == list(range(1, len(steps) + 1))


def test_a_failed_run_streams_its_error_and_an_idempotent_retry_runs_again(service, ask):
    def raise_unavailable(prompt, images):
        raise ServiceUnavailableError("reader_unavailable", "The reader is down.", "Start it.")

    service.runtime.models.reader().respond = raise_unavailable
    final_event = parse_events(ask(STREAM_HEADERS | {"Idempotency-Key": "outage"}))[-1]
    assert (final_event["event"], json.loads(final_event["data"])["status"]) == ("error", 503)
    service.runtime.models.reader().respond = LookupResponder()
    assert ask({"Idempotency-Key": "outage"}).json()["status"] == "answered"


def test_an_idempotency_key_gives_one_answer_for_one_body_and_one_caller(service, ask):
    idempotency_headers = {"Idempotency-Key": "order 17"}
    first = ask(idempotency_headers).json()["id"]
    assert ask(idempotency_headers).json()["id"] == first
    assert ask(idempotency_headers, question="Another?").json()["code"] == "idempotency_key_reused"
    assert len({ask({"Idempotency-Key": ""}).json()["id"] for _ in range(2)}) == 2
    assert ask(idempotency_headers | service.create_key("app", "*")).json()["id"] != first


def test_an_async_question_can_be_fetched_later_or_cancelled(service, ask):
    calls, release_event, lookup = [], threading.Event(), LookupResponder()
    service.runtime.models.reader().respond = lambda prompt, _: (
        calls.append(1) or (release_event.wait(60) and lookup(prompt))
    )
    running, queued, uncancelled = (ask({"Prefer": "respond-async"}) for _ in range(3))
    assert (uncancelled.status_code, uncancelled.json()["status"]) == (202, "pending")
    wait_until(lambda: calls)
    assert [service.post(f"{r.headers['location']}/cancel")["status"] for r in (running, queued)] == ["cancelled"] * 2
    release_event.set()
    wait_until(lambda: service.get(uncancelled.headers["location"])["status"] == "answered")
    *steps, final_event = parse_events(service.http.get(f"{running.headers['location']}/events"))[1:]
    assert (json.loads(steps[0]["data"])["kind"], json.loads(final_event["data"])["code"]) == ("search", "cancelled")
    assert len(calls) == 2  # the call in progress, and the one call of the uncancelled question
    assert service.post(f"{uncancelled.headers['location']}/cancel")["status"] == "answered"


@pytest.mark.parametrize(
    ("budget", "budget_name"), [({"turns": 1}, "turn"), ({"tokens": 1}, "token"), ({"seconds": 0.05}, "time")]
)
def test_an_exhausted_budget_returns_the_best_answer_as_interrupted(service, ask, budget, budget_name):
    def respond_unconfirmed(prompt, images, lookup=LookupResponder()):  # noqa: B008
        time.sleep(0.05)
        if "readings" in get_schema_keys(prompt):
            return {"readings": [{"value": "3,208", "holds": False}]}
        return json.dumps(lookup(prompt)).replace('"text": "The', '"text": "Allegedly the')

    service.runtime.models.reader().respond = respond_unconfirmed
    answer = ask(budget=budget).json()
    assert (answer["status"], answer["answer"], answer["interrupted"]) == (
        "uncertain",
        "3,208",
        f"The {budget_name} budget ran out.",
    )
    assert service.post(f"/answers/{answer['id']}/replay")["identical"]
