"""Rejects a partially loaded model. The libraries only log a warning and continue with uninitialized weights."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors.torch import load_file

from folioscope.domain.errors import ConfigurationError

_HINT = "Pull the model again, or try the other loader."


def check_base(model: torch.nn.Module) -> None:
    """transformers marks each weight it reads with the private `_is_hf_initialized`, so pyproject.toml pins it.

    Its public loading report would describe only the adapter.
    """
    missing = [
        name
        for name, weight in model.named_parameters()
        if not getattr(weight, "_is_hf_initialized", False) and "lora_" not in name and "lm_head" not in name
    ]
    if missing:
        message = f"{len(missing)} of the embedder's weights did not load, such as {missing[0]}."
        raise ConfigurationError("weights_not_loaded", message, _HINT)


def check_adapter(model: torch.nn.Module, directory: Path, *, with_projection: bool) -> None:
    """LoRA's B matrices are initialized to zero, so each one that is nonzero in the file must be nonzero in `model`."""
    if not (path := directory / "adapter_model.safetensors").is_file():
        return

    pattern = re.compile("lora_B" if with_projection else r"\.\d+\..*lora_B")  # only the backbone's layers are numbered

    def count_nonzero_matrices(weights: Iterable[tuple[str, torch.Tensor]]) -> int:
        return sum(bool(weight.any()) for name, weight in weights if pattern.search(name))

    stored_count, loaded_count = (
        count_nonzero_matrices(load_file(path).items()),
        count_nonzero_matrices(model.named_parameters()),
    )
    if not 0 < stored_count <= loaded_count:
        message = f"The embedder's adapter has {stored_count} trained matrices, and {loaded_count} of them loaded."
        raise ConfigurationError("adapter_not_loaded", message, _HINT)


def check_projections(loaded_count: int, directory: Path) -> None:
    """sentence-transformers adds a random projection to a checkpoint that lists none."""
    path = directory / "modules.json"
    modules = json.loads(path.read_bytes()) if path.is_file() else []
    if loaded_count > sum(module["type"].endswith(".Dense") for module in modules):
        message = "The checkpoint has no projection that sentence-transformers can read."
        hint = "Use a revision made for sentence-transformers 6, or the colpali-engine loader."
        raise ConfigurationError("projection_not_loaded", message, hint)
