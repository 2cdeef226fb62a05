"""Leases, attempts, outages and batches, on SQLite and with a fake clock."""

import contextlib
import itertools
import threading
import time

import pytest
from sqlalchemy import select
from structlog.testing import capture_logs

from folioscope.domain.errors import ServiceUnavailableError, UnreadableFileError
from folioscope.services.health import QUEUES, HealthService
from folioscope.services.jobs.lease_reaper import LeaseReaper
from folioscope.services.jobs.retries import RetryPolicy
from folioscope.services.jobs.worker import Worker
from folioscope.settings import JobOptions
from folioscope.store.database import Database
from folioscope.store.queries import jobs
from folioscope.store.rows import JobRow
from tests.fakes import HashEmbedder
from tests.files import make_pdf
from tests.service import run_service, wait_until

UNAVAILABLE_ERROR = ServiceUnavailableError("index_unavailable", "The index is down.", "Start it.")
UNREADABLE_ERROR = UnreadableFileError("damaged", "The file is damaged.", "Export it again.")


class JobQueueHarness:
    """A job database. This object is also the job handler and the notifier."""

    def __init__(self, db):
        self.db, self.options, self.clock_offset_s = db, JobOptions(), 0
        self.on_run = lambda subject_ids: None
        self.runs, self.done, self.failed, self.notifications = [], [], {}, []
        self._handlers = dict.fromkeys(QUEUES, self)

    def run(self, claimed):
        self.runs.append([job.subject_id for job in claimed])
        self.on_run(self.runs[-1])
        for job in claimed:
            with self.db.write() as tx:
                jobs.finish_job(tx, job)
            self.done.append(job.subject_id)

    def mark_failed(self, job, error):
        with self.db.write() as tx:
            jobs.finish_job(tx, job)
        self.failed[job.subject_id] = error.code

    def notify_workers(self, queue, count=1):
        self.notifications.append((queue, count))

    def create_worker(self, **slots):
        return Worker(self.db, self._handlers, slots or dict.fromkeys(QUEUES, 1), self.options)

    def create_reaper(self):
        return LeaseReaper(self.db, RetryPolicy(self.db, self._handlers, self.options), self, self.options)

    def add_jobs(self, kind, *subject_ids):
        with self.db.write() as tx:
            for subject_id in subject_ids:
                jobs.enqueue_job(tx, kind, subject_id)

    def claim_job(self, queue):
        """Claim a job as a worker that then crashes."""
        with self.db.write() as tx:
            return jobs.claim_jobs(tx, queue, 1)

    def run_reaper(self, reaper, seconds):
        for _ in range(0, seconds, 5):
            self.clock_offset_s += 5
            reaper.reap_expired_leases()

    def list_jobs(self):
        with self.db.read() as tx:
            return [(job.subject_id, job.attempts, job.owner is not None) for job in tx.scalars(select(JobRow))]


@pytest.fixture
def queue(tmp_path, monkeypatch):
    with contextlib.closing(Database(tmp_path / "jobs.db")) as db, capture_logs():  # printing the logs is slow
        db.migrate()
        queue, ticks = JobQueueHarness(db), itertools.count(time.time(), 1e-5)  # independent of disk speed
        clock = type("Clock", (), {"time": staticmethod(lambda: next(ticks) + queue.clock_offset_s)})
        for module in ("store.queries.jobs", "services.jobs.retries", "services.jobs.lease_reaper"):
            monkeypatch.setattr(f"folioscope.{module}.time", clock)
        yield queue


@contextlib.contextmanager
def run_worker(worker):
    worker.start()
    try:
        yield worker
    finally:
        worker.stop()


def make_failing_callback(error, failing_subject=None):
    def on_run(subject_ids):
        if failing_subject is None or failing_subject in subject_ids:
            raise error

    return on_run


def test_an_open_file_is_fully_read_before_the_next_is_opened(queue):
    queue.add_jobs("open", "a", "b")
    queue.on_run = lambda subject_ids: (
        len(subject_ids[0]) > 1 or queue.add_jobs("read", f"{subject_ids[0]}2", f"{subject_ids[0]}3")
    )
    queue.create_worker().drain_queue("ingest")
    assert queue.done == ["a", "a2", "a3", "b", "b2", "b3"]


