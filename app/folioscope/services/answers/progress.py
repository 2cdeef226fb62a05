"""Notifies subscribers of an answer's progress. In-process only: subscribers in other processes poll."""

import contextlib
import threading
from collections.abc import Callable, Iterator

ProgressCallback = Callable[[bool], None]
"""Called with True if the run has ended."""


class ProgressNotifier:
    def __init__(self, *, receives_all_events: bool) -> None:
        self.receives_all_events = receives_all_events
        """Whether every question is answered in this process, so that subscribers miss no notification."""
        self._callbacks: dict[str, list[ProgressCallback]] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def subscribe(self, answer_id: str, callback: ProgressCallback) -> Iterator[None]:
        with self._lock:
            self._callbacks.setdefault(answer_id, []).append(callback)
        try:
            yield
        finally:
            with self._lock:
                self._callbacks[answer_id].remove(callback)
                if not self._callbacks[answer_id]:
                    del self._callbacks[answer_id]

    def publish(self, answer_id: str, *, ended: bool) -> None:
        """Call this after the transaction commits."""
        with self._lock:
            for callback in self._callbacks.get(answer_id, ()):
                callback(ended)
