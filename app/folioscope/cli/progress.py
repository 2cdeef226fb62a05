"""Progress bars for ingestion and index rebuilds."""

import contextlib
import functools
import time
from collections.abc import Iterator

from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn

from folioscope.cli.output import create_progress_bars, to_plain_text
from folioscope.client import Client
from folioscope.client.client import retry_on_rate_limit
from folioscope.client.sync.ingestion import IngestProgress, IngestProgressCallback
from folioscope.domain.errors import ConflictError
from folioscope.domain.values import EmbedderCard

_POLL_S = 0.3
_DROP_TIMEOUT_S = 10  # a running backup delays dropping the old index; the service then drops it later
_COLUMNS = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()


@contextlib.contextmanager
def show_ingest_progress() -> Iterator[IngestProgressCallback]:
    """Yield a callback that draws one bar per stage, and one for the pages of the current document."""

    def update_bars(progress: IngestProgress) -> None:
        bars.update(get_task(progress.stage.capitalize()), completed=progress.completed, total=progress.total)
        if document := progress.document:
            label = to_plain_text(document.waiting_for or document.name[-60:]).plain
            bars.update(get_task("Pages"), description=label, completed=document.pages_done, total=document.pages)

    with create_progress_bars(*_COLUMNS) as bars:
        get_task = functools.cache(bars.add_task)
        yield update_bars


def wait_for_rebuild(client: Client, old_name: str | None) -> EmbedderCard:
    with create_progress_bars(*_COLUMNS) as progress:
        task = progress.add_task("")
        while rebuild := (status := retry_on_rate_limit(client.index_status)).rebuild:
            if rebuild.error:
                hint = "The old index still serves. Run `folioscope reindex` to resume, or add --cancel to abort."
                raise ConflictError("rebuild_stopped", rebuild.error, hint)
            label = rebuild.waiting_for or "Embedding pages"
            progress.update(task, description=label, completed=rebuild.pages_done, total=rebuild.pages)
            time.sleep(_POLL_S)
    if status.name == old_name or status.embedder is None:
        raise ConflictError("rebuild_cancelled", "The rebuild was cancelled.", "The old index still serves.")
    deadline = time.monotonic() + _DROP_TIMEOUT_S
    while retry_on_rate_limit(client.index_status).indexes_to_drop and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return status.embedder
