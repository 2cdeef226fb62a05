"""A stage's output directory. It has mode 0700 and can be resumed only with its original settings."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from folioscope.domain.errors import ConflictError
from folioscope.evaluation.resuming import RESTART_HINT, lock_directory, require_same_setup

SETUP_FILE = "setup.json"


@contextlib.contextmanager
def open_output_directory(directory: Path, setup: Mapping[str, Any]) -> Iterator[None]:
    path, current_setup = directory / SETUP_FILE, to_jsonable_python(setup)
    if not path.exists():
        require_empty(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(directory, "training"):
        if path.exists():
            require_same_setup(
                directory, flatten_settings(json.loads(path.read_bytes())), flatten_settings(current_setup)
            )
        else:
            directory.chmod(0o700)
            path.write_text(json.dumps(current_setup, indent=1), encoding="utf-8")
        yield


def require_empty(directory: Path) -> None:
    if directory.exists() and any(path.name != ".lock" for path in directory.iterdir()):
        raise ConflictError("output_exists", f"{directory} already holds other files.", RESTART_HINT)


def flatten_settings(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested settings to dotted keys, so that an error can name the key that differs."""
    flattened: dict[str, Any] = {}
    for name, value in fields.items():
        flattened |= (
            flatten_settings(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
        )
    return flattened


@contextlib.contextmanager
def write_atomically(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory that is renamed to `directory` on success."""
    temporary = get_temporary_path(directory)
    shutil.rmtree(temporary, ignore_errors=True)
    temporary.mkdir(mode=0o700, parents=True)
    try:
        yield temporary
        temporary.replace(directory.resolve())
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def get_temporary_path(directory: Path) -> Path:
    return directory.resolve().with_name(f".{directory.resolve().name}.unfinished")
