"""OpenVINO, which runs the small models on a CPU, and the disk cache of its graphs."""

import contextlib
import gc
import hashlib
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import NDArray

from folioscope.system.memory import release_free_memory

SINGLE_THREAD_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
_LOCK_TIMEOUT_S = 60


def import_openvino() -> Any:
    """Import OpenVINO with its telemetry package blocked. Otherwise it reports each import to its vendor."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as library

    return library


def load_cached_graph(key: str, build_graph: Callable[[], Any | None]) -> Any | None:
    """Return the graph cached under `key` beside the downloaded models, or else the result of `build_graph`.

    `key` must identify every input of `build_graph`. A corrupt or read-only cache costs only time.
    """
    from huggingface_hub import constants

    name = hashlib.sha256(f"{key} {import_openvino().__version__}".encode()).hexdigest()[:24]
    directory = Path(constants.HF_ASSETS_CACHE, "folioscope", name)
    if graph := _read_graph(directory):
        return graph
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # the lock only avoids duplicate work, so a timeout is ignored too
            stack.enter_context(filelock.FileLock(directory.with_suffix(".lock"), timeout=_LOCK_TIMEOUT_S))
        if graph := _read_graph(directory):
            return graph
        if graph := build_graph():
            with contextlib.suppress(OSError, RuntimeError):
                _save_graph(graph, directory)
            graph = _read_graph(directory) or graph  # the built graph keeps the source model in memory
    gc.collect()
    release_free_memory()
    return graph


def get_constant(value: Any) -> NDArray[np.float32] | None:
    """Return the data of `value`, a node's output, or None if it is not constant."""
    node = value.get_node()
    if node.get_type_name() == "Identity":
        return get_constant(node.input_value(0))
    return node.data if node.get_type_name() == "Constant" else None


def _read_graph(directory: Path) -> Any | None:
    with contextlib.suppress(OSError, RuntimeError):
        return import_openvino().Core().read_model(directory / "model.xml")
    return None


def _save_graph(graph: Any, directory: Path) -> None:
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary:
        import_openvino().save_model(graph, Path(temporary, directory.name, "model.xml"), compress_to_fp16=False)
        shutil.rmtree(directory, ignore_errors=True)  # removes a corrupt cache entry
        Path(temporary, directory.name).rename(directory)
