"""Counts SQLite's virtual machine instructions, which unlike times are the same on every machine."""

import contextlib
import threading

import pytest
from sqlalchemy import Engine, event

from benchmarks.growth.installation import start_installation
from benchmarks.growth.operations import run_bulk_operations, run_single_item_requests

SMALL_COUNT, LARGE_COUNT = 100, 1000
INSTRUCTIONS_PER_CALLBACK = 10
REQUEST_THREADS = ("AnyIO worker thread", "ask")
UNMEASURED_ROUTES = {"POST /audit/verify", "POST /audit/rotate", "POST /index/rebuild", "DELETE /collections/{name}"}


class InstructionCounter:
    def __init__(self):
        self.counts, self._total = {}, 0

    def attach(self, connection):
        connection.connection.driver_connection.set_progress_handler(self._increment, INSTRUCTIONS_PER_CALLBACK)

    def _increment(self):
        self._total += INSTRUCTIONS_PER_CALLBACK * (threading.current_thread().name in REQUEST_THREADS)

    @contextlib.contextmanager
    def measure(self, name):
        before = self._total
        yield
        self.counts[name] = self._total - before


@pytest.fixture(scope="module")
def measurements(tmp_path_factory):
    """For each function, the instruction counts by request at both sizes. Also the service's OpenAPI paths."""
    counter, counts = InstructionCounter(), {run_single_item_requests: [], run_bulk_operations: []}
    with start_installation(tmp_path_factory.mktemp("growth"), pages_per_document=2) as installation:
        event.listen(Engine, "engine_connect", counter.attach)
        try:
            for document_count in (SMALL_COUNT, LARGE_COUNT):
                installation.grow_to(document_count)
                for run_requests in counts:
                    counter.counts = {}
                    run_requests(installation, counter.measure)
                    counts[run_requests].append(counter.counts)
        finally:
            event.remove(Engine, "engine_connect", counter.attach)
        return counts, installation.service.get("/openapi.json")["paths"]


def test_no_single_item_request_scans_the_collection(measurements):
    small_counts, large_counts = measurements[0][run_single_item_requests]
    scan_cost = 3 * (LARGE_COUNT - SMALL_COUNT)  # the cheapest scan takes three instructions a row
    assert min(large_counts["POST /documents"], large_counts["POST /ask in one document"]) > 0
    assert {
        name: (small_counts[name], large_counts[name])
        for name in small_counts
        if large_counts[name] - small_counts[name] > 0.7 * scan_cost
    } == {}


def test_no_bulk_operation_grows_faster_than_the_collection(measurements):
    small_counts, large_counts = measurements[0][run_bulk_operations]
    assert {
        name: (small_counts[name], large_counts[name])
        for name in small_counts
        if large_counts[name] > 12 * small_counts[name]
    } == {}


def test_every_route_is_measured(measurements):
    counts, paths = measurements
    measured = {" ".join(name.split()[:2]) for small_counts, _ in counts.values() for name in small_counts}
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert routes - measured == UNMEASURED_ROUTES
