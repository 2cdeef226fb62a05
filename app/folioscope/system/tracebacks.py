"""Summaries of exceptions that are safe to log. An exception's message may quote a document, so it is omitted."""

import traceback
from pathlib import PurePath

from folioscope.domain.errors import FolioscopeError

_MAX_CAUSES = 5
_MAX_FRAMES = 12


class ChildTraceback(Exception):
    """The `__cause__` of an error from a child. Pickling drops an exception's stack frames and its causes."""

    def __init__(self, summaries: list[str]) -> None:
        super().__init__("\n".join(summaries))
        self.summaries = summaries


def summarize_exception(error: BaseException | None) -> list[str]:
    """One line for `error` and each of its causes: the type, the innermost frames, and a message only if it is ours."""
    summaries: list[str] = []
    while error is not None and len(summaries) < _MAX_CAUSES:
        if isinstance(error, ChildTraceback):
            return summaries + [f"in child process: {summary}" for summary in error.summaries]
        frames = traceback.extract_tb(error.__traceback__)[-_MAX_FRAMES:]
        locations = " > ".join(f"{PurePath(frame.filename).name}:{frame.lineno}" for frame in frames)
        message = error.message if isinstance(error, FolioscopeError) else getattr(error, "strerror", None)
        summaries.append(f"{type(error).__name__}({message or ''}) at {locations}")
        error = error.__cause__ or error.__context__
    return summaries
