"""The real worker with fake models: `python -m tests.cluster.worker QUEUES GATE_DIRECTORY`.

A gate is closed while a file with its name exists in GATE_DIRECTORY:

- `embed` blocks the embedding of pages that contain HOLD.
- `read` blocks `read` jobs.
- `task` blocks Celery's drain tasks.
- `poll` disables polling, so that only a broker message starts a job.

Embedding a page that contains POISON kills the process.
"""

import functools
import os
import signal
import sys
import threading
import time
from pathlib import Path


def main(queues, gate_directory):
    import structlog

    from folioscope.runtime.logs import configure_logs
    from folioscope.runtime.runtime import Runtime
    from folioscope.services.documents.ingest_job import IngestJobHandler
    from folioscope.services.jobs.worker import Worker
    from folioscope.settings import load_settings
    from folioscope_workers.main import run_worker
    from tests.fakes import FakeModels, HashEmbedder

    log, run_ingest_jobs, drain_queue = structlog.get_logger(), IngestJobHandler.run, Worker.drain_queue

    def wait_at_gate(name):
        if (gate_directory / name).exists():
            log.info("blocked", gate=name)
            while (gate_directory / name).exists():
                time.sleep(0.05)

    class GatedEmbedder(HashEmbedder):
        def embed_pages(self, pages):
            text = " ".join(page.text for page in pages)
            if "POISON" in text:
                os.kill(os.getpid(), signal.SIGKILL)
            if "HOLD" in text:
                wait_at_gate("embed")
            return super().embed_pages(pages)

    def run_gated_ingest_jobs(handler, jobs):
        if jobs[0].kind == "read":
            wait_at_gate("read")
        run_ingest_jobs(handler, jobs)

    def drain_gated_queue(worker, queue):
        if threading.current_thread().name.startswith("ThreadPoolExecutor"):  # Celery's pool
            wait_at_gate("task")
        elif (gate_directory / "poll").exists():
            log.info("blocked", gate="poll")
            return
        drain_queue(worker, queue)

    IngestJobHandler.run, Worker.drain_queue = run_gated_ingest_jobs, drain_gated_queue
    settings = load_settings()
    configure_logs(settings.log_level)
    models = functools.partial(FakeModels, embedder=GatedEmbedder())
    with Runtime.open(settings, queues=queues, models=models) as runtime:
        run_worker(runtime)


if __name__ == "__main__":  # renderer processes import this module again, so the imports above are deferred
    main(sys.argv[1].split(","), Path(sys.argv[2]))
