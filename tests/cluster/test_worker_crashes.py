"""Workers are killed, frozen and restarted."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from folioscope.store.database import IDLE_WRITER_S
from tests.cluster.cluster_fixture import REPORT_PDF, make_numbered_pdf
from tests.files import make_pdf
from tests.service import wait_until

pytestmark = pytest.mark.cluster


def get_max_attempts(cluster):
    return cluster.execute_sql("SELECT coalesce(max(attempts), 0) FROM jobs")[0][0]


def test_worker_is_killed_during_ingestion(cluster, service, collection):
    with cluster.close_gate("embed") as list_blocked_workers:
        document_id = service.submit_document(make_numbered_pdf(18, "HOLD"), collection=collection)
        wait_until(list_blocked_workers)[0].kill()
        wait_until(lambda: get_max_attempts(cluster) == 1)
    cluster.assert_fully_indexed(document_id, 18)


def test_worker_resuming_after_lease_expiry_writes_no_duplicates(cluster, service, collection):
    with contextlib.ExitStack() as gate:
        list_blocked_workers = gate.enter_context(cluster.close_gate("embed"))
        document_id = service.submit_document(make_numbered_pdf(10, "HOLD"), collection=collection)
        worker = wait_until(list_blocked_workers)[0]
        takeover_count = len(cluster.find_log_events(worker, "job_taken_over"))
        with worker.suspend():
            gate.close()
            # Long enough for PostgreSQL to end a transaction in which the worker happened to freeze.
            wait_until(lambda: service.get(f"/documents/{document_id}")["status"] == "ready", 2 * IDLE_WRITER_S)
    wait_until(lambda: len(cluster.find_log_events(worker, "job_taken_over")) > takeover_count)
    cluster.assert_fully_indexed(document_id, 10)


def test_query_sent_to_an_unresponsive_worker_is_retried(cluster, service, collection):
    service.ingest(REPORT_PDF, collection=collection)
    with cluster.workers[0].suspend():  # Redis still delivers one of the next two messages to it
        assert [service.search("bicycles", collection=collection)[0]["page"] for _ in range(3)] == [2, 2, 2]


def test_worker_is_killed_while_answering(cluster, service, collection):
    def find_answering_workers():
        subjects = [
            row[0] for row in cluster.execute_sql("SELECT subject_id FROM jobs JOIN steps ON answer_id = subject_id")
        ]
        return subjects and [
            w for w in cluster.workers if cluster.find_log_events(w, "job_started", subject=subjects[0])
        ]

    service.ingest(REPORT_PDF, collection=collection)
    with ThreadPoolExecutor(1) as pool, cluster.block_reader():
        response_future = pool.submit(cluster.ask, collection)
        wait_until(find_answering_workers)[0].kill()
    answer = response_future.result().json()
    assert answer["answer"] == "3,208"
    steps = service.get(f"/answers/{answer['id']}/evidence")["steps"]
    assert [step["kind"] for step in steps].count("search") == 1


def test_sigterm_requeues_jobs_without_counting_an_attempt(cluster, service, collection):
    with cluster.close_gate("embed") as list_blocked_workers:
        document_id = service.submit_document(make_numbered_pdf(1, "HOLD"), collection=collection)
        [worker] = wait_until(list_blocked_workers)
        worker.popen.terminate()
        assert worker.popen.wait(30) == 0
        wait_until(lambda: len(list_blocked_workers()) == 2)
        assert get_max_attempts(cluster) == 0
    cluster.assert_fully_indexed(document_id, 1)


def test_document_that_crashes_workers_does_not_fail_other_documents(cluster, service, collection):
    def restart_workers_and_check_finished():
        for worker in cluster.workers:
            worker.start()
        documents = service.get("/documents", collection=collection)["items"]
        return all(document["status"] in ("ready", "failed") for document in documents)

    poison_id = service.submit_document(make_pdf("POISON"), "poison.pdf", collection=collection)
    unrelated_id = service.submit_document(make_numbered_pdf(1), collection=collection)
    wait_until(restart_workers_and_check_finished, 120)

    document = service.get(f"/documents/{poison_id}")
    assert (document["status"], document["error_code"]) == ("failed", "worker_lost")
    cluster.start()  # both workers may still be starting, and the search needs one
    cluster.assert_fully_indexed(unrelated_id, 1)


def test_missing_workers_are_reported_and_a_full_restart_counts_no_attempt(cluster, service, collection):
    service.ingest(REPORT_PDF, "report.pdf", collection=collection)
    with cluster.close_gate("embed") as list_blocked_workers:
        running_id = service.submit_document(make_numbered_pdf(12, "HOLD"), collection=collection)
        wait_until(list_blocked_workers)
        for process in (cluster.api, *cluster.workers, cluster.servers["redis"], cluster.servers["postgres"]):
            process.kill()
        for process in (cluster.servers["redis"], cluster.servers["postgres"], cluster.api):
            process.start()
            process.wait_until_up()
        wait_until(lambda: not cluster.execute_sql("SELECT 1 FROM jobs WHERE owner IS NOT NULL"))
        assert get_max_attempts(cluster) == 0

    wait_until(lambda: "ask, embed, ingest, search" in cluster.get_failing_checks().get("workers", ""))
    accepted_id = service.submit_document(make_numbered_pdf(2), "later.pdf", collection=collection)
    for document in (service.get(f"/documents/{id}") for id in (running_id, accepted_id)):
        assert (document["status"], document["waiting_for"][:14]) == ("queued", "No live worker")
    for reply in (cluster.ask(collection), service.http.post("/search", json={"query": "a", "collection": collection})):
        assert (reply.status_code, reply.json()["code"]) == (503, "no_worker")
    assert 'folioscope_worker_slots{queue="embed"} 0' in service.http.get("/metrics").text

    cluster.start()
    cluster.assert_fully_indexed(running_id, 12)
    cluster.assert_fully_indexed(accepted_id, 2)
