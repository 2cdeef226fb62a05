"""Requeues or fails jobs with expired leases. It runs in the API process, so it does not depend on a worker."""

import contextlib
import time

import structlog

from folioscope.domain.errors import ServiceUnavailableError
from folioscope.services.jobs.retries import JobNotifier, RetryPolicy
from folioscope.settings import JobOptions
from folioscope.store.database import Database
from folioscope.store.queries import jobs

log = structlog.get_logger()
REAP_INTERVAL_S = 1.0


class LeaseReaper:
    def __init__(self, db: Database, retry_policy: RetryPolicy, notifier: JobNotifier, options: JobOptions) -> None:
        self._db, self._retry_policy, self._notifier, self._lease_s = db, retry_policy, notifier, options.lease_s
        self._monitoring_since = self._last_run_at = time.time()

    def reap_expired_leases(self) -> None:
        with self._db.read() as tx:
            expired_jobs = jobs.list_expired_jobs(tx, self._lease_s)
        if time.time() - self._last_run_at > self._lease_s / 2 + REAP_INTERVAL_S:
            self._monitoring_since = time.time()  # the database or this process was down, so renewals failed
        self._last_run_at = time.time()
        for job in expired_jobs:
            log.warning("worker_lost", kind=job.kind, subject=job.subject_id)
            # Only a crash during monitoring counts as an attempt. An earlier one was a restart of the service.
            if (job.renewed_at or 0) > self._monitoring_since:
                hint = "It may need more memory than a worker has. Check the workers' logs, then try again."
                with contextlib.suppress(jobs.LeaseLostError):
                    self._retry_policy.retry_job_or_fail(
                        job, ServiceUnavailableError("worker_lost", "Workers crashed repeatedly on this job.", hint)
                    )
            else:
                with self._db.write() as tx:
                    jobs.release_jobs(tx, [str(job.owner)])
        with self._db.read() as tx:
            depths, slots = jobs.get_queue_depths(tx), jobs.count_live_slots(tx, self._lease_s)
        for queue, slot_count in slots.items():
            served = [depths[name] for name in (queue, queue + jobs.BACKGROUND_SUFFIX) if name in depths]
            free_slot_count = slot_count - sum(depth.busy_slots for depth in served)
            if (count := min(sum(depth.due for depth in served), free_slot_count)) > 0:
                self._notifier.notify_workers(queue, count)
