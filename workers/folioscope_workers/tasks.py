"""The Celery tasks. Each delegates to a service."""

from collections.abc import Callable
from typing import Any

import structlog

from folioscope.domain.errors import FolioscopeError
from folioscope.runtime import broker
from folioscope.runtime.runtime import Runtime
from folioscope.services.jobs.retries import build_internal_error

log = structlog.get_logger()


def register_tasks(app: Any, runtime: Runtime) -> None:
    def drain_queue(queue: str) -> None:
        runtime.worker.drain_queue(queue)

    def embed_query(query: str) -> dict[str, Any]:
        return _build_reply(lambda: broker.serialize_vectors(runtime.embedder().embed_query(query)))

    def rerank(query: str, passages: list[str]) -> dict[str, Any]:
        return _build_reply(lambda: runtime.models.rerank(query, passages))

    app.task(drain_queue, name=broker.DRAIN, ignore_result=True, shared=False)
    app.task(embed_query, name=broker.EMBED_QUERY, shared=False)
    app.task(rerank, name=broker.RERANK, shared=False)


def _build_reply(compute_value: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"value": compute_value()}
    except FolioscopeError as error:
        return {"error": error.to_record()}
    except Exception as error:  # Celery would log its message, which may quote the query
        log.error("search_task_failed", exc_info=error)
        return {"error": build_internal_error().to_record()}
