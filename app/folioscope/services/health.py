"""Readiness checks and load metrics."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass

from folioscope.domain.errors import FolioscopeError, ServiceUnavailableError
from folioscope.schemas.responses import Readiness
from folioscope.store.database import Database
from folioscope.store.queries import documents, jobs

JOB_QUEUES = ("ingest", "embed", "ask")
QUEUES = (*JOB_QUEUES, "search")
_CHECK_TIMEOUT_S = 8  # a hanging dependency must not outlast a readiness probe or a metrics scrape


@dataclass(frozen=True)
class LoadSummary:
    jobs: dict[str, int]
    slots: dict[str, int]
    versions: dict[str, int]


class HealthService:
    def __init__(
        self,
        db: Database,
        lease_s: float,
        checks: Mapping[str, Callable[[], object]],
        timeout_s: float = _CHECK_TIMEOUT_S,
    ) -> None:
        self._db, self._lease_s, self._timeout_s = db, lease_s, timeout_s
        self._check_futures: dict[str, Future[str]] = {}
        self._lock = threading.Lock()
        self._checks = {"database": self.count_live_slots, **checks, "workers": self._check_workers}

    def check_readiness(self) -> Readiness:
        """Concurrent callers share a running check, so a hanging dependency blocks only one thread."""
        with self._lock:
            for name, check in self._checks.items():
                if name not in self._check_futures or self._check_futures[name].done():
                    self._check_futures[name] = _start_check(check)
            futures = dict(self._check_futures)
        wait(futures.values(), self._timeout_s)
        timeout_message = f"No answer within {self._timeout_s:g} s."
        results = {name: future.result() if future.done() else timeout_message for name, future in futures.items()}
        return Readiness(ready=all(result == "ok" for result in results.values()), checks=results)

    def get_load(self) -> LoadSummary:
        with self._db.read() as tx:
            depths, version_counts = jobs.get_queue_depths(tx), documents.count_versions_by_state(tx)
        job_counts = {queue: depths[queue].unfinished if queue in depths else 0 for queue in JOB_QUEUES}
        return LoadSummary(job_counts, dict.fromkeys(QUEUES, 0) | self.count_live_slots(), version_counts)

    def count_live_slots(self) -> dict[str, int]:
        with self._db.read() as tx:
            return jobs.count_live_slots(tx, self._lease_s)

    def _check_workers(self) -> None:
        if unserved_queues := sorted(set(QUEUES) - self.count_live_slots().keys()):
            raise ServiceUnavailableError(
                "no_worker", f"No live worker serves the queues {', '.join(unserved_queues)}.", "Start one."
            )


def _start_check(check: Callable[[], object]) -> Future[str]:
    """Run `check` on a daemon thread. An executor's thread would block interpreter exit."""
    future: Future[str] = Future()

    def set_check_result() -> None:
        try:
            check()
            future.set_result("ok")
        except FolioscopeError as error:
            future.set_result(error.message)
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=set_check_result, name="readiness", daemon=True).start()
    return future
