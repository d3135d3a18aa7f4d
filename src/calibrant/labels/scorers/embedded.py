"""A linear model on an encoder's embedding of each row's text."""

from dataclasses import dataclass
from typing import Any

from calibrant.arrays import Floats
from calibrant.errors import ModelFileError
from calibrant.labels.features import Preparer
from calibrant.labels.scorers.experts import Expert
from calibrant.labels.scorers.linear import LinearScorer
from calibrant.pretrained.encoder import Encoder
from calibrant.store import fields, storable


@storable("embedded-scorer")
@dataclass
class EmbeddedScorer(Expert):
    """The encoder, frozen or tuned, reads the text `columns` as one text, in this order."""

    stored = fields.declare(
        encoder=Encoder, columns=fields.list_of(str), head=fields.nested(LinearScorer, "labels")
    )

    encoder: Encoder
    columns: list[str]
    head: LinearScorer

    def __call__(self, X: Any, preparer: Preparer) -> Floats:
        return self.head(self.embed(self.texts(X, preparer)))

    def texts(self, X: Any, preparer: Preparer) -> list[str]:
        if set(self.columns) != set(preparer.texts):
            raise ModelFileError("The model is damaged: its encoder reads other columns.")
        return joined_texts(X, preparer, self.columns)

    def embed(self, texts: list[str]) -> Floats:
        embeddings = self.encoder.embed(texts)
        if embeddings.shape[1] != self.width:
            raise ModelFileError("The model is damaged: its encoder has another width.")
        return embeddings

    @property
    def width(self) -> int:
        return len(self.head.weights)

    def fingerprints(self) -> dict[str, str]:
        return {"the encoder's weights": self.encoder.current_fingerprint()}


def reading_order(X: Any, preparer: Preparer) -> list[str]:
    """Return the text columns, shortest first, so that a long body cannot crowd out a title."""
    texts = preparer.parts(X).texts
    return sorted(texts, key=lambda name: sum(map(len, texts[name])))


def joined_texts(X: Any, preparer: Preparer, columns: list[str]) -> list[str]:
    texts = preparer.parts(X).texts
    return ["\n".join(cells) for cells in zip(*(texts[name] for name in columns), strict=True)]
