"""Sentence embeddings from a Hugging Face model."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import OutputError, warn
from calibrant.pretrained.cache import Cache
from calibrant.pretrained.recipes import Recipe, TunedWeights, makers_recipe
from calibrant.pretrained.sources import Role, Source
from calibrant.progress import holding, side_job
from calibrant.store import fields, storable

ENCODER = Role("encoder", "sentence-transformers/all-MiniLM-L6-v2", "encoder")

_TEXTS_AT_ONCE = 512

_in_memory: ContextVar[dict[str, dict[str, Floats]] | None] = ContextVar("embedded", default=None)


@contextmanager
def leaving_no_trace() -> Iterator[None]:
    """Meanwhile, keep new embeddings in memory and not in the cache, as for a server's requests."""
    with holding(_in_memory, {}):
        yield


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
        memory = _in_memory.get()
        _hold = cache.hold(entries.values()) if memory is None else None
        rows = {} if memory is None else memory.setdefault(section, {})
        for text in entries.keys() - rows.keys():
            if (row := cache.read(entries[text])) is not None:
                rows[text] = row
        missing, writing = [text for text in entries if text not in rows], memory is None
        with closing(self._portions(source, missing)) as portions:
            for number, found in enumerate(portions):
                rows |= found
                try:
                    if writing and not number:
                        cache.make_room(
                            section, self.name, len(missing), next(iter(found.values()))
                        )
                    for text in found if writing else ():
                        cache.write(entries[text], found[text])
                except OutputError as error:
                    writing = False
                    warn(f"The embeddings are not kept for the next run. {error}")
        return np.stack([rows[text] for text in wanted])[: len(texts)]

    def _portions(self, source: Source, texts: list[str]) -> Generator[dict[str, Floats]]:
        """Texts of like length fill batches. Portions come at random, to tell the time left."""
        if not texts:
            return
        network, texts = self._load(source), sorted(texts, key=len)
        starts = np.random.default_rng(0).permutation(range(0, len(texts), _TEXTS_AT_ONCE))
        with side_job("Reading with the encoder") as progress:
            for done, start in enumerate(starts):
                progress(done, len(starts))
                some = texts[start : start + _TEXTS_AT_ONCE]
                yield dict(zip(some, network(some), strict=True))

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
