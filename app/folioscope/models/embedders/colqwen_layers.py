"""Replaces layers of a loaded page embedder with equivalent ones that a GPU computes faster. For inference only."""

from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch.nn import Parameter
from torch.nn.functional import pad
from transformers.models.qwen2_5_vl.modeling_qwen2_5_vl import (
    Qwen2_5_VisionPatchEmbed,
    Qwen2_5_VLMLP,
    Qwen2_5_VLRMSNorm,
)
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5VisionPatchEmbed

_ALIGNMENT = 64


@torch.no_grad()
def optimize_layers(model: torch.nn.Module) -> None:
    """Call this after the weight checks, because it removes the LoRA matrices. Unknown layers are kept."""
    _merge_adapter(model)
    for name, module in list(model.named_modules()):
        if isinstance(module, Qwen2_5_VLRMSNorm):
            model.set_submodule(name, _build_fused_norm(module))
        elif isinstance(module, Qwen2_5_VisionPatchEmbed | Qwen3_5VisionPatchEmbed):
            model.set_submodule(name, _LinearPatchEmbedding(module.proj))
        elif isinstance(module, Qwen2_5_VLMLP):
            _align_mlp(module)


def _merge_adapter(model: torch.nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, LoraLayer):
            module.merge()
            model.set_submodule(name, module.get_base_layer())


def _build_fused_norm(norm: Any) -> torch.nn.Module:
    fused = torch.nn.RMSNorm(norm.weight.shape, norm.variance_epsilon)
    fused.weight = norm.weight
    return fused


class _LinearPatchEmbedding(torch.nn.Module):
    """A convolution whose kernel covers its whole input is a matrix product."""

    def __init__(self, convolution: torch.nn.Conv3d) -> None:
        super().__init__()
        self.weight, self.bias = Parameter(convolution.weight.flatten(1)), convolution.bias

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(patches.to(self.weight.dtype), self.weight, self.bias)


def _align_mlp(mlp: Any) -> None:
    """Zero-pad `intermediate_size`. It is 3420, and the fastest matrix kernels need a multiple of 8."""
    padding = -mlp.down_proj.in_features % _ALIGNMENT
    for linear in (mlp.gate_proj, mlp.up_proj):
        linear.weight = Parameter(pad(linear.weight, (0, 0, 0, padding)))
        linear.bias = Parameter(pad(linear.bias, (0, padding)))
    mlp.down_proj.weight = Parameter(pad(mlp.down_proj.weight, (0, padding)))
