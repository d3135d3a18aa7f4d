"""Sentence embeddings from a Hugging Face model."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import SettingError, needs_extra

_BATCH = 32
_MAX_TOKENS = 256


def embed(name: str, texts: Sequence[str]) -> Floats:
    """Return each text's mean token embedding, at unit length."""
    with needs_extra("encoder"):
        import torch

    tokenizer, model = _load(name)
    embeddings = np.empty((len(texts), model.config.hidden_size), np.float32)
    # Texts of like length need little padding.
    order = np.argsort([len(text) for text in texts], kind="stable")
    with torch.inference_mode():
        for start in range(0, len(order), _BATCH):
            rows = order[start : start + _BATCH]
            batch = [texts[row] for row in rows]
            tokens = tokenizer(
                batch, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
            ).to(model.device)
            total = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
            embeddings[rows] = torch.nn.functional.normalize(total.float()).cpu().numpy()
    return embeddings


@cache
def _load(name: str) -> tuple[Any, Any]:
    with needs_extra("encoder"):
        import torch
        from transformers import AutoModel, AutoTokenizer

    # A model file can name any encoder, so neither its code nor pickled weights are trusted.
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = AutoModel.from_pretrained(name, trust_remote_code=False, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise SettingError(
            f"Cannot load the encoder {name!r}: {str(error).splitlines()[0]} "
            "Give a Hugging Face model's name, or a folder that holds one."
        ) from error
    return tokenizer, model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
