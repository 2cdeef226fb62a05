"""Structured logs. They contain ids and codes, never keys, questions or document text."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict

from folioscope.system.tracebacks import summarize_exception


def configure_logs(level: str) -> None:
    shared_processors: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _redact_exception,
    ]
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*shared_processors, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=shared_processors))
    handler.setLevel(logging.WARNING)  # libraries log payloads below this, and some lower their own logger's level
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def _redact_exception(_: Any, __: str, event: EventDict) -> EventDict:
    """An exception message may quote user input, so log only types, locations and Folioscope's own messages."""
    exc_info = event.pop("exc_info", None)
    error = exc_info[1] if isinstance(exc_info, tuple) else sys.exception() if exc_info is True else exc_info
    return {**event, "errors": summarize_exception(error)} if isinstance(error, BaseException) else event
