"""Run a Hugging Face text model by a recipe, for one vector a text."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from torch import Tensor, nn
from torch.nn.functional import normalize

from calibrant.arrays import Floats
from calibrant.pretrained.devices import best_device, has_bfloat16
from calibrant.pretrained.networks.attention import use_text_attention
from calibrant.pretrained.networks.loading import fingerprint, load_part, load_weights
from calibrant.pretrained.recipes import Recipe, TunedWeights
from calibrant.pretrained.sources import Source

_TOKENS_ON_A_CPU = 1024  # in one batch
_TOKENS_ON_A_GPU = 32_768
_LENGTH_STEP = 4
_USUAL_LENGTH = 512  # for a network that states no limit
_NO_LIMIT = 1_000_000  # Tokenizers say so with a huge number.
_SAMPLE = "Naïve CAFÉ, don't: 12.5 東京"  # Its tokens show how a tokenizer cleans and splits.
_ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU)}

type _Forward = Callable[[Sequence[list[int]], int], Tensor]


class EncoderNetwork:
    """`fingerprint` is that of the makers' weights, whether or not `tuned` ones replace them."""

    def __init__(self, source: Source, recipe: Recipe, tuned: TunedWeights | None = None) -> None:
        self._recipe, self._tokenizing = recipe, Lock()
        with source.completed("encoder") as files:
            self._tokenizer = tokenizer = load_part(transformers.AutoTokenizer, files)
            if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
                raise FileNotFoundError("it has no tokenizer files")
            network = _text_network(files)
        self._length = _length(recipe.max_tokens, tokenizer, network)
        self._padding = tokenizer.pad_token_id or 0
        self._unpooled = 0 if recipe.pool_prompt else self._prompt_length()
        layers = [_dense(source, path) if path else _Normalise() for path in recipe.layers]
        self._layers = nn.Sequential(*layers).requires_grad_(False)
        words = sorted(tokenizer.get_vocab().items()), tokenizer(_SAMPLE)["input_ids"]
        self.fingerprint = fingerprint(network, also=(words, fingerprint(self._layers)))
        self.device = best_device()
        self.tokens_at_once = _TOKENS_ON_A_CPU if self.device.type == "cpu" else _TOKENS_ON_A_GPU
        self.network = network.eval().requires_grad_(False).to(self.device)
        self._layers.to(self.device)
        self.detectors: Tensor | None = None
        if tuned:
            self._take_up(tuned)
        if not recipe.full_precision and has_bfloat16(self.device):
            _use_bfloat16(network, self.device)

    def __call__(self, texts: Sequence[str]) -> Floats:
        return self.embed(self.tokens(texts))

    @torch.inference_mode()
    def embed(self, tokens: Sequence[list[int]], forward: _Forward | None = None) -> Floats:
        """Return a row for each text: its embedding, or else what another `forward` gives."""
        forward = forward or self.forward
        batches = list(self._batches([len(ids) for ids in tokens]))
        found = [
            forward([tokens[row] for row in rows], self._padded(len(tokens[rows[0]])))
            for rows in batches
        ]
        embeddings: Floats = torch.cat(found).cpu().numpy()
        return embeddings[np.argsort(np.concatenate(batches))]

    def forward(self, batch: Sequence[list[int]], width: int) -> Tensor:
        """Return each text's embedding of unit length, followed by any `detectors`' scores."""
        states, pooled = self.states(batch, width)
        joined = torch.cat([_pool(mode, states, pooled) for mode in self._recipe.pooling], 1)
        embeddings = normalize(self._layers(joined))
        if self.detectors is None:
            return embeddings
        # A soft maximum. A sum would rise with the length of a text, and a mean would fall.
        scores = (states @ self.detectors).masked_fill(~pooled[..., None], -math.inf).logsumexp(1)
        return torch.cat([embeddings, scores - pooled.sum(1, keepdim=True).log() / 2], 1)

    def states(self, batch: Sequence[list[int]], width: int) -> tuple[Tensor, Tensor]:
        """Return float32 vectors for texts padded to `width` tokens, and which of them count."""
        ids = torch.tensor([row + [self._padding] * (width - len(row)) for row in batch])
        lengths = torch.tensor([len(row) for row in batch], device=self.device)[:, None]
        places = torch.arange(width, device=self.device)
        present = places < lengths
        output = self.network(input_ids=ids.to(self.device), attention_mask=present.long())
        pooled = present & (places >= (lengths - 1).clamp(max=self._unpooled))
        return output.last_hidden_state.float(), pooled

    def tunable(self) -> dict[str, Tensor]:
        """Return all weights but the tables of tokens and positions, which are large and sparse."""
        modules = self.network.modules()
        tables = {id(module.weight) for module in modules if isinstance(module, nn.Embedding)}
        return {name: p for name, p in self.network.named_parameters() if id(p) not in tables}

    @torch.no_grad()
    def set_tunable(self, weights: Iterable[Tensor]) -> None:
        for own, new in zip(self.tunable().values(), weights, strict=True):
            own.copy_(new)

    def _take_up(self, tuned: TunedWeights) -> None:
        shapes = {name: tuple(p.shape) for name, p in self.tunable().items()}
        if (shapes, self.network.config.hidden_size) != (tuned.shapes, len(tuned.detectors)):
            raise ValueError("its layers are not those that were fine-tuned")
        layers = tuned.by_name()
        self.set_tunable(torch.tensor(layers[name]) for name in shapes)
        self.detectors = torch.tensor(tuned.detectors, device=self.device)

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        # Half of a surrogate pair, which JSON can hold, would stop the tokenizer.
        texts = [(self._recipe.prompt + text).encode(errors="replace").decode() for text in texts]
        texts = [text.lower() for text in texts] if self._recipe.lower_case else texts
        with self._tokenizing:
            found = self._tokenizer(texts, truncation=True, max_length=self._length)
        return [ids or [self._padding] for ids in found["input_ids"]]

    def _prompt_length(self) -> int:
        if not self._recipe.prompt:
            return 0
        (ids,) = self.tokens([""])
        return len(ids) - (ids[-1] in self._tokenizer.all_special_ids)

    def _padded(self, length: int) -> int:
        """A text's padding follows from its own length, so that its neighbours do not matter."""
        step = _LENGTH_STEP if length > 2 * _LENGTH_STEP else 1
        return min(math.ceil(length / step) * step, self._length)

    def _batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        by_length = defaultdict(list)
        for row, length in enumerate(lengths):
            by_length[self._padded(length)].append(row)
        for length, rows in by_length.items():
            size = max(self.tokens_at_once // length, 1)
            yield from (rows[start : start + size] for start in range(0, len(rows), size))


load_encoder = lru_cache(maxsize=2)(EncoderNetwork)


def _use_bfloat16(network: Any, device: torch.device) -> None:
    """Buffers, such as the frequencies of rotary positions, need float32 and keep it."""
    for weights in network.parameters():
        weights.data = weights.data.bfloat16()
    if device.type == "cpu":
        use_text_attention(network)


def _pool(mode: str, states: Tensor, pooled: Tensor) -> Tensor:
    """Reduce (texts, tokens, width) over the tokens that are marked as `pooled`."""
    if mode == "max":
        return states.masked_fill(~pooled[..., None], -math.inf).amax(1)
    counts, so_far = pooled.sum(1, keepdim=True), pooled.cumsum(1)
    by_place = pooled * torch.arange(1, pooled.shape[1] + 1, device=pooled.device)
    weights = {
        "cls": pooled & (so_far == 1),
        "lasttoken": pooled & (so_far == counts),
        "mean": pooled / counts,
        "mean_sqrt_len_tokens": pooled / counts.sqrt(),
        "weightedmean": by_place / by_place.sum(1, keepdim=True),
    }[mode]
    return (weights.float()[:, None] @ states)[:, 0]


def _text_network(source: Source) -> Any:
    """Return the network without any decoder or pooler."""
    config = load_part(transformers.AutoConfig, source)
    has_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    kind = transformers.AutoModelForTextEncoding if has_class else transformers.AutoModel
    # A model file can name any encoder, so pickled weights are not trusted.
    network = load_weights(kind, source, use_safetensors=True)
    if hasattr(network, "decoder"):
        network = network.get_encoder()
    if hasattr(network, "pooler"):
        network.pooler = None
    return network


def _length(wanted: int | None, tokenizer: Any, network: Any) -> int:
    """Return the most tokens of a text: as wanted, but within the table of positions."""
    positions = getattr(network.config, "max_position_embeddings", -1)
    table = getattr(getattr(network, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # RoBERTa and its kin count positions from there.
    limits = (wanted or tokenizer.model_max_length, positions)
    return int(min((limit for limit in limits if 0 < limit < _NO_LIMIT), default=_USUAL_LENGTH))


def _dense(source: Source, folder: str) -> nn.Module:
    if (file := source.file(f"{folder}/model.safetensors")) is None:
        raise FileNotFoundError(f"it has no {folder}/model.safetensors")
    settings = source.settings(f"{folder}/config.json")
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS or settings.get("use_residual"):
        raise ValueError(f"Calibrant cannot run its layer {folder}")
    sizes = settings["in_features"], settings["out_features"]
    linear = nn.Linear(*sizes, bias=settings.get("bias", True), device="meta")
    layer = nn.Sequential(OrderedDict(linear=linear, activation=_ACTIVATIONS[activation]()))
    layer.load_state_dict(safetensors.torch.load(file.read_bytes()), assign=True)
    return layer.float()


class _Normalise(nn.Module):
    def forward(self, rows: Tensor) -> Tensor:
        return normalize(rows)
