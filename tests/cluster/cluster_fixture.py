"""A complete cluster: the servers, `folioscope serve` and two Celery workers, each in its own process."""

import contextlib
import json
import os
import sys
from pathlib import Path

import httpx
import psycopg

from folioscope.services.search.index_registry import IndexRecord
from tests.cluster import servers
from tests.cluster.servers import ServerProcess
from tests.files import make_pdf
from tests.service import ADMIN_KEY, ServiceClient, wait_until
from tests.vllm_mock import MODEL

LEASE_S = 4
ALL_QUEUES = "ingest,embed,search,ask"
REPORT_PDF = make_pdf("Minutes of the spring meeting", "Transport\nThe harbour ferry carried 3,208 bicycles.")
QUESTION = "How many bicycles did the harbour ferry carry?"
_SETTINGS = {
    "FOLIOSCOPE_ADMIN_KEY": ADMIN_KEY,
    "FOLIOSCOPE_SIGNING_KEYS": "a-signing-secret-for-the-cluster-tests",
    "FOLIOSCOPE_PROFILE": "cpu",
    "FOLIOSCOPE_LOG_LEVEL": "debug",
    "FOLIOSCOPE_READER_MODEL": MODEL,
    "FOLIOSCOPE_JOBS_LEASE_S": str(LEASE_S),
    "FOLIOSCOPE_JOBS_INGEST_SLOTS": "1",
    "FOLIOSCOPE_JOBS_ASK_SLOTS": "2",
    "OMP_NUM_THREADS": "1",
    "NO_PROXY": "127.0.0.1",
}


def make_numbered_pdf(page_count, marker=""):
    """Make a PDF in which only page N contains the word `entryN`."""
    return make_pdf(*(f"Ledger of the mill {marker}\nThis is entry{n} of the year." for n in range(1, page_count + 1)))


class Cluster:
    def __init__(self, directory):
        self.directory, self.gate_directory = directory, directory / "gates"
        self.gate_directory.mkdir()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | _SETTINGS
        self.env["FOLIOSCOPE_DATA_DIR"] = str(directory / "unused")
        self.env["TMPDIR"] = str(directory)
        self.servers = {}
        for name, create_server in servers.SERVER_FACTORIES.items():
            self.servers[name], settings = create_server(directory)
            self.env |= settings
        self.api, self.service = self.create_api("api")
        self.workers = [self.create_worker(name, ALL_QUEUES) for name in ("first", "second")]

    def create_api(self, name):
        port = servers.find_free_port()
        command = [Path(sys.executable).with_name("folioscope"), "serve", "--port", port]
        service = ServiceClient(f"http://127.0.0.1:{port}")
        return ServerProcess(
            self.directory / f"{name}.log", command, lambda: service.get("/healthz"), env=self.env
        ), service

    def create_worker(self, name, queues, *options, env=None, gate_directory=None):
        """With `options`, run the real `folioscope-worker`, which loads real models for every queue except ingest."""

        def is_up():
            return self.find_log_events(worker, "worker_ready", pid=worker.popen.pid)

        command = [sys.executable, "-m", "tests.cluster.worker", queues, gate_directory or self.gate_directory]
        if options:
            command = [Path(sys.executable).with_name("folioscope-worker"), "--queues", queues, *options]
        worker = ServerProcess(self.directory / f"{name}.log", command, is_up, env=self.env | (env or {}))
        return worker

    def start(self):
        """Start whatever is not running. The API and the workers race to migrate, as in a real cluster."""
        for group in (self.servers.values(), [self.api, *self.workers]):
            stopped = [process for process in group if not process.is_alive]
            for process in stopped:
                process.start()
            for process in stopped:
                process.wait_until_up()
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.get_failing_checks(), 20)
        assert self.get_failing_checks() == {}

    def close(self):
        for process in (*self.workers, self.api, *self.servers.values()):
            process.kill()

    def execute_sql(self, statement, *values):
        with psycopg.connect(self.env["FOLIOSCOPE_DATABASE_URL"]) as connection:
            return connection.execute(statement, values).fetchall()

    def ask(self, collection):
        return self.service.http.post("/ask", json={"question": QUESTION, "collection": collection})

    def get_failing_checks(self):
        reply = self.service.http.get("/readyz")
        failing = {name: result for name, result in reply.json()["checks"].items() if result != "ok"}
        assert reply.status_code == (503 if failing else 200)
        return failing

    def find_log_events(self, process, event, **fields):
        lines = (line for line in process.log.read_text().splitlines() if line[:1] + line[-1:] == "{}")
        return [entry for entry in map(json.loads, lines) if (fields | {"event": event}).items() <= entry.items()]

    @contextlib.contextmanager
    def close_gate(self, name):
        """Close a gate of tests.cluster.worker. Yields a function that lists the workers that have reached it."""

        def count_events(worker):
            return len(self.find_log_events(worker, "blocked", gate=name))

        initial_counts = {worker: count_events(worker) for worker in self.workers}
        (gate := self.gate_directory / name).touch()
        try:
            yield lambda: [worker for worker in self.workers if count_events(worker) > initial_counts[worker]]
        finally:
            gate.unlink()

    @contextlib.contextmanager
    def block_reader(self):
        """Block the mock reader's completion requests. Its other routes still respond."""
        (gate := self.directory / "reader-gate").touch()
        try:
            yield
        finally:
            gate.unlink()

    def get_version_id(self, document_id):
        return self.execute_sql("SELECT latest_version_id FROM documents WHERE id = %s", document_id)[0][0]

    def count_indexed_pages(self, document_id):
        record = IndexRecord.model_validate(self.execute_sql("SELECT value FROM facts WHERE name = 'index'")[0][0])
        version_filter = {"must": [{"key": "version", "match": {"value": self.get_version_id(document_id)}}]}
        url = f"{self.env['FOLIOSCOPE_INDEX_URL']}/collections/{record.name}/points/count"
        reply = httpx.post(url, json={"filter": version_filter}, headers={"api-key": servers.SECRET}, trust_env=False)
        return reply.json()["result"]["count"]

    def assert_fully_indexed(self, document_id, page_count):
        """Assert that a `make_numbered_pdf` document becomes ready, with each page stored and indexed once."""
        document = self.service.wait_for_document(document_id)
        assert (document["status"], document["pages_done"], document["unreadable_pages"]) == ("ready", page_count, [])
        assert self.count_indexed_pages(document_id) == page_count
        scope = {"collection": document["collection"], "document_ids": [document_id]}
        assert sorted(hit["page"] for hit in self.service.search("mill", k=100, **scope)) == [*range(1, page_count + 1)]
        assert self.service.search(f"entry{page_count}", **scope)[0]["page"] == page_count
