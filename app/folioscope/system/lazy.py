import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from folioscope.system.memory import release_free_memory

T = TypeVar("T")
R = TypeVar("R")


class Lazy(Generic[T]):
    """Thread-safe lazy initialization. If `build` raises, the next call retries it."""

    def __init__(self, build: Callable[[], T], lock: AbstractContextManager[object] | None = None) -> None:
        self._build, self._lock = build, lock or threading.Lock()
        self.cached_value: T | None = None

    def __call__(self) -> T:
        if self.cached_value is None:
            with self._lock:
                if self.cached_value is None:
                    self.cached_value = self._build()
        return self.cached_value


class ExpiringLazy(Generic[T]):
    """As `Lazy`, but drops the value when it has not been in use for `idle_timeout_s`."""

    def __init__(self, build: Callable[[], T], idle_timeout_s: float) -> None:
        self._get_value, self._idle_timeout_s = Lazy(build), idle_timeout_s
        self._lock, self._user_count = threading.Lock(), 0
        self._timer: threading.Timer | None = None

    def apply(self, function: Callable[[T], R]) -> R:
        with self._lock:
            self._user_count += 1
        try:
            return function(self._get_value())
        finally:
            with self._lock:
                self._user_count -= 1
                if self._timer:
                    self._timer.cancel()
                self._timer = threading.Timer(self._idle_timeout_s, self._drop_if_idle)
                self._timer.daemon = True
                self._timer.start()

    def _drop_if_idle(self) -> None:
        with self._lock:
            if not self._user_count:
                self._get_value.cached_value = None
        release_free_memory()
