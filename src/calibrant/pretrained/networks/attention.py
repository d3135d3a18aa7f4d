"""Attention for a CPU in bfloat16, where torch's fused kind is slow, and far slower backwards."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.masking_utils import eager_mask

_TEXTS, _PATCHES = "calibrant_texts", "calibrant_patches"
# Other networks may add to the scores, or share keys.
_PLAIN_ENCODERS = ("bert", "roberta", "xlm-roberta")
_PLAIN_BACKBONES = ("dinov2", "dinov2_with_registers", "vit")
_SCORES_AT_ONCE = 65_536  # for each head, so that they stay in the processor's cache


def use_text_attention(network: Any) -> None:
    plain = network.config.model_type in _PLAIN_ENCODERS
    network.set_attn_implementation(_TEXTS if plain else "eager")


def use_patch_attention(network: Any) -> None:
    if getattr(getattr(network, "config", None), "model_type", None) in _PLAIN_BACKBONES:
        network.set_attn_implementation(_PATCHES)


def _among_tokens(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Take (texts, heads, tokens, width), and return (texts, tokens, heads, width)."""
    texts, mixed = max(_SCORES_AT_ONCE // query.shape[2] ** 2, 1), []
    parts = zip((query * scaling).split(texts), key.split(texts), value.split(texts), strict=True)
    for number, (queries, keys, values) in enumerate(parts):
        scores = queries @ keys.mT
        if attention_mask is not None:
            scores += attention_mask[number * texts : (number + 1) * texts]
        mixed.append((scores.softmax(-1) @ values).transpose(1, 2))
    return torch.cat(mixed), None


def _among_patches(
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


transformers.AttentionInterface.register(_TEXTS, _among_tokens)
transformers.AttentionMaskInterface.register(_TEXTS, eager_mask)
transformers.AttentionInterface.register(_PATCHES, _among_patches)
