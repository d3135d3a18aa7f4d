"""Attention among a photo's patches, for a CPU in bfloat16, where torch's fused kind is slow."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn

_NAME = "calibrant_patches"
_PLAIN = ("dinov2", "dinov2_with_registers", "vit")  # Others may add to the scores.


def use_patch_attention(network: Any) -> None:
    if getattr(getattr(network, "config", None), "model_type", None) in _PLAIN:
        network.set_attn_implementation(_NAME)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    scaling: float,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Take (photos, heads, patches, width), and return (photos, patches, heads, width)."""
    # A softmax ignores what all keys share. Without that, scores are smaller and round far less.
    key = key - key.mean(2, keepdim=True)
    # One head at a time, so that its scores stay in the processor's cache.
    heads = zip(*(part.flatten(0, 1) for part in (query * scaling, key, value)), strict=True)
    mixed = torch.stack(
        [(queries @ keys.T).softmax(-1) @ values for queries, keys, values in heads]
    )
    return mixed.view(query.shape).transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(_NAME, _attend)
