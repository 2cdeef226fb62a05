"""Runs a small text model over token sequences: through OpenVINO on a CPU, and through PyTorch elsewhere."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import structlog
from tokenizers import Encoding, Tokenizer

from folioscope.domain.embedding import Matrix
from folioscope.domain.errors import ConfigurationError
from folioscope.domain.values import ModelId
from folioscope.models.hub import ModelFiles
from folioscope.system.lazy import ExpiringLazy
from folioscope.system.openvino import import_openvino, load_cached_graph
from folioscope.system.processes import BULK_NICENESS
from folioscope.system.quantization import get_recipe, quantize_graph, supports_int8

Encoder = Callable[[Sequence[Encoding]], list[Matrix]]
"""One output for each sequence: a row for each of its tokens, or its logits."""
Head = Literal["AutoModel", "AutoModelForSequenceClassification"]

log = structlog.get_logger()
_MAX_CORES = 16
_QUANTIZED_MODELS = ("intfloat/e5-small-v2", "cross-encoder/ms-marco-MiniLM-L6-v2")
"""The models whose search recall in int8 is measured. Any other keeps its float weights."""
_GRAPH_VERSION = 2  # increment it when calibration.tsv or the graph's inputs change
_LENGTH_STEP = 8  # for each new input length, OpenVINO compiles kernels for 5 to 10 ms and keeps 1 MB per core
_BULK_IDLE_TIMEOUT_S = 30


def is_quantized(model: ModelId, device: str) -> bool:
    return device == "cpu" and model.name in _QUANTIZED_MODELS and supports_int8()


class Encoders(NamedTuple):
    """Two encoders of one model."""

    interactive: Encoder
    bulk: Encoder
    """It runs at a lower CPU priority than searches and questions."""


def load_encoders(files: ModelFiles, head: Head, device: str) -> Encoders:
    if device == "cpu" and (graph := _load_graph(files, head)):
        # After an ingestion it holds 300 MB, which searches and questions do not need.
        bulk = ExpiringLazy(lambda: _compile_at_low_priority(graph), _BULK_IDLE_TIMEOUT_S)
        return Encoders(_OpenVinoEncoder(graph), lambda encodings: bulk.apply(lambda encode: encode(encodings)))
    from folioscope.models.text.torch_encoder import TorchEncoder

    encoder = TorchEncoder(files, head, device)
    return Encoders(encoder, encoder)


def load_tokenizer(files: ModelFiles) -> Tokenizer:
    if not (path := files.directory / "tokenizer.json").is_file():
        hint = "Load its tokenizer with transformers and save it into the model's directory."
        raise ConfigurationError("model_unusable", f"The model {files.id.name} has no tokenizer.json.", hint)
    tokenizer: Tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


class _OpenVinoEncoder:
    """Each core processes whole sequences, so none is padded to a batch and the cores need no synchronization."""

    def __init__(self, graph: Any) -> None:
        core = import_openvino().Core()
        has_native_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._stream_count = min(core.get_property("CPU", "RANGE_FOR_STREAMS")[1], _MAX_CORES)
        options = {
            "NUM_STREAMS": self._stream_count,
            "INFERENCE_NUM_THREADS": self._stream_count,
            "INFERENCE_PRECISION_HINT": "bf16" if has_native_bf16 else "f32",
            "ENABLE_CPU_PINNING": False,
        }
        self._model, self._has_mask = core.compile_model(graph, "CPU", options), _has_mask_input(graph)

    def __call__(self, encodings: Sequence[Encoding]) -> list[Matrix]:
        order = sorted(range(len(encodings)), key=lambda index: -len(encodings[index]))
        requests = [self._model.create_infer_request() for _ in order[: self._stream_count]]
        outputs: dict[int, Matrix] = {}
        # At most one sequence per core is in flight, so that concurrent callers are interleaved.
        for step in range(len(order) + len(requests)):
            request = requests[step % len(requests)]
            if step >= len(requests):
                request.wait()
                outputs[order[step - len(requests)]] = request.get_output_tensor().data[0].copy()
            if step < len(order):
                request.start_async(_build_inputs(encodings[order[step]], self._has_mask))
        return [outputs[index] for index in range(len(encodings))]


def _compile_at_low_priority(graph: Any) -> _OpenVinoEncoder:
    with ThreadPoolExecutor(1) as thread:
        if sys.platform == "linux":  # Linux has per-thread priorities, which child threads inherit
            thread.submit(os.nice, BULK_NICENESS)
        return thread.submit(_OpenVinoEncoder, graph).result()


def _load_graph(files: ModelFiles, head: Head) -> Any | None:
    """The graph is cached, so later starts need neither conversion nor PyTorch."""
    use_int8 = is_quantized(files.id, "cpu")

    def build_graph() -> Any | None:
        from folioscope.models.text.torch_encoder import convert_to_openvino

        if (graph := convert_to_openvino(files, head)) is None:
            log.warning("model_not_converted", model=files.id.name, runs_on="PyTorch")
        elif use_int8:
            samples = _encode_calibration_samples(files, head)
            quantize_graph(graph, (_build_inputs(sample, _has_mask_input(graph)) for sample in samples))
        return graph

    recipe = get_recipe() if use_int8 else "float"
    return load_cached_graph(f"{files.id.revision} {head} v{_GRAPH_VERSION} {recipe}", build_graph)


def _encode_calibration_samples(files: ModelFiles, head: Head) -> list[Encoding]:
    """Each line of the file has a query and a passage. An embedder encodes them separately."""
    tokenizer = load_tokenizer(files)
    pairs = [line.split("\t") for line in Path(__file__).with_name("calibration.tsv").read_text("utf-8").splitlines()]
    if head != "AutoModel":
        return [tokenizer.encode(query, passage) for query, passage in pairs]
    texts = [f"passage: {passage}" for _, passage in pairs] + [f"query: {query}" for query, _ in pairs[:3]]
    return [tokenizer.encode(text) for text in texts]


def _has_mask_input(graph: Any) -> bool:
    return len(graph.inputs) > 2


def _build_inputs(encoding: Encoding, with_mask: bool) -> list[Any]:
    """`with_mask` also pads the sequence to a multiple of _LENGTH_STEP."""
    if not with_mask:
        return [np.array([encoding.ids]), np.array([encoding.type_ids])]
    padding = [0] * (-len(encoding) % _LENGTH_STEP)
    return [np.array([values + padding]) for values in (encoding.ids, encoding.type_ids, encoding.attention_mask)]