def test_each_job_runs_once_with_concurrent_workers(queue):
    subject_ids = [f"{number:02}" for number in range(30)]
    queue.add_jobs("read", *subject_ids)
    for _ in range(3):
        queue.create_worker(ingest=2).notify_workers("ingest", 2)
    wait_until(lambda: len(queue.done) == 30)
    assert sorted(subject_id for run in queue.runs for subject_id in run) == subject_ids


def test_an_expired_lease_requeues_the_job_and_its_first_owner_cannot_commit(queue):
    reaper = queue.create_reaper()
    queue.add_jobs("read", "a")
    [expired_job] = queue.claim_job("ingest")
    queue.run_reaper(reaper, 25)
    assert queue.claim_job("ingest") == []

    queue.run_reaper(reaper, 10)
    assert queue.list_jobs() == [("a", 1, False)]
    [current] = queue.claim_job("ingest")
    with pytest.raises(jobs.LeaseLostError):
        queue.run([expired_job])
    queue.run([current])
    assert queue.done == ["a"]


def test_a_worker_renews_its_lease_and_releases_the_job_on_stop(queue):
    def is_lease_renewed():
        with queue.db.read() as tx:
            return not jobs.list_expired_jobs(tx, 1)

    queue.options, release_event = JobOptions(lease_s=1), threading.Event()
    queue.on_run = lambda _: release_event.wait(60)
    queue.add_jobs("read", "a")
    with run_worker(queue.create_worker()):  # no notification, as when the broker is down
        wait_until(lambda: queue.runs)
        queue.clock_offset_s += 100
        wait_until(is_lease_renewed)
        assert queue.list_jobs() == [("a", 0, True)]
    assert queue.list_jobs() == [("a", 0, False)]
    release_event.set()


def test_the_reaper_fails_a_job_whose_workers_crash_repeatedly(queue):
    reaper = queue.create_reaper()
    queue.add_jobs("read", "a")
    for _ in range(3):
        assert queue.claim_job("ingest")
        queue.run_reaper(reaper, 35)
    assert (queue.failed, queue.list_jobs()) == ({"a": "worker_lost"}, [])


def test_a_crash_while_the_reaper_was_down_counts_no_attempt(queue):
    queue.add_jobs("read", "restart")
    queue.claim_job("ingest")
    reaper = queue.create_reaper()
    queue.run_reaper(reaper, 35)
    assert queue.list_jobs() == [("restart", 0, False)]

    queue.claim_job("ingest")
    queue.clock_offset_s += 600  # the database was down, so no worker could renew its lease
    reaper.reap_expired_leases()
    assert queue.list_jobs() == [("restart", 0, False)]


def test_the_reaper_notifies_as_many_slots_as_are_free(queue):
    reaper = queue.create_reaper()
    queue.add_jobs("read", *"abcdef")
    reaper.reap_expired_leases()
    assert queue.notifications == []

    with queue.db.write() as tx:
        jobs.record_heartbeat(tx, "worker", {"ingest": 3, "ask": 1})
    queue.claim_job("ingest")
    reaper.reap_expired_leases()
    assert queue.notifications == [("ingest", 2)]


@pytest.mark.parametrize(
    ("kind", "error", "runs", "code"),
    [
        ("read", ZeroDivisionError(), 3, "internal_error"),
        ("read", UNREADABLE_ERROR, 1, "damaged"),
        ("ask", UNAVAILABLE_ERROR, 1, "index_unavailable"),
    ],
)
def test_attempts_are_bounded(queue, kind, error, runs, code):
    queue.on_run = make_failing_callback(error)
    queue.add_jobs(kind, "a")
    queue.create_worker().drain_queue(jobs.QUEUE_BY_KIND[kind])
    assert (len(queue.runs), queue.failed, queue.list_jobs()) == (runs, {"a": code}, [])


@pytest.mark.parametrize(("outage_s", "done", "failed"), [(3500, ["a"], {}), (3700, [], {"a": "index_unavailable"})])
def test_ingestion_is_retried_during_an_outage_for_an_hour(queue, outage_s, done, failed):
    queue.add_jobs("embed", "a")
    worker, queue.on_run = queue.create_worker(), make_failing_callback(UNAVAILABLE_ERROR)
    worker.drain_queue("embed")
    worker.drain_queue("embed")
    assert (len(queue.runs), queue.list_jobs()) == (1, [("a", 0, False)])  # delayed, and no attempt is counted

    while queue.clock_offset_s < outage_s:
        queue.clock_offset_s += 100
        worker.drain_queue("embed")
    queue.on_run = lambda _: None
    queue.clock_offset_s += 31
    worker.drain_queue("embed")
    assert (queue.done, queue.failed) == (done, failed)


