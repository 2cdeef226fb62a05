"""Makes work in an output directory resumable: a writer lock, append-only JSONL files and a setup check."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import filelock
from pydantic import TypeAdapter, ValidationError

from folioscope.domain.errors import ConflictError, InvalidRequestError

T = TypeVar("T")
RESTART_HINT = "Choose another --out, or delete that directory to start again."


class JsonlFile(Generic[T]):
    """An append-only file of JSON lines."""

    def __init__(self, path: Path, adapter: TypeAdapter[T]) -> None:
        self._path, self._adapter = path, adapter

    def read(self) -> list[T]:
        complete_lines = self._path.read_bytes().rpartition(b"\n")[0]
        return [self._parse_line(line, line_number) for line_number, line in enumerate(complete_lines.splitlines(), 1)]

    def recover(self) -> list[T]:
        """Read the records and prepare to append: truncate the incomplete last line that a crash may have left."""
        with self._path.open("a+b") as file:
            records = self.read()
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
        return records

    def append(self, record: T) -> None:
        with self._path.open("ab") as file:
            file.write(self._adapter.dump_json(record) + b"\n")

    def _parse_line(self, line: bytes, line_number: int) -> T:
        try:
            return self._adapter.validate_json(line)
        except ValidationError as error:
            raise InvalidRequestError(
                "invalid_runs", f"Line {line_number} of {self._path} cannot be read.", RESTART_HINT
            ) from error


def list_changed_keys(previous: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    return [name for name in {**previous, **current} if previous.get(name) != current.get(name)]


def require_same_setup(directory: Path, previous: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    if changed := list_changed_keys(previous, current):
        message = f"The runs in {directory} cannot be mixed with these. What differs: {', '.join(changed)}."
        raise ConflictError("different_setup", message, RESTART_HINT)


@contextlib.contextmanager
def lock_directory(directory: Path, operation: str) -> Iterator[None]:
    try:
        lock = filelock.FileLock(directory / ".lock").acquire(timeout=0)
    except filelock.Timeout as error:
        hint = "Wait for it, or choose another --out."
        raise ConflictError(f"{operation}_running", f"Another {operation} is writing to {directory}.", hint) from error
    with lock:
        yield
