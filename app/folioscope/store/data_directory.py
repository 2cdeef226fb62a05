"""The data directory of an embedded installation. One process holds its lock at a time."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from folioscope.domain.errors import ConflictError


def get_default_data_dir() -> Path:
    return Path(os.environ.get("FOLIOSCOPE_DATA_DIR") or platformdirs.user_data_path("folioscope"))


class DataDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self._lock = filelock.FileLock(self.path / "lock", thread_local=False)
        self._server_info_path = self.path / "server.json"

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            message = f"Another Folioscope process is using {self.path}."
            raise ConflictError("folder_in_use", message, "Stop it, or choose another --data-dir.") from None
        self._server_info_path.unlink(missing_ok=True)
        try:
            yield
        finally:
            self._server_info_path.unlink(missing_ok=True)
            self._lock.release()

    def ensure_private_subdirectory(self, name: str) -> Path:
        """Return a subdirectory with mode 0700, regardless of the data directory's own mode."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def get_or_create_secret(self, name: str, default: str) -> str:
        """Return the secret in the file `name`, first writing `default` to it if it does not exist."""
        if not (self.path / name).exists():
            _write_private_file(self.path / name, default)
        return (self.path / name).read_text().strip()

    def write_secret(self, name: str, text: str) -> None:
        _write_private_file(self.path / name, text)

    def write_server_info(self, url: str, key: str) -> None:
        """Publish the server's URL and key, so that this user's CLI commands can find it."""
        _write_private_file(self._server_info_path, json.dumps({"url": url, "key": key}))

    def read_server_info(self) -> tuple[str, str] | None:
        """Return the running server's URL and key. A killed server leaves the file, so the lock is checked too."""
        if not self._server_info_path.exists():
            return None
        try:
            with self._lock.acquire(timeout=0):
                return None
        except filelock.Timeout:
            server = json.loads(self._server_info_path.read_bytes())
            return server["url"], server["key"]


def _write_private_file(path: Path, text: str) -> None:
    temporary_path = path.with_suffix(".draft")
    with open(temporary_path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
