import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from folioscope.domain.errors import ServiceUnavailableError
from tests.fakes import FunctionReader, LookupResponder
from tests.files import is_on_line, make_pdf
from tests.service import run_service, wait_until

REPORT = make_pdf("Minutes of the spring meeting", "Transport\nThe harbour ferry carried 3,208 bicycles.\nNo delays.")
QUESTION = "How many bicycles did the harbour ferry carry?"


def test_an_answer_cites_the_line_on_the_page(service, collection):
    document = service.ingest(REPORT, "report.pdf", collection=collection)
    answer = service.post("/ask", question=QUESTION, collection=collection, user="customer 7")

    assert (answer["status"], answer["answer"], answer["user"]) == ("answered", "3,208", "customer 7")
    [citation] = answer["claims"][0]["citations"]
    assert (citation["document_id"], citation["document_name"], citation["page"]) == (document["id"], "report.pdf", 2)
    assert citation["quote"] == "The harbour ferry carried 3,208 bicycles."
    assert is_on_line(citation["box"], 1)
    assert service.http.get(citation["crop_url"]).headers["content-type"] == "image/jpeg"
    assert service.get(f"/answers/{answer['id']}") == answer
    assert service.get(f"/documents/{document['id']}/answers")["items"] == [answer]


def test_an_unanswerable_question_is_not_found(service, collection):
    service.ingest(REPORT, collection=collection)
    answer = service.post("/ask", question="Who built the lighthouse?", collection=collection)
    assert (answer["status"], answer["answer"], answer["claims"]) == ("not_found", None, [])
    assert answer["searched"] == ["Who built the lighthouse?"]


def test_evidence_keeps_the_exact_reader_input_after_a_restart_and_a_delete(tmp_path):
    calls, lookup = [], LookupResponder()

    def respond(prompt, images):
        calls.append((prompt.model_dump(mode="json"), [image.data for image in images]))
        return lookup(prompt)

    with run_service(tmp_path, reader=FunctionReader(respond)) as service:
        document = service.ingest(REPORT)
        answer = service.post("/ask", question=QUESTION)
        service.http.delete(f"/documents/{document['id']}").raise_for_status()
    with run_service(tmp_path) as service:
        evidence = service.get(f"/answers/{answer['id']}/evidence")
        stored = {sha256: service.http.get(url).content for sha256, url in evidence["images"].items()}

    assert [step["prompt"] for step in evidence["steps"] if step["kind"] == "ask"] == [prompt for prompt, _ in calls]
    assert all(stored[hashlib.sha256(data).hexdigest()] == data for _, images in calls for data in images)
    assert evidence["run"]["models"]["reader"]["model"] == {"name": "scripted", "revision": "1"}
    assert evidence["run"]["models"]["embedder"]["model"] == {"name": "hash", "revision": "1"}
    assert [entry["number"] for entry in evidence["chain"]] == [evidence["claims"][0]["citations"][0]["entry"]]


def test_an_unavailable_reader_returns_503_instead_of_not_found(service, collection):
    def raise_unavailable(prompt, images):
        raise ServiceUnavailableError("reader_unavailable", "The reader is down.", "Start it.")

    service.ingest(REPORT, collection=collection)
    service.runtime.models.reader().respond = raise_unavailable
    response = service.http.post("/ask", json={"question": QUESTION, "collection": collection})
    assert (response.status_code, response.json()["code"]) == (503, "reader_unavailable")
    assert [answer["status"] for answer in service.get("/answers", collection=collection)["items"]] == ["failed"]


def test_a_running_question_blocks_no_request_and_a_full_queue_returns_429(tmp_path):
    release_event, lookup = threading.Event(), LookupResponder()
    reader = FunctionReader(lambda prompt, _: release_event.wait(60) and lookup(prompt))
    with run_service(tmp_path, reader=reader, limits={"questions": 45}) as service, ThreadPoolExecutor(45) as pool:
        service.ingest(REPORT)
        futures = [pool.submit(service.post, "/ask", question="Who?", policy="single") for _ in range(45)]
        wait_until(lambda: len(service.get("/answers")["items"]) == 45)  # more than the API has threads

        rejected = service.http.post("/ask", json={"question": QUESTION})
        assert (rejected.status_code, rejected.headers["retry-after"]) == (429, "5")
        assert service.ingest(make_pdf("Tide tables"), "tides.pdf")["status"] == "ready"
        assert service.search("tide")[0]["document_name"] == "tides.pdf"
        release_event.set()
        assert {future.result()["status"] for future in futures} == {"not_found"}


def test_an_answer_warns_about_documents_still_being_ingested(service, collection, monkeypatch):
    service.ingest(REPORT, collection=collection)
    embedder, release_event = service.runtime.embedder(), threading.Event()
    embed = embedder.embed_pages
    monkeypatch.setattr(embedder, "embed_pages", lambda pages: release_event.wait(60) and embed(pages))
    pending_id = service.submit_document(make_pdf("Late news"), "late.pdf", collection=collection)
    warnings = service.post("/ask", question=QUESTION, collection=collection)["warnings"]
    release_event.set()
    service.wait_for_document(pending_id)
    assert warnings == ["1 of the documents in scope were still being ingested."]


def test_answers_are_paginated_newest_first(service, collection):
    service.ingest(REPORT, collection=collection)
    ids = [service.post("/ask", question=QUESTION, collection=collection)["id"] for _ in range(3)]
    first_page = service.get("/answers", collection=collection, limit=2)
    second_page = service.get("/answers", collection=collection, limit=2, cursor=first_page["next"])
    assert [answer["id"] for answer in first_page["items"] + second_page["items"]] == ids[::-1]
    assert second_page["next"] is None


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"question": " \n"}, 422, "invalid_request"),
        ({"question": "a\x00b"}, 422, "invalid_request"),
        ({"question": "why " * 2000}, 422, "invalid_request"),
        ({"question": "why " * 10**6}, 413, "body_too_large"),
        ({"policy": "guess"}, 422, "invalid_request"),
        ({"document_id": "misspelt"}, 422, "invalid_request"),
        ({"document_ids": []}, 422, "invalid_request"),
        ({"document_ids": ["unknown"]}, 404, "document_not_found"),
        ({"filter": {"year": {"above": 3}}}, 422, "invalid_request"),
        ({"collection": "nowhere"}, 404, "collection_not_found"),
    ],
)
def test_an_invalid_question_returns_a_problem_document(service, fields, status, code):
    service.ingest(REPORT, collection="refusals")
    response = service.http.post("/ask", json={"question": QUESTION, "collection": "refusals", **fields})
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, response.json()["status"], response.json()["code"]) == (status, status, code)
    assert response.json()["hint"]
