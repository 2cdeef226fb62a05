"""The embedded index during optimization, erasure and crashes."""

import multiprocessing
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from folioscope.domain.errors import ServiceUnavailableError
from folioscope.retrieval.index import IndexScope, VectorQuery
from folioscope.retrieval.qdrant import shard_directory
from folioscope.retrieval.qdrant.embedded import EmbeddedIndex
from tests.disk_search import find_patterns
from tests.retrieval.test_index_contract import (
    DIMENSIONS,
    compute_max_sim,
    get_page_keys,
    list_stored_pages,
    make_point,
    make_vectors,
)
from tests.service import wait_until


def open_embedded_index(directory, **options):
    return closing(EmbeddedIndex(directory / "index", DIMENSIONS, "float32", **options))


def make_document_points(version_id, count, **fields):
    return [make_point(version_id, number, "depot", **fields) for number in range(1, count + 1)]


def get_sorted_keys(points):
    return sorted((point.version_id, point.page) for point in points)


def list_shards(directory):
    return [path.name for path in (directory / "index").iterdir() if path.is_dir()]


def contains_bytes(directory, content):
    return content in find_patterns(directory, content)


@contextmanager
def block_optimization(index, directory):
    """Start an optimization, yield its future once the copy exists, and block it until the context exits."""
    run, reached, released = index._optimizer_pool.run, threading.Event(), threading.Event()
    index._optimizer_pool.run = lambda *args: (reached.set(), released.wait(30), run(*args))[-1]
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(index.optimize)
        assert reached.wait(30) and len(list_shards(directory)) == 2
        try:
            yield future
        finally:
            released.set()


def test_optimization_starts_at_the_page_threshold(tmp_path):
    with open_embedded_index(tmp_path, optimize_after_pages=20) as index:
        index.upsert(make_document_points("a", 19))
    assert shard_directory.get_active_generation(tmp_path / "index").optimised_pages == 0
    with open_embedded_index(tmp_path, optimize_after_pages=20) as index:
        index.upsert(make_document_points("b", 1))
        wait_until(lambda: shard_directory.get_active_generation(tmp_path / "index").optimised_pages == 20)
        wait_until(lambda: len(list_shards(tmp_path)) == 1)
        assert len(list_stored_pages(index)) == 20


def test_overdue_optimization_starts_at_the_first_search(tmp_path):
    with open_embedded_index(tmp_path) as index:
        index.upsert(make_document_points("a", 20))
    with open_embedded_index(tmp_path, optimize_after_pages=20) as index:
        assert len(list_stored_pages(index)) == 20
        wait_until(lambda: shard_directory.get_active_generation(tmp_path / "index").optimised_pages == 20)


def test_searches_and_writes_continue_during_optimization(tmp_path):
    kept, late = make_document_points("kept", 5), make_document_points("late", 9)
    with open_embedded_index(tmp_path) as index:
        index.upsert(kept + make_document_points("removed", 5))
        with block_optimization(index, tmp_path) as future:
            index.upsert(late + make_document_points("brief", 2))
            index.remove("removed")
            index.remove("brief")
            assert list_stored_pages(index) == get_sorted_keys(kept + late)
        future.result()
        assert list_stored_pages(index) == get_sorted_keys(kept + late)
    with open_embedded_index(tmp_path) as index:
        assert list_stored_pages(index) == get_sorted_keys(kept + late)
    assert list_shards(tmp_path) != ["first"] and len(list_shards(tmp_path)) == 1


def test_failed_optimization_leaves_the_index_unchanged(tmp_path):
    with open_embedded_index(tmp_path) as index:
        index.upsert(points := make_document_points("a", 3))
        with block_optimization(index, tmp_path) as future:
            [copy] = set(list_shards(tmp_path)) - {"first"}
            (tmp_path / "index" / copy / "edge_config.json").write_text("damaged")
        with pytest.raises(ServiceUnavailableError):
            future.result()
        assert (list_stored_pages(index), list_shards(tmp_path)) == (get_sorted_keys(points), ["first"])


@pytest.mark.parametrize("free_bytes", [10**12, 10**8], ids=["on a copy", "in place"])
def test_erasure_removes_all_bytes_from_disk(tmp_path, monkeypatch, free_bytes):
    usage = shutil.disk_usage(tmp_path)._replace(free=free_bytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    early, late = (
        make_document_points("secret", 2, tokens=make_vectors(1)),
        make_document_points("secret", 3, tokens=make_vectors(2))[2:],
    )
    byte_patterns = [early[0].tokens[0].tobytes(), late[0].tokens[0].tobytes(), b"secret"]
    with open_embedded_index(tmp_path) as index:
        index.upsert(
            early + (kept := make_document_points("kept", 10, tokens=make_vectors(3, 8000)))
        )  # large enough to be sealed
        index.optimize()
        index.upsert(late)
        assert contains_bytes(tmp_path, byte_patterns[0])
        index.erase(["secret"])
        assert [pattern for pattern in byte_patterns if contains_bytes(tmp_path, pattern)] == []
        assert list_stored_pages(index) == get_sorted_keys(kept)


def test_scoped_search_is_exact_with_an_hnsw_graph(tmp_path):
    points = [p for n in range(40) for p in make_document_points(f"v{n}", 25, collection="ab"[n % 2])]
    points += make_document_points("large", 10, collection="c", tokens=make_vectors(3, 8000))
    with open_embedded_index(tmp_path, scan_below_kb=10) as index:
        index.upsert(points)
        index.optimize()
        for versions in (["v2"], ["v2", "v4", "v5"], [f"v{n}" for n in range(0, 40, 4)]):
            in_scope = [p for p in points if p.collection == "a" and p.version_id in versions]
            expected = sorted(in_scope, key=lambda point: -compute_max_sim(make_vectors(9, 1), point.summary))[:20]
            [results] = index.search(
                IndexScope("a", only_versions=versions), [VectorQuery("summary", make_vectors(9, 1), 20)]
            )
            assert get_page_keys(results) == [(point.version_id, point.page) for point in expected]


def test_confirmed_writes_survive_kills_during_flush(tmp_path):
    existing_children, confirmed = set(multiprocessing.active_children()), []

    def kill_repeatedly():
        for _ in range(5):
            written = len(confirmed)
            # Two rounds of 6, since the first may have ended just before the last kill, and so started no new child.
            wait_until(lambda written=written: len(confirmed) >= written + 12)
            # Written near the end of a flush. A recursive glob would race with temporary directories.
            [versions] = tmp_path.glob("index/*/segments/*/mutable_id_tracker.versions")
            before, deadline = versions.stat().st_mtime_ns, time.monotonic() + 5
            while versions.stat().st_mtime_ns == before and time.monotonic() < deadline:
                time.sleep(0.0001)
            for child in set(multiprocessing.active_children()) - existing_children:
                child.kill()

    with open_embedded_index(tmp_path) as index, ThreadPoolExecutor(1) as thread:
        killer_future = thread.submit(kill_repeatedly)
        while not killer_future.done():
            points = make_document_points(f"v{len(confirmed)}", 6)
            index.upsert(points + make_document_points("brief", 6))
            index.remove("brief")
            assert index.count() == len(confirmed + points)
            confirmed += points
        killer_future.result()
    with open_embedded_index(tmp_path) as index:
        fetched = {point.id: point.tokens.tobytes() for point in index.fetch([point.id for point in confirmed])}
        assert fetched == {point.id: point.tokens.tobytes() for point in confirmed}
        assert index.count() == len(confirmed)
