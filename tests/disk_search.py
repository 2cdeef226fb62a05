"""Searches files for bytes. The index's files are sparse, and reading their holes would take most of the time."""

import errno
import os


def find_patterns(directory, *byte_patterns):
    """Return the `byte_patterns` that occur in any file under `directory`."""
    margin_bytes = max(map(len, byte_patterns))
    paths = (path for path in directory.rglob("*") if path.is_file())
    extents = (extent for path in paths for extent in _read_extents(path, margin_bytes))
    return {pattern for extent in extents for pattern in byte_patterns if pattern in extent}


def _read_extents(path, margin_bytes):
    """Yield each data extent with `margin_bytes` on both sides, since a pattern's zero bytes may lie in a hole."""
    with path.open("rb", buffering=0) as file:
        yield file.read(margin_bytes if hasattr(os, "SEEK_DATA") else -1)
        end = 0
        while hasattr(os, "SEEK_DATA"):
            try:
                start = file.seek(end, os.SEEK_DATA)
                end = file.seek(start, os.SEEK_HOLE)
            except OSError as error:
                if error.errno == errno.ENXIO:  # no data after the offset
                    return
                raise
            offset = file.seek(max(start - margin_bytes, 0))
            yield file.read(end + margin_bytes - offset)
