import threading
from collections.abc import Callable

import structlog

log = structlog.get_logger()


class PeriodicTask:
    """Calls `callback` every `period_s` seconds in a background thread. Exceptions are logged, not raised."""

    def __init__(self, name: str, callback: Callable[[], object], period_s: float) -> None:
        self._callback, self._period_s = callback, period_s
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop_event.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            try:
                self._callback()
            except Exception as error:
                log.warning("periodic_task_failed", task=self._thread.name, exc_info=error)
            self._stop_event.wait(self._period_s)
