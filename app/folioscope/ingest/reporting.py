"""Collects what backends and converters report about a file: its warnings and its text encoding."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from folioscope.domain.pages import DocumentWarning

T = TypeVar("T")
_MAX_MESSAGE_CHARS = 500


@dataclass
class FileReport:
    warnings: list[DocumentWarning] = field(default_factory=list)
    encoding: str | None = None


_current_report: ContextVar[FileReport | None] = ContextVar("current_report", default=None)


def report_warning(code: str, message: str, pages: Iterable[int] = ()) -> None:
    """Report content that could not be read. While a page is being read, the warning is assigned to that page.

    Warnings with equal `code` and `message` are merged, so `message` should not contain a page number.
    """
    if report := _current_report.get():
        # A name from the file may contain lone surrogates, which JSON responses cannot encode.
        message = message[:_MAX_MESSAGE_CHARS].encode(errors="replace").decode()
        report.warnings.append(DocumentWarning(code=code, message=message, pages=tuple(pages)))


def report_encoding(encoding: str) -> None:
    if report := _current_report.get():
        report.encoding = encoding


@contextlib.contextmanager
def collect_report() -> Iterator[FileReport]:
    report = FileReport()
    token = _current_report.set(report)
    try:
        yield report
    finally:
        _current_report.reset(token)


def run_with_report(task: Callable[[], T]) -> tuple[T, FileReport]:
    """Return the result of `task` with its report, which a renderer process must send back explicitly."""
    with collect_report() as report:
        return task(), report
