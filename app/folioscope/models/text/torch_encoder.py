"""A small text model in PyTorch, and its conversion for OpenVINO."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Encoding

from folioscope.domain.embedding import Matrix
from folioscope.models.devices import resolve_device, select_dtype
from folioscope.models.hub import ModelFiles
from folioscope.system.openvino import import_openvino

_BATCH_SIZE = 16


class TorchEncoder:
    def __init__(self, files: ModelFiles, head: str, device: str) -> None:
        self._device = resolve_device(device)
        self._model = _FirstOutputModel(files, head, select_dtype(self._device)).to(self._device)

    def __call__(self, encodings: Sequence[Encoding]) -> list[Matrix]:
        order = sorted(range(len(encodings)), key=lambda index: len(encodings[index]))  # minimizes padding
        outputs: dict[int, Matrix] = {}
        for batch in (order[start : start + _BATCH_SIZE] for start in range(0, len(order), _BATCH_SIZE)):
            fields = ("ids", "type_ids", "attention_mask")
            rows = ([torch.tensor(getattr(encodings[index], field)) for index in batch] for field in fields)
            inputs = (torch.nn.utils.rnn.pad_sequence(row, batch_first=True).to(self._device) for row in rows)
            with torch.inference_mode():
                results = self._model(*inputs).float().cpu().numpy()
            outputs.update({index: rows[: len(encodings[index])] for index, rows in zip(batch, results, strict=True)})
        return [outputs[index] for index in range(len(encodings))]


def convert_to_openvino(files: ModelFiles, head: str) -> Any | None:
    """Return None if the traced graph differs from the model at a sequence length other than the traced one.

    Only a classifier's graph takes an attention mask. It costs 5% of the time, which bulk embedding would not regain.
    """
    model, openvino = _FirstOutputModel(files, head, torch.float32), import_openvino()
    is_classifier = head == "AutoModelForSequenceClassification"
    traced_input, check_input = (_make_sample_input(length, with_mask=is_classifier) for length in (24, 200))
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            expected = model(*check_input).numpy()
            if is_classifier:
                _prune_last_layer(model.model.base_model)
            graph = openvino.convert_model(model, example_input=traced_input, input=[[1, -1]] * len(traced_input))
            compiled = openvino.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            outputs_match = np.allclose(compiled([tensor.numpy() for tensor in check_input])[0], expected, atol=1e-2)
        except Exception:  # the converter's errors have no common base class
            return None
    return graph if outputs_match else None


def _make_sample_input(length: int, *, with_mask: bool) -> tuple[torch.Tensor, ...]:
    positions = torch.arange(length)[None]
    inputs = positions % 50 + 5, torch.zeros_like(positions)
    return (*inputs, (positions < 0.8 * length).long()) if with_mask else inputs


def _prune_last_layer(model: Any) -> None:
    """A BERT classifier reads only the first token, so the others need not pass the last layer's dense layers."""
    if model.config.model_type == "bert":
        model.encoder.layer[-1].attention.output.register_forward_pre_hook(
            lambda _, inputs: tuple(states[:, :1] for states in inputs)
        )


class _FirstOutputModel(torch.nn.Module):
    def __init__(self, files: ModelFiles, head: str, dtype: torch.dtype) -> None:
        super().__init__()
        transformers.logging.disable_progress_bar()
        self.model = getattr(transformers, head).from_pretrained(files.directory, dtype=dtype).eval()
        self._has_segments = getattr(self.model.config, "type_vocab_size", 1) > 1

    def forward(self, ids: torch.Tensor, segments: torch.Tensor, mask: torch.Tensor | None = None) -> Any:
        if self._has_segments:
            return self.model(input_ids=ids, token_type_ids=segments, attention_mask=mask)[0]
        return self.model(input_ids=ids + 0 * segments, attention_mask=mask)[0]  # a trace drops unused inputs
