"""The embedded index's directory: the active shard and, during optimization, the copy that will replace it."""

import os
import pickle
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from folioscope.domain.values import FrozenModel
from folioscope.system.fsync import fsync_paths

_POINTER_FILE = "serving.json"
_BLOCK_BYTES = 2**16


class ShardGeneration(FrozenModel):
    name: str = "first"
    optimised_pages: int = 0  # a stored key, so its spelling is fixed


class WriteJournal:
    """Writes to replay on the optimized copy. They are kept in a file, since a bulk load can produce gigabytes."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def add(self, write: object) -> None:
        self._count += 1
        pickle.dump(write, self._file)

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))


def get_active_generation(directory: Path) -> ShardGeneration:
    try:
        return ShardGeneration.model_validate_json((directory / _POINTER_FILE).read_bytes())
    except FileNotFoundError:
        return ShardGeneration()


def activate_generation(directory: Path, generation: ShardGeneration) -> None:
    temporary_path = directory / f"{_POINTER_FILE}.draft"
    temporary_path.write_text(generation.model_dump_json())
    fsync_paths(temporary_path)
    temporary_path.replace(directory / _POINTER_FILE)
    fsync_paths(directory)


def remove_inactive_shards(directory: Path) -> None:
    """Remove every shard except the active one."""
    active_name = get_active_generation(directory).name
    for path in directory.iterdir():
        if path.is_dir() and path.name != active_name:
            shutil.rmtree(path)


def copy_shard(shard: Path) -> Path:
    copy = Path(shutil.copytree(shard, shard.with_name(uuid.uuid4().hex), copy_function=_copy_sparse_file))
    fsync_paths(copy, *copy.rglob("*"))
    return copy


def measure_disk_bytes(directory: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in directory.rglob("*"))


def _copy_sparse_file(source: str, target: str) -> None:
    """The engine's files are sparse and at least 32 MB each. shutil would write out their zeros."""
    zeros = bytes(_BLOCK_BYTES)
    with Path(source).open("rb") as reader, Path(target).open("wb") as writer:
        while block := reader.read(_BLOCK_BYTES):
            if block == zeros:
                writer.seek(_BLOCK_BYTES, os.SEEK_CUR)
            else:
                writer.write(block)
        writer.truncate()
