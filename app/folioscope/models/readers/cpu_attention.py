"""Attention for SmolVLM on a CPU, where PyTorch's fused kernel is slow in bfloat16."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

_HEAD_BLOCK_SIZE = 2  # the scores of one block fit in the CPU cache
_QUERY_BLOCK_SIZE = 128


def enable_vision_attention(model: Any) -> None:
    """In bfloat16, plain matrix products over a few heads take half the time of PyTorch's fused kernel."""
    _set_attention(model, "vision_config", "folioscope_cpu", _compute_attention)


def enable_text_attention(model: Any) -> None:
    """For training. Matrix products over query blocks take a third of the fused kernel's time, in both passes."""
    _set_attention(model, "text_config", "folioscope_cpu_causal", _compute_causal_attention)


def _set_attention(
    model: Any, config_name: str, name: str, attention_function: Callable[..., tuple[torch.Tensor, None]]
) -> None:
    AttentionInterface.register(name, attention_function)
    AttentionMaskInterface.register(name, sdpa_mask)
    model.set_attn_implementation({config_name: name})


def _compute_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    if attention_mask is not None:
        output = torch.nn.functional.scaled_dot_product_attention(query, key, value, attention_mask, scale=scaling)
    else:
        groups = (torch.split(tensor.flatten(0, 1), _HEAD_BLOCK_SIZE) for tensor in (query * scaling, key, value))
        output = torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in zip(*groups, strict=True)]).view(query.shape)
    return output.transpose(1, 2).contiguous(), None


def _compute_causal_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    query_count, key_count = query.shape[2], key.shape[2]
    causal = torch.ones(1, 1, query_count, key_count, dtype=torch.bool).tril(key_count - query_count)
    masked = ~(causal if attention_mask is None else attention_mask)[:, :, None]
    bias = (masked * torch.finfo(torch.bfloat16).min).bfloat16()
    grouped = torch.unflatten(query * scaling, 1, (key.shape[1], -1))  # heads that share a key are multiplied together
    outputs, start = [], 0
    for block in torch.split(grouped, _QUERY_BLOCK_SIZE, dim=3):
        end = start + block.shape[3]
        visible_count = key_count - query_count + end
        scores = (block.flatten(2, 3) @ key[:, :, :visible_count].mT).view(*block.shape[:4], visible_count)
        weights = (scores + bias[..., start:end, :visible_count]).softmax(-1)
        outputs.append((weights.flatten(2, 3) @ value[:, :, :visible_count]).view(block.shape))
        start = end
    return torch.cat(outputs, dim=3).flatten(1, 2).transpose(1, 2).contiguous(), None
