"""The retry policy: a job that did not finish is requeued, or its subject is marked failed."""

import time
from collections.abc import Mapping, Sequence
from typing import Protocol

import structlog

from folioscope.domain.errors import ConfigurationError, FolioscopeError, ServiceUnavailableError
from folioscope.settings import JobOptions
from folioscope.store.database import Database
from folioscope.store.queries import jobs
from folioscope.store.rows import JobRow

log = structlog.get_logger()
_MAX_RETRY_DELAY_S = 30


class JobNotifier(Protocol):
    def notify_workers(self, queue: str, count: int = 1) -> None:
        """Signal that jobs are due. Best effort: it never raises, and `LeaseReaper` repeats a lost notification."""


class JobHandler(Protocol):
    def run(self, claimed_jobs: Sequence[JobRow]) -> None:
        """Run `claimed_jobs`, and finish each in the transaction that stores its result."""

    def mark_failed(self, job: JobRow, error: FolioscopeError) -> None:
        """Record the failure on the job's subject, and finish the job."""


def build_internal_error() -> FolioscopeError:
    hint = "Try again. If it fails again, the service's log has the details."
    return FolioscopeError("internal_error", "Folioscope failed on an internal error.", hint)


class RetryPolicy:
    def __init__(self, db: Database, handlers: Mapping[str, JobHandler], options: JobOptions) -> None:
        self._db, self._handlers, self._options = db, handlers, options

    def handle_error(self, job: JobRow, error: Exception, *, is_only_job: bool = True) -> None:
        if not isinstance(error, FolioscopeError):
            self.retry_job_or_fail(job, build_internal_error())
        elif isinstance(error, ServiceUnavailableError | ConfigurationError):
            if job.queue == "ask" or not self._requeue_during_outage(job):  # a caller awaits the answer
                self._fail_job(job, error)
        elif is_only_job:
            self._fail_job(job, error)
        else:  # another job in the batch may have caused the error
            self.retry_job_or_fail(job, error)

    def retry_job_or_fail(self, job: JobRow, error: FolioscopeError) -> None:
        if job.attempts + 1 >= self._options.attempts:
            self._fail_job(job, error)
            return
        with self._db.write() as tx:
            row = jobs.lock_claimed_job(tx, job)
            row.attempts += 1
            jobs.requeue_job(row)

    def _requeue_during_outage(self, job: JobRow) -> bool:
        outage_duration_s = time.time() - (job.outage_since or time.time())
        if outage_duration_s >= self._options.outage_patience_s:
            return False
        with self._db.write() as tx:
            row = jobs.lock_claimed_job(tx, job)
            row.outage_since = row.outage_since or time.time()
            jobs.requeue_job(row, min(1 + outage_duration_s / 2, _MAX_RETRY_DELAY_S))
        return True

    def _fail_job(self, job: JobRow, error: FolioscopeError) -> None:
        log.warning("job_failed", kind=job.kind, subject=job.subject_id, code=error.code)
        self._handlers[job.queue].mark_failed(job, error)
