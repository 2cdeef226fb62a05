"""Claims jobs and runs them, inside the serving process or inside a Celery worker."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence

import structlog

from folioscope.domain.errors import FolioscopeError, ServiceUnavailableError
from folioscope.services.jobs.retries import JobHandler, RetryPolicy
from folioscope.settings import JobOptions
from folioscope.store.database import Database
from folioscope.store.queries import jobs
from folioscope.store.rows import JobRow, generate_id

log = structlog.get_logger()
_BATCH_SIZE_BY_QUEUE = {"embed": 4}  # page ranges of any documents share the embedder's batches


class Worker:
    def __init__(
        self, db: Database, handlers: Mapping[str, JobHandler], slots: dict[str, int], options: JobOptions
    ) -> None:
        self._db, self._handlers, self._slots, self._options = db, handlers, slots, options
        self._retry_policy = RetryPolicy(db, handlers, options)
        self.total_slots = sum(slots.values())
        self._id = generate_id("worker")
        self._free_slots = {queue: threading.Semaphore(count) for queue, count in slots.items()}
        self._wake_events = {queue: threading.Event() for queue in slots}
        self._attempts_by_claim: dict[str, int] = {}
        """The number of previous attempts of each running claim."""
        self._abandoned_claims: set[str] = set()
        """Claims whose failure could not be recorded. They are released once the database is available."""
        self._claim_lock = threading.Lock()
        self.after_heartbeat: Callable[[], object] = lambda: None
        self._stop_event = threading.Event()
        self._heartbeat_thread = threading.Thread(target=self._run_heartbeat_loop, name="heartbeat", daemon=True)

    def start(self) -> None:
        self._send_heartbeat()
        self._heartbeat_thread.start()

    def stop(self) -> None:
        """Release running jobs immediately, without counting an attempt."""
        self._stop_event.set()
        if self._heartbeat_thread.is_alive():
            self._heartbeat_thread.join()
        with contextlib.suppress(ServiceUnavailableError), self._claim_lock, self._db.write() as tx:
            jobs.release_jobs(tx, set(self._attempts_by_claim) | self._abandoned_claims)
            jobs.deregister_worker(tx, self._id)

    def notify_workers(self, queue: str, count: int = 1) -> None:
        for _ in range(min(count, self._slots.get(queue, 0))):
            threading.Thread(target=self.drain_queue, args=[queue], name=queue, daemon=True).start()

    def drain_queue(self, queue: str) -> None:
        """Run the jobs of `queue` until none is due. If no slot is free, the threads that hold the slots do so."""
        self._wake_events[queue].set()
        while self._wake_events[queue].is_set() and self._free_slots[queue].acquire(blocking=False):
            try:
                self._wake_events[queue].clear()
                while claimed_jobs := self._claim_jobs(queue):
                    self._run_jobs(claimed_jobs)
            except ServiceUnavailableError as error:  # the database is unavailable
                log.warning("queue_unavailable", queue=queue, code=error.code)
            finally:
                self._free_slots[queue].release()

    def _claim_jobs(self, queue: str) -> list[JobRow]:
        """At most one job per process runs its last attempt, so that a job that crashes it fails no other job."""
        last_attempt = max(self._options.attempts - 1, 1)
        with self._claim_lock:
            if self._stop_event.is_set():
                return []
            attempt_limit = (
                last_attempt if max(self._attempts_by_claim.copy().values(), default=0) >= last_attempt else None
            )
            with self._db.write() as tx:
                claimed_jobs = jobs.claim_jobs(tx, queue, _BATCH_SIZE_BY_QUEUE.get(queue, 1), attempt_limit)
            self._attempts_by_claim.update({str(job.owner): job.attempts for job in claimed_jobs})
            return claimed_jobs

    def _run_jobs(self, claimed_jobs: Sequence[JobRow]) -> None:
        first_job = claimed_jobs[0]
        with structlog.contextvars.bound_contextvars(job=first_job.kind, subject=first_job.subject_id):
            try:
                log.debug("job_started", jobs=len(claimed_jobs))
                self._handlers[first_job.queue].run(claimed_jobs)
            except Exception as error:
                try:
                    if self._stop_event.is_set():
                        self._abandoned_claims.add(str(first_job.owner))
                    else:
                        self._handle_failure(claimed_jobs, error)
                except ServiceUnavailableError:
                    self._abandoned_claims.add(str(first_job.owner))
                    raise
            finally:
                del self._attempts_by_claim[str(first_job.owner)]

    def _handle_failure(self, claimed_jobs: Sequence[JobRow], error: Exception) -> None:
        if isinstance(error, jobs.LeaseLostError):
            log.info("job_taken_over")
            with self._db.write() as tx:
                jobs.release_jobs(tx, [str(claimed_jobs[0].owner)])  # the other jobs of the batch
            return
        log.warning("job_error", code=error.code if isinstance(error, FolioscopeError) else None, exc_info=error)
        for job in claimed_jobs:
            with contextlib.suppress(jobs.LeaseLostError):
                self._retry_policy.handle_error(job, error, is_only_job=len(claimed_jobs) == 1)

    def _run_heartbeat_loop(self) -> None:
        while not self._stop_event.wait(self._options.lease_s / 5):
            try:
                self._send_heartbeat()
                for queue in self._slots.keys() & jobs.QUEUE_BY_KIND.values():
                    self.notify_workers(queue)  # polling keeps jobs running while the broker is down
            except Exception as error:
                log.warning("heartbeat_failed", exc_info=error)

    def _send_heartbeat(self) -> None:
        abandoned_claims = set(self._abandoned_claims)
        with self._db.write() as tx:
            jobs.record_heartbeat(tx, self._id, self._slots)
            jobs.renew_leases(tx, set(self._attempts_by_claim))
            if abandoned_claims:
                jobs.release_jobs(tx, abandoned_claims)
        self._abandoned_claims -= abandoned_claims
        self.after_heartbeat()
