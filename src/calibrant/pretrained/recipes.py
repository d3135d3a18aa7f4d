"""How a text becomes one vector, and how to learn that from what an encoder's makers publish."""

import hashlib
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.arrays import Array
from calibrant.pretrained.sources import Source
from calibrant.store import fields, storable

# Older pooling settings have a flag for each mode. Several modes are joined in this order.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}

# E5 and its descendants give their prompt only in the model card.
_E5_NAME = re.compile(r"(^|[/_-])e5-(small|base|large)(?!.*instruct)[^/]*/?$", re.I)
_E5_CARD = b'should start with "query: "'


@storable("text-recipe")
@dataclass(frozen=True)
class Recipe:
    """The defaults are for a network that has no settings of Sentence Transformers."""

    stored = fields.declare(
        pooling=fields.list_of(fields.one_of(*POOLING_FLAGS)),
        prompt=str,
        pool_prompt=bool,
        lower_case=bool,
        max_tokens=fields.integer(1) | None,
        layers=fields.list_of(str),
        full_precision=bool,
    )

    pooling: tuple[str, ...] = ("mean",)
    prompt: str = ""
    pool_prompt: bool = True
    lower_case: bool = False
    max_tokens: int | None = None  # None for as many as the tokenizer and the network take
    layers: tuple[str, ...] = ()  # after pooling: a dense layer's folder, or "" to normalise
    full_precision: bool = False  # else bfloat16, where that is quicker

    def check_stored(self, sizes: fields.Sizes) -> None:
        lists = isinstance(self.pooling, list) or isinstance(self.layers, list)
        fields.require(self.pooling and not lists, "its pooling or its layers cannot be used")


@storable("tuned-weights")
@dataclass(frozen=True, eq=False)
class TunedWeights:
    """What takes the place of the makers' weights: `values` holds the layers end to end.

    Each column of `detectors` scores every token, and adds one number to the text's embedding.
    """

    stored = fields.declare(
        shapes=fields.dict_of(fields.list_of(fields.integer(1))),
        values=fields.array("float16", "values"),
        detectors=fields.array("float32", "_", "_"),
    )

    shapes: dict[str, tuple[int, ...]]
    values: Array
    detectors: Array

    def by_name(self) -> dict[str, Array]:
        parts = np.split(self.values, np.cumsum(list(map(math.prod, self.shapes.values()))))
        return {
            n: part.reshape(self.shapes[n]) for n, part in zip(self.shapes, parts, strict=False)
        }

    def digest(self) -> str:
        return hashlib.sha256(self.values.tobytes() + self.detectors.tobytes()).hexdigest()

    def check_stored(self, sizes: fields.Sizes) -> None:
        sizes.match("values", sum(map(math.prod, self.shapes.values())), "its layers' size")


def makers_recipe(source: Source) -> Recipe:
    """Read the files in which Sentence Transformers keeps an encoder's settings."""
    pooling: dict[str, Any] = {}
    layers = []
    for module in source.settings("modules.json"):
        match module["type"].rpartition(".")[2]:
            case "Pooling":
                pooling = source.settings(f"{module['path']}/config.json")
            case "Dense":
                layers.append(module["path"])
            case "Normalize":
                layers.append("")
            case "Transformer" | "Dropout":
                pass
            case other:
                raise ValueError(f"it has a {other} module, which Calibrant cannot run")
    pooling = pooling or source.settings("1_Pooling/config.json")
    tokens = source.settings("sentence_bert_config.json")
    return Recipe(
        pooling=_modes(pooling),
        prompt=_prompt(source),
        pool_prompt=pooling.get("include_prompt", True),
        lower_case=tokens.get("do_lower_case", False),
        max_tokens=tokens.get("max_seq_length"),
        layers=tuple(layers),
    )


def _modes(pooling: dict[str, Any]) -> tuple[str, ...]:
    flagged = [mode for mode, flag in POOLING_FLAGS.items() if pooling.get(flag)]
    modes = pooling.get("pooling_mode") or flagged or "mean"
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if unknown := set(modes) - set(POOLING_FLAGS):
        raise ValueError(f"it pools by {unknown.pop()}, which Calibrant cannot do")
    return modes


def _prompt(source: Source) -> str:
    settings = source.settings("config_sentence_transformers.json")
    prompts = {name.lower(): text for name, text in (settings.get("prompts") or {}).items()}
    for name in ("classification", settings.get("default_prompt_name") or ""):
        if prompt := prompts.get(name.lower()):
            return str(prompt)
    card = source.file("README.md")
    is_e5 = _E5_NAME.search(source.name) or (card and _E5_CARD in card.read_bytes())
    return "query: " if is_e5 or prompts.get("query") == "query: " else ""
