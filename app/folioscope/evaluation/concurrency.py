"""Processes items in a thread pool, and stops after repeated outages."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import TypeVar

T = TypeVar("T")
ProgressTracker = Callable[[Iterable[Future[bool]], str, int], Iterable[Future[bool]]]
"""Takes completed futures, a label and their total count, and yields the futures while it shows progress."""

MAX_CONSECUTIVE_OUTAGES = 5
# These errors are reproducible, so excluding them would inflate the metrics of the policy that causes them.
READER_ERROR_CODES = ("reader_unusable", "context_overflow")


def skip_progress_tracking(futures: Iterable[Future[bool]], label: str, total: int) -> Iterable[Future[bool]]:
    return futures


def run_concurrently(
    label: str, items: Sequence[T], process_item: Callable[[T], bool], concurrency: int, track: ProgressTracker
) -> None:
    """`process_item` returns False on an outage. MAX_CONSECUTIVE_OUTAGES, or an exception, skips remaining items."""
    stop_event, lock, consecutive_outages = threading.Event(), threading.Lock(), 0

    def run_item(item: T) -> bool:
        nonlocal consecutive_outages
        if stop_event.is_set():
            return False
        succeeded = process_item(item)
        with lock:
            consecutive_outages = 0 if succeeded else consecutive_outages + 1
            if consecutive_outages >= MAX_CONSECUTIVE_OUTAGES:
                stop_event.set()
        return succeeded

    with ThreadPoolExecutor(concurrency) as pool:
        try:
            for future in track(as_completed([pool.submit(run_item, item) for item in items]), label, len(items)):
                future.result()
        finally:
            stop_event.set()
