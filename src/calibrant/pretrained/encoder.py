"""Sentence embeddings from a Hugging Face model."""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import OutputError, warn
from calibrant.pretrained.cache import Cache
from calibrant.pretrained.recipes import Recipe, TunedWeights, makers_recipe
from calibrant.pretrained.sources import Role, Source
from calibrant.progress import side_job
from calibrant.store import fields, storable

ENCODER = Role("encoder", "sentence-transformers/all-MiniLM-L6-v2", "encoder")

_TEXTS_AT_ONCE = 512


@storable("text-encoder")
@dataclass(frozen=True)
class Encoder:
    """What a model keeps of its encoder: enough to embed as in training, or else to refuse."""

    stored = fields.declare(
        name=str, recipe=Recipe, fingerprint=str | None, tuned=TunedWeights | None
    )

    name: str
    recipe: Recipe
    fingerprint: str | None = None  # of the weights in training; format 1 kept none
    tuned: TunedWeights | None = None

    @classmethod
    def named(cls, name: str) -> Self:
        """Return the encoder of this name or folder, to be used as its makers meant."""
        with ENCODER.loading(name):
            recipe = makers_recipe(Source.find(name))
        return cls(name, recipe, cls(name, recipe).current_fingerprint())

    def current_fingerprint(self) -> str:
        """Return a digest of the weights and the vocabulary that are now under the name."""
        return self._fingerprint(self._source())

    def embed(self, texts: Sequence[str]) -> Floats:
        """Return a row of unit length for each text, and after it any detectors' scores."""
        source, cache = self._source(), Cache()
        ENCODER.check(self.name, self.fingerprint, fingerprint := self._fingerprint(source))
        identity = fingerprint, astuple(self.recipe), self.tuned and _digest_of_tuned(self.tuned)
        section = f"embeddings-{_digest(repr(identity))[:24]}"
        wanted = list(texts) or [""]  # One text is needed to learn the width.
        entries = {text: cache.entry(section, _digest(text)) for text in wanted}
        _hold = cache.hold(entries.values())
        rows = {text: row for text in entries if (row := cache.read(entries[text])) is not None}
        if missing := {text: entry for text, entry in entries.items() if text not in rows}:
            rows |= self._compute(self._load(source), missing, cache, section)
        return np.stack([rows[text] for text in wanted])[: len(texts)]

    def _compute(
        self, network: Any, entries: dict[str, Path], cache: Cache, section: str
    ) -> dict[str, Floats]:
        """Embed the texts, and write each to its entry for as long as the cache takes them."""
        texts, writable = sorted(entries, key=len), True
        # Each portion has texts of like length, which fill batches. They take turns at random,
        # so that the time left can be told.
        starts = np.random.default_rng(0).permutation(range(0, len(texts), _TEXTS_AT_ONCE))
        rows: dict[str, Floats] = {}
        with side_job("Reading with the encoder") as progress:
            for start in starts:
                progress(len(rows), len(texts))
                some = texts[start : start + _TEXTS_AT_ONCE]
                rows.update(zip(some, network(some), strict=True))
                try:
                    if start == starts[0]:
                        cache.make_room(section, self.name, len(texts), rows[some[0]])
                    for text in some if writable else ():
                        cache.write(entries[text], rows[text])
                except OutputError as error:
                    writable = False
                    warn(f"The embeddings are not kept for the next run. {error}")
        return rows

    def _source(self) -> Source:
        with ENCODER.loading(self.name):
            return Source.find(self.name)

    def _fingerprint(self, source: Source) -> str:
        question = ("encoder", self.recipe.layers)
        makers = replace(self, tuned=None)
        return str(source.remembered(question, lambda: makers._load(source).fingerprint))

    def _load(self, source: Source) -> Any:
        with ENCODER.loading(self.name):
            from calibrant.pretrained.networks.encoder import load_encoder

            return load_encoder(source, self.recipe, self.tuned)


_digest_of_tuned = lru_cache(maxsize=2)(TunedWeights.digest)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
