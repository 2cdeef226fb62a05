"""One key's questions cannot starve other keys, and are cancelled when the key is revoked."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from folioscope.domain.access import Principal
from folioscope.domain.errors import UnauthorizedError
from folioscope.schemas.requests import AskRequest
from folioscope.services.auth.keys import KeyService
from tests.api.test_asking import QUESTION, REPORT
from tests.fakes import FunctionReader, LookupResponder
from tests.service import build_auth_header, run_service, wait_until

QUESTION_LIMIT = 8


@pytest.fixture
def reader_released():
    return threading.Event()


@pytest.fixture
def blocked_service(tmp_path, reader_released, monkeypatch):
    """Its reader blocks until `reader_released` is set."""
    monkeypatch.setattr("folioscope.api.open_requests._REVOCATION_POLL_S", 0.05)
    monkeypatch.setattr("folioscope.api.middleware._SPARE_OPEN_REQUESTS", 0)
    lookup = LookupResponder()
    reader = FunctionReader(lambda prompt, _: reader_released.wait(60) and lookup(prompt))
    with run_service(tmp_path, reader=reader, limits={"questions": QUESTION_LIMIT}) as service:
        service.ingest(REPORT)
        yield service
        reader_released.set()


def submit_question(service, headers):
    return service.http.post("/ask", json={"question": QUESTION}, headers=headers | {"Prefer": "respond-async"})


def fill_queue(service, headers):
    """Returns the number of accepted questions."""
    return [submit_question(service, headers).status_code for _ in range(QUESTION_LIMIT + 1)].index(429)


def test_a_key_that_fills_the_queue_leaves_a_share_to_others(blocked_service):
    keys = [blocked_service.create_key("app", "*") for _ in range(4)]
    assert [fill_queue(blocked_service, key) for key in keys] == [8, 4, 2, 1]


def test_revoking_a_key_cancels_only_its_questions(blocked_service, reader_released):
    service = blocked_service
    key = service.post("/keys", role="app", collections="*")
    fill_queue(service, build_auth_header(key["key"]))
    other_url = submit_question(service, service.create_key("app", "*")).headers["location"]
    service.http.delete(f"/keys/{key['id']}").raise_for_status()

    reader_released.set()
    wait_until(lambda: service.get(other_url)["status"] == "answered")
    assert [a["status"] for a in service.get("/answers", key_id=key["id"])["items"]] == ["cancelled"] * QUESTION_LIMIT
    assert service.runtime.health.get_load().jobs["ask"] == 0
    assert service.get("/audit/verify")["valid"]
    with pytest.raises(UnauthorizedError):  # a request that was authenticated just before the revocation
        service.runtime.questions.submit_question(Principal(key["id"], "app"), AskRequest(question=QUESTION))


def test_a_revocation_on_another_replica_ends_streams_and_blocked_requests(blocked_service):
    service, runtime = blocked_service, blocked_service.runtime
    key = service.post("/keys", role="analyst", collections="*")
    headers, other_url = build_auth_header(key["key"]), submit_question(service, {}).headers["location"]
    with (
        ThreadPoolExecutor(1) as pool,
        service.http.stream("GET", f"{other_url}/events", headers=headers) as stream,
    ):
        blocked_request = pool.submit(service.http.post, "/ask", json={"question": QUESTION}, headers=headers)
        wait_until(lambda: service.get("/answers", key_id=key["id"])["items"])
        KeyService(runtime.db, runtime.audit_log, [], 1).revoke_key(Principal("admin", "admin"), key["id"])
        *_, event, data = filter(None, stream.iter_lines())

        assert (event, json.loads(data.removeprefix("data: "))["code"]) == ("event: error", "unauthorized")
        assert blocked_request.result().json()["code"] in ("unauthorized", "cancelled")
    assert service.get(other_url)["status"] == "pending"


def test_open_requests_are_limited_for_each_key(blocked_service):
    service, headers = blocked_service, blocked_service.create_key("app", "*")
    url = submit_question(service, headers).headers["location"]
    with contextlib.ExitStack() as streams:
        for _ in range(QUESTION_LIMIT):
            streams.enter_context(service.http.stream("GET", f"{url}/events", headers=headers)).raise_for_status()
        assert service.http.get("/whoami", headers=headers).status_code == 429
        assert service.http.get("/whoami", headers=service.create_key("app", "*")).status_code == 200
    wait_until(lambda: service.http.get("/whoami", headers=headers).status_code == 200)
