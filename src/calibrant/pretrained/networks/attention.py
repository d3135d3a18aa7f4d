"""Attention for a CPU in bfloat16, where torch's fused kind is slow, and far slower backwards."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.masking_utils import eager_mask

_NAME = "calibrant_cpu"
_PLAIN = ("bert", "roberta", "xlm-roberta")  # Others may add to the scores, or share keys.
_SCORES_AT_ONCE = 65_536  # for each head, so that they stay in the processor's cache


def use_cpu_attention(network: Any) -> None:
    network.set_attn_implementation(_NAME if network.config.model_type in _PLAIN else "eager")


def _attend(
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


transformers.AttentionInterface.register(_NAME, _attend)
transformers.AttentionMaskInterface.register(_NAME, eager_mask)
