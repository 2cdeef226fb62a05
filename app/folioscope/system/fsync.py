import os
from pathlib import Path


def fsync_paths(*paths: Path) -> None:
    """Flush files or directories to disk. A no-op outside POSIX, where a directory cannot be opened."""
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
