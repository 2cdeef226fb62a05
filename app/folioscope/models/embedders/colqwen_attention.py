"""Batched window attention for Qwen2.5-VL's vision tower.

Without the flash-attn package, transformers makes one attention call per window, about 1,600 per page.
Its public `set_attn_implementation` cannot select a custom function that receives all windows, so this module sets
the private `_attn_implementation`, and pyproject.toml pins transformers.
"""

import copy
import functools
from typing import Any

import torch
from transformers import AttentionInterface
from transformers.models.qwen2_5_vl.modeling_qwen2_5_vl import Qwen2_5_VLVisionAttention

_IMPLEMENTATION_NAME = "folioscope_like_flash"  # a name containing "flash" receives all windows in one call


def batch_windows(model: torch.nn.Module) -> None:
    """Has no effect on other architectures."""
    AttentionInterface.register(_IMPLEMENTATION_NAME, _compute_window_attention)
    for module in model.modules():
        if isinstance(module, Qwen2_5_VLVisionAttention):
            module.config = copy.copy(module.config)
            module.config._attn_implementation = _IMPLEMENTATION_NAME


def _compute_window_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *,
    scaling: float,
    cu_seq_lens_q: torch.Tensor,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    by_position = [tensor[0].transpose(0, 1) for tensor in (query, key, value)]
    output = query.new_empty(by_position[0].shape)
    for windows in _group_windows_by_length(cu_seq_lens_q, query.device):
        q, k, v = (tensor[windows].transpose(1, 2) for tensor in by_position)
        output[windows] = torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=scaling).transpose(1, 2)
    return output, None


@functools.lru_cache(maxsize=2)  # a forward pass uses two such tensors, and reading one synchronizes the GPU
def _group_windows_by_length(cumulative_lengths: torch.Tensor, device: torch.device) -> list[torch.Tensor]:
    """For each distinct window length, the token positions of those windows, one window per row."""
    boundaries = cumulative_lengths.cpu()
    starts, lengths = boundaries[:-1], boundaries.diff()
    return [(starts[lengths == n, None] + torch.arange(n)).to(device) for n in set(lengths.tolist())]
