"""The cluster in normal operation."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import redis

from folioscope.runtime.broker import Broker
from tests.cluster.cluster_fixture import QUESTION, REPORT_PDF, make_numbered_pdf
from tests.cluster.servers import SECRET
from tests.fakes import HashEmbedder
from tests.files import is_on_line
from tests.service import ADMIN_KEY, wait_until

pytestmark = pytest.mark.cluster


def test_a_document_is_ingested_and_answers_with_its_evidence(cluster, service, collection):
    document = service.ingest(REPORT_PDF, "report.pdf", collection=collection)
    answer = cluster.ask(collection).json()

    assert (answer["status"], answer["answer"]) == ("answered", "3,208")
    [citation] = answer["claims"][0]["citations"]
    assert (citation["document_id"], citation["page"]) == (document["id"], 2)
    assert is_on_line(citation["box"], 1)
    images = service.get(f"/answers/{answer['id']}/evidence")["images"].values()
    for url in (citation["crop_url"], f"/documents/{document['id']}/pages/2/image", *images):
        assert service.http.get(url).content.startswith(b"\xff\xd8")
    assert service.http.get(f"/documents/{document['id']}/original").content == REPORT_PDF
    assert not (cluster.directory / "unused").exists()  # no process writes local state


def test_broker_messages_start_jobs_without_polling(cluster, service, collection):
    with cluster.close_gate("poll") as list_blocked_workers:
        wait_until(lambda: len(list_blocked_workers()) == 2)
        assert service.ingest(REPORT_PDF, collection=collection)["status"] == "ready"
        assert cluster.ask(collection).json()["answer"] == "3,208"


def test_worker_keeps_consuming_messages_while_all_threads_are_busy(cluster, tmp_path):
    """With a prefetch limit, the messages beyond it stay in Redis, and a search among them is delayed."""
    url = cluster.env["FOLIOSCOPE_BROKER_URL"].removesuffix("/0") + "/1"  # a Redis database without other consumers
    for gate in ("task", "poll"):
        (tmp_path / gate).touch()
    worker = cluster.create_worker("prefetch", "ingest", env={"FOLIOSCOPE_BROKER_URL": url}, gate_directory=tmp_path)
    with redis.Redis.from_url(url) as client, contextlib.ExitStack() as stack:
        Broker(url, lambda: True).notify_workers("ingest", 20)
        assert client.llen("ingest") == 20
        stack.callback(worker.kill)
        worker.start()
        worker.wait_until_up()
        wait_until(lambda: cluster.find_log_events(worker, "blocked", gate="task"))
        wait_until(lambda: client.llen("ingest") == 0, 20)
        assert len(cluster.find_log_events(worker, "blocked", gate="task")) == 1


def test_the_api_never_imports_torch(cluster, service, collection):
    service.ingest(REPORT_PDF, collection=collection)
    assert service.search("bicycles", collection=collection)[0]["page"] == 2
    assert cluster.ask(collection).is_success
    assert "folioscope_jobs" in service.http.get("/metrics").text

    libraries = Path(f"/proc/{cluster.api.popen.pid}/maps").read_text()
    assert "psycopg" in libraries
    assert "torch" not in libraries
    assert "openvino" not in libraries


def test_large_document_does_not_block_searches_or_questions(cluster, service, collection):
    service.ingest(REPORT_PDF, collection=collection)
    with cluster.close_gate("embed") as list_blocked_workers:
        bulk = service.submit_document(make_numbered_pdf(33, "HOLD"), collection=collection)
        wait_until(lambda: len(list_blocked_workers()) == 2)  # all embedding slots are now blocked

        assert service.search("bicycles", collection=collection)[0]["page"] == 2
        assert cluster.ask(collection).json()["answer"] == "3,208"
        assert service.get(f"/documents/{bulk}")["status"] == "processing"
    cluster.assert_fully_indexed(bulk, 33)


def test_large_document_is_read_by_both_workers(cluster, service, collection):
    with cluster.close_gate("read") as list_blocked_workers:
        document_id = service.submit_document(make_numbered_pdf(33), collection=collection)
        wait_until(lambda: len(list_blocked_workers()) == 2)
    cluster.assert_fully_indexed(document_id, 33)
    version_id = cluster.get_version_id(document_id)
    for worker in cluster.workers:
        assert cluster.find_log_events(worker, "job_started", job="read", subject=version_id)


def test_concurrent_queries_receive_their_own_vectors(cluster):
    broker = Broker(cluster.env["FOLIOSCOPE_BROKER_URL"], lambda: True)
    queries = [f"entry{number} of the mill" for number in range(400)]
    with ThreadPoolExecutor(50) as pool:
        matrices = list(pool.map(broker.embed_query, queries))
    assert all(np.allclose(actual, HashEmbedder().embed_query(q)) for q, actual in zip(queries, matrices, strict=True))


def test_concurrent_searches_and_questions_return_correct_results(cluster, service, collection):
    service.ingest(make_numbered_pdf(20), collection=collection)
    service.ingest(REPORT_PDF, "report.pdf", collection=collection)
    pages = [*range(1, 21)] * 3
    with ThreadPoolExecutor(40) as pool:
        questions = [pool.submit(cluster.ask, collection) for _ in range(8)]
        top_pages = list(pool.map(lambda page: service.search(f"entry{page}", collection=collection)[0]["page"], pages))
    assert top_pages == pages
    assert [question.result().json()["answer"] for question in questions] == ["3,208"] * 8


def test_workers_split_by_queue_as_in_the_compose_file(cluster, service, collection, tmp_path):
    heartbeat = tmp_path / "heartbeat"
    renderer = cluster.create_worker("renderer", "ingest", "--heartbeat-file", heartbeat)
    split = [renderer, cluster.create_worker("embedder", "embed,search"), cluster.create_worker("answerer", "ask")]
    for worker in cluster.workers:
        worker.popen.terminate()
        assert worker.popen.wait(30) == 0
    with contextlib.ExitStack() as stack:
        for worker in split:
            stack.callback(worker.kill)
            worker.start()
        for worker in split:
            worker.wait_until_up()
        heartbeat.unlink()
        service.ingest(REPORT_PDF, collection=collection)
        assert cluster.ask(collection).json()["answer"] == "3,208"  # its query went from one worker to another
        wait_until(heartbeat.exists)
        with cluster.servers["redis"].stop_temporarily():
            assert cluster.ask(collection).json()["code"] == "search_unavailable"


def test_deleted_document_is_removed_from_the_index(cluster, service, collection):
    document_id = service.ingest(make_numbered_pdf(3), collection=collection)["id"]
    service.http.delete(f"/documents/{document_id}").raise_for_status()
    assert service.search("mill", collection=collection) == []
    wait_until(lambda: cluster.count_indexed_pages(document_id) == 0)


def test_logs_contain_no_secret_question_or_document_text(cluster, service, collection):
    service.ingest(REPORT_PDF, collection=collection)
    service.search(QUESTION, collection=collection)
    answer_id = cluster.ask(collection).json()["id"]
    logs = "".join(process.log.read_text() for process in (cluster.api, *cluster.workers))
    assert answer_id in logs
    assert not [word for word in (SECRET, ADMIN_KEY, "bicycles", "ferry") if word in logs]
