"""The `folioscope-worker` command."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from folioscope.domain.errors import ConfigurationError, FolioscopeError

if TYPE_CHECKING:
    from folioscope.runtime.runtime import Runtime

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def start_worker(
    queues: Annotated[
        str, typer.Option(help="ingest renders and OCRs, embed indexes pages, search embeds queries, ask answers.")
    ] = "ingest,embed,search,ask",
    heartbeat_file: Annotated[
        Path | None, typer.Option(help="Touched at each heartbeat once the models are loaded, for health checks.")
    ] = None,
) -> None:
    """Work on a cluster's queues until stopped."""
    from folioscope.runtime.logs import configure_logs
    from folioscope.runtime.runtime import Runtime
    from folioscope.services.health import QUEUES
    from folioscope.settings import load_settings

    queue_names = {name.strip() for name in queues.split(",")}
    if not queue_names <= set(QUEUES):
        raise typer.BadParameter(f"--queues {queues!r} is invalid. The queues are {', '.join(QUEUES)}.")
    settings = load_settings()
    if settings.broker_url is None:
        hint = "Set it, or run `folioscope serve`, which needs no worker."
        raise ConfigurationError("no_broker", "A worker needs FOLIOSCOPE_BROKER_URL.", hint)
    configure_logs(settings.log_level)
    with Runtime.open(settings, queues=queue_names) as runtime:
        if heartbeat_file:
            runtime.worker.after_heartbeat = heartbeat_file.touch
        run_worker(runtime)


def run_worker(runtime: "Runtime") -> None:
    import structlog
    from celery import signals

    from folioscope.runtime.broker import build_celery_app
    from folioscope_workers import tasks

    assert runtime.settings.broker_url is not None
    celery = build_celery_app(runtime.settings.broker_url.get_secret_value())
    tasks.register_tasks(celery, runtime)
    runtime.load_models()
    log, queues = structlog.get_logger(), sorted(runtime.queues)

    def shut_down(**_: Any) -> None:
        """Jobs are short and idempotent, so they are requeued instead of awaited."""
        try:
            runtime.close()
            runtime.blobs.clear_download_cache()
        finally:
            os._exit(0)

    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Celery from replacing our log format
    signals.worker_shutting_down.connect(shut_down, weak=False)
    signals.worker_ready.connect(lambda **_: log.info("worker_ready", queues=queues, pid=os.getpid()), weak=False)
    runtime.worker.start()
    # Threads share one copy of each model, and CUDA does not survive a fork. Renderers enforce their own time limits.
    # One thread per slot, so a search never queues behind bulk work.
    options = {"pool": "threads", "concurrency": runtime.worker.total_slots, "queues": queues}
    celery.Worker(**options, quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True).start()


def main() -> None:
    try:
        app()
    except FolioscopeError as error:
        sys.exit(f"Error: {error}")
