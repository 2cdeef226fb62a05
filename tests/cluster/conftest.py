import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.cluster.cluster_fixture import Cluster
from tests.service import wait_until


@pytest.fixture(scope="package")
def shared_cluster():
    # Not under pytest's temporary directory, which the PostgreSQL user cannot access.
    with (
        tempfile.TemporaryDirectory(prefix="cluster-") as directory,
        contextlib.closing(Cluster(Path(directory))) as cluster,
    ):
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The shared cluster, with any killed process restarted. Each test must leave no unfinished jobs."""
    processes = [shared_cluster.api, *shared_cluster.workers]
    log_offsets = {process: process.log.stat().st_size if process.log.exists() else 0 for process in processes}
    shared_cluster.start()
    yield shared_cluster
    for process, offset in log_offsets.items():  # pytest shows this for a test that failed
        print(process.log.stem, process.log.read_bytes()[offset:][-6000:].decode(errors="replace"), sep="\n")
    unfinished = """SELECT kind FROM jobs UNION SELECT state FROM versions WHERE state IN ('queued', 'processing')
        UNION SELECT status FROM answers WHERE status = 'pending'"""
    wait_until(lambda: not shared_cluster.execute_sql(unfinished))


@pytest.fixture
def service(cluster):
    return cluster.service
