"""The audit log on PostgreSQL, written to by the API and two workers at once."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.cluster_fixture import QUESTION, REPORT_PDF
from tests.files import make_pdf

pytestmark = pytest.mark.cluster


def test_log_verifies_after_concurrent_answers_uploads_and_an_erasure(cluster, service, collection):
    service.ingest(REPORT_PDF, collection=collection)
    erased_document = service.ingest(make_pdf("Quillfeather's harbour ferry carried bicycles."), collection=collection)

    def ingest_and_ask(number):
        service.ingest(make_pdf(f"Note {number}"), collection=collection)
        stream = {"json": {"question": QUESTION, "collection": collection}, "headers": {"Accept": "text/event-stream"}}
        return service.http.post("/ask", **stream).text

    with ThreadPoolExecutor(8) as pool:
        assert all("event: answer" in stream for stream in pool.map(ingest_and_ask, range(8)))
    answer_id = service.get("/answers", collection=collection, text="3,208")["items"][0]["id"]
    assert service.post(f"/answers/{answer_id}/replay")["identical"]
    assert cluster.execute_sql("SELECT count(*) FROM steps WHERE event::text LIKE %s", "%Quillfeather%") != [(0,)]

    assert service.http.delete(f"/documents/{erased_document['id']}", params={"erase": True}).status_code == 204
    assert cluster.execute_sql("SELECT count(*) FROM steps WHERE event::text LIKE %s", "%Quillfeather%") == [(0,)]
    assert cluster.count_indexed_pages(erased_document["id"]) == 0
    assert service.http.get(f"/answers/{answer_id}/bundle").is_success
    assert service.get("/audit/verify")["valid"]


def test_concurrent_revocations_of_one_key_are_not_reported_as_tampering(service):
    key_ids = [service.post("/keys", role="app", collections="*")["id"] for _ in range(5)]
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(service.http.delete, [f"/keys/{key_id}" for key_id in key_ids for _ in range(6)])
        assert all(reply.is_success for reply in replies)
    assert service.get("/audit/verify")["valid"]


def test_erasure_redacts_reviews_and_blocks_the_next_sync(cluster, service, collection):
    content, metadata = make_pdf("Grimsworth's harbour ferry cost 7,319 euros."), {"sync.source": "s", "sync.path": "p"}
    form = {"collection": collection, "metadata": json.dumps(metadata)}
    service.ingest(REPORT_PDF, "report.pdf", collection=collection)
    erased_document = service.ingest(content, "invoice.pdf", **form)
    path = f"/answers/{service.post('/ask', question=QUESTION, collection=collection)['id']}"
    service.http.put(f"{path}/review", json={"verdict": "right", "note": "3,208, not 7,319 from invoice.pdf"})
    cluster.execute_sql(
        "INSERT INTO blob_uses VALUES (%s, 'ver_dead', %s) RETURNING 1", erased_document["sha256"], time.time()
    )

    assert service.http.delete(f"/documents/{erased_document['id']}", params={"erase": True}).status_code == 204
    assert service.get(path)["review"]["note"] == "3,208, not [erased] from [erased]"
    assert service.upload(content, "invoice.pdf", **form).json()["code"] == "document_erased"
    assert cluster.execute_sql("SELECT count(*) FROM blob_uses WHERE sha256 = %s", erased_document["sha256"]) == [(0,)]
    assert service.get("/audit/verify")["valid"]


def test_revoking_an_altered_key_is_reported(cluster, service):
    key_id = service.post("/keys", role="app", collections="*")["id"]
    cluster.execute_sql("UPDATE keys SET role = 'admin' WHERE id = %s RETURNING 1", key_id)
    service.http.delete(f"/keys/{key_id}").raise_for_status()
    fault = service.get("/audit/verify")["first_fault"]
    # Other tests share this log, so its end is rolled back.
    cluster.execute_sql("DELETE FROM audit_records WHERE subject_id = %s RETURNING 1", key_id)
    cluster.execute_sql("DELETE FROM keys WHERE id = %s RETURNING 1", key_id)
    assert (fault["subject"], "altered before the change" in fault["problem"]) == (key_id, True)
