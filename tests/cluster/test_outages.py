"""Each server is killed in turn. Requests that need it get 503, and nothing that was accepted is lost."""

import pytest

from tests.cluster.cluster_fixture import REPORT_PDF, make_numbered_pdf
from tests.service import wait_until

pytestmark = pytest.mark.cluster


def assert_outage(reply, code):
    assert (reply.status_code, reply.json().get("code"), reply.headers.get("retry-after")) == (503, code, "5")


def post_search(cluster, collection):
    return cluster.service.http.post("/search", json={"query": "bicycles", "collection": collection})


@pytest.fixture
def answer(cluster, collection):
    """An answer from before the outage. Afterwards, it and a new answer to the same question must be unchanged."""
    cluster.service.ingest(REPORT_PDF, "report.pdf", collection=collection)
    answer = cluster.ask(collection).json()
    yield answer
    assert cluster.service.get(f"/answers/{answer['id']}") == answer
    assert cluster.ask(collection).json()["answer"] == answer["answer"] == "3,208"


def test_redis_crashes_during_ingestion_and_restarts_empty(cluster, service, collection, answer):
    with cluster.close_gate("embed") as list_blocked_workers:
        running_id = service.submit_document(make_numbered_pdf(18, "HOLD"), collection=collection)
        wait_until(list_blocked_workers)
        with cluster.servers["redis"].stop_temporarily():
            accepted_id = service.submit_document(make_numbered_pdf(3), "later.pdf", collection=collection)
            assert_outage(post_search(cluster, collection), "search_unavailable")
            assert list(cluster.get_failing_checks()) == ["broker"]
            assert cluster.ask(collection).json()["answer"] == "3,208"  # workers also poll for jobs
    cluster.assert_fully_indexed(running_id, 18)
    cluster.assert_fully_indexed(accepted_id, 3)


def test_index_outage(cluster, service, collection, answer):
    with cluster.servers["index"].stop_temporarily():
        accepted_id = service.submit_document(make_numbered_pdf(12), collection=collection)
        assert_outage(post_search(cluster, collection), "index_unavailable")
        assert_outage(cluster.ask(collection), "index_unavailable")
        assert list(cluster.get_failing_checks()) == ["index"]
        wait_until(lambda: cluster.execute_sql("SELECT 1 FROM jobs WHERE outage_since IS NOT NULL AND attempts = 0"))
    cluster.assert_fully_indexed(accepted_id, 12)


def test_reader_outage(cluster, service, collection, answer):
    with cluster.servers["reader"].stop_temporarily():
        assert_outage(cluster.ask(collection), "reader_unavailable")
        assert post_search(cluster, collection).is_success
        cluster.assert_fully_indexed(service.submit_document(make_numbered_pdf(2), collection=collection), 2)
    assert [item["status"] for item in service.get("/answers", collection=collection)["items"]] == [
        "failed",
        "answered",
    ]


def test_database_crashes_during_ingestion(cluster, service, collection, answer):
    with cluster.close_gate("embed") as list_blocked_workers:
        running_id = service.submit_document(make_numbered_pdf(18, "HOLD"), collection=collection)
        wait_until(list_blocked_workers)
        with cluster.servers["postgres"].stop_temporarily():
            for reply in (
                post_search(cluster, collection),
                cluster.ask(collection),
                service.upload(make_numbered_pdf(1)),
            ):
                assert_outage(reply, "database_unavailable")
            assert "database" in cluster.get_failing_checks()
            assert 'folioscope_ready{check="database"} 0' in service.http.get("/metrics").text
    wait_until(lambda: not cluster.get_failing_checks())  # workers count as dead until their next heartbeat
    cluster.assert_fully_indexed(running_id, 18)


def test_s3_outage(cluster, service, collection, answer):
    with cluster.close_gate("embed") as list_blocked_workers:
        running_id = service.submit_document(make_numbered_pdf(18, "HOLD"), collection=collection)
        wait_until(list_blocked_workers)
        with cluster.servers["s3"].stop_temporarily():
            assert_outage(service.upload(make_numbered_pdf(1), collection=collection), "storage_unavailable")
            assert_outage(service.http.get(f"/documents/{running_id}/original"), "storage_unavailable")
            assert list(cluster.get_failing_checks()) == ["files"]
    cluster.assert_fully_indexed(running_id, 18)
    assert len(service.get("/documents", collection=collection)["items"]) == 2
