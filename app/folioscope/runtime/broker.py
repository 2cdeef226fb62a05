"""Celery on Redis. Messages only notify workers and carry query vectors; the jobs are database rows."""

import base64
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import structlog
from celery import Celery, exceptions, uuid

from folioscope.domain.embedding import Matrix
from folioscope.domain.errors import ConfigurationError, ServiceUnavailableError, deserialize_error

log = structlog.get_logger()
DRAIN, EMBED_QUERY, RERANK = "folioscope.drain", "folioscope.embed_query", "folioscope.rerank"
_MESSAGE_TTL_S = 30  # no caller waits longer than this
_ATTEMPT_TIMEOUTS_S = (5, 10, 15)  # per attempt; the task is resent, since a worker or Redis may have lost it
_HINT = "Check Redis and the workers of the queue search, then try again."


def build_celery_app(url: str) -> Any:
    if not url.startswith(("redis://", "rediss://")):  # Celery treats other strings as a local RabbitMQ
        hint = "Write it like redis://:password@host:6379/0."
        raise ConfigurationError("invalid_setting", "FOLIOSCOPE_BROKER_URL is not a Redis URL.", hint)
    timeouts = {"socket_connect_timeout": 2, "socket_timeout": 10}
    retry_policy = {"max_retries": 1, "interval_start": 0, "interval_step": 0.1}
    app = Celery("folioscope", broker=url, backend=url, set_as_current=False)
    app.conf.update(
        broker_transport_options=timeouts | retry_policy,
        broker_connection_max_retries=None,
        task_publish_retry_policy=retry_policy,
        result_backend_transport_options={"retry_policy": retry_policy},
        redis_socket_connect_timeout=timeouts["socket_connect_timeout"],
        redis_socket_timeout=timeouts["socket_timeout"],
        result_expires=_MESSAGE_TTL_S,
        # Unlimited. At the limit, the thread pool stops consuming for up to a second. Messages hold no job state.
        worker_prefetch_multiplier=0,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return app


class Broker:
    def __init__(self, url: str, has_search_worker: Callable[[], bool]) -> None:
        self._app, self._has_search_worker = build_celery_app(url), has_search_worker

    def notify_workers(self, queue: str, count: int = 1) -> None:
        try:
            for _ in range(min(count, 64)):
                self._app.send_task(DRAIN, [queue], queue=queue, expires=_MESSAGE_TTL_S, ignore_result=True)
        except Exception as error:
            log.warning("wake_lost", queue=queue, exc_info=error)

    def embed_query(self, query: str) -> Matrix:
        row_count, data = self._call_task(EMBED_QUERY, query)
        return np.frombuffer(base64.b64decode(data), dtype="<f4").reshape(row_count, -1)

    def rerank(self, query: str, passages: Sequence[str]) -> list[float]:
        return list(self._call_task(RERANK, query, list(passages)))

    def check(self) -> None:
        try:
            with self._app.connection_for_write() as connection:
                connection.default_channel.client.ping()
        except Exception as error:
            raise ServiceUnavailableError(
                "broker_unavailable", "Redis cannot be reached.", "Check FOLIOSCOPE_BROKER_URL."
            ) from error

    def _call_task(self, task: str, *args: Any) -> Any:
        task_id = uuid()  # shared by all attempts, so the first reply is used
        for timeout_s in _ATTEMPT_TIMEOUTS_S:
            if not self._has_search_worker():
                raise ServiceUnavailableError("no_worker", "No live worker embeds queries.", _HINT)
            if reply := self._send_and_wait(task, args, task_id, timeout_s):
                if "error" in reply:
                    raise deserialize_error(**reply["error"])
                return reply["value"]
        raise ServiceUnavailableError("search_unavailable", "No worker answered for the query in time.", _HINT)

    def _send_and_wait(self, task: str, args: Sequence[Any], task_id: str, timeout_s: float) -> Any:
        """Celery's result backend is thread-local, so the task is sent and awaited in the same thread."""
        try:
            async_result = self._app.send_task(
                task, args, task_id=task_id, queue="search", expires=_MESSAGE_TTL_S, argsrepr="..."
            )
            with contextlib.suppress(exceptions.TimeoutError):
                # Blocking inside an `ask` task cannot deadlock, because `search` has its own threads.
                reply = async_result.get(timeout=timeout_s, disable_sync_subtasks=False)
                async_result.forget()
                return reply
        except Exception as error:
            raise ServiceUnavailableError(
                "search_unavailable", "The query could not be sent to a worker.", _HINT
            ) from error
        return None


def serialize_vectors(vectors: Matrix) -> tuple[int, str]:
    return len(vectors), base64.b64encode(vectors.astype("<f4").tobytes()).decode()