def test_a_failure_that_the_database_could_not_record_counts_no_attempt(queue, monkeypatch):
    def simulate_database_outage(_):
        queue.on_run = lambda _: None
        monkeypatch.setattr(RetryPolicy, "handle_error", lambda *_, **__: make_failing_callback(UNAVAILABLE_ERROR)([]))
        raise UNAVAILABLE_ERROR

    queue.options, queue.on_run = JobOptions(lease_s=1, attempts=1), simulate_database_outage
    queue.add_jobs("read", "a")
    with run_worker(queue.create_worker()):
        wait_until(lambda: queue.done, 10)
    assert queue.runs == [["a"], ["a"]]


def test_a_batch_holds_jobs_of_one_kind_oldest_first(queue):
    queue.add_jobs("embed", "a", "b")
    queue.add_jobs("purge", "x")
    queue.add_jobs("embed", *"cdefg")
    queue.create_worker().drain_queue("embed")
    assert queue.runs == [["a", "b", "c"], ["x"], ["d", "e", "f", "g"]]


@pytest.mark.parametrize("error", [ZeroDivisionError(), UNREADABLE_ERROR, UNAVAILABLE_ERROR])
def test_one_failing_job_does_not_fail_its_batch(queue, error):
    queue.on_run = make_failing_callback(error, failing_subject="bad")
    queue.add_jobs("embed", "a", "bad", "b")
    for _ in range(3):
        queue.create_worker().drain_queue("embed")
        queue.clock_offset_s += 2000
    assert (queue.done, list(queue.failed)) == (["a", "b"], ["bad"])


def test_jobs_on_their_last_attempt_never_share_a_process(queue):
    reaper, release_event = queue.create_reaper(), threading.Event()
    queue.add_jobs("read", "crashing")
    queue.add_jobs("ask", "unrelated")
    for _ in range(2):
        assert queue.claim_job("ingest") + queue.claim_job("ask")
        queue.run_reaper(reaper, 35)
    queue.on_run = lambda subject_ids: "crashing" in subject_ids and release_event.wait(60)
    worker = queue.create_worker()
    worker.notify_workers("ingest")
    wait_until(lambda: queue.runs)
    queue.add_jobs("ask", "new")
    worker.drain_queue("ask")
    assert queue.done == ["new"]

    queue.create_worker().drain_queue("ask")
    assert queue.done == ["new", "unrelated"]
    release_event.set()
    wait_until(lambda: "crashing" in queue.done)


def test_a_hanging_check_times_out_and_is_not_started_again(queue):
    release_event, calls = threading.Event(), []
    health = HealthService(queue.db, 30, {"files": lambda: calls.append(1) or release_event.wait(60)}, timeout_s=0.2)
    wait_until(lambda: health.check_readiness().checks["database"] == "ok")
    assert (health.check_readiness().checks["files"], calls) == ("No answer within 0.2 s.", [1])
    release_event.set()
    wait_until(lambda: health.check_readiness().checks["files"] == "ok")


def test_pages_of_several_documents_share_a_call_of_the_embedder(tmp_path):
    class BatchRecordingEmbedder(HashEmbedder):
        def embed_pages(self, pages):
            batches.append(sorted(page.text for page in pages))
            release_event.wait(60)
            return super().embed_pages(pages)

    batches, release_event = [], threading.Event()
    with run_service(tmp_path, embedder=BatchRecordingEmbedder()) as service:
        ids = [service.submit_document(make_pdf("Apples"))]
        wait_until(lambda: batches)
        ids += [service.submit_document(make_pdf(text)) for text in ("Pears", "Plums", "Quinces")]
        wait_until(lambda: all(service.get(f"/documents/{id}")["pages"] for id in ids))
        release_event.set()
        assert [service.wait_for_document(id)["status"] for id in ids] == ["ready"] * 4
        assert service.search("plums")[0]["document_id"] == ids[2]
    assert batches == [["Apples"], ["Pears", "Plums", "Quinces"]]
