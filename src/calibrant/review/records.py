"""What passes between a model, the store and people."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol, cast

from pydantic_core import to_json

from calibrant.arrays import Ints
from calibrant.errors import CalibrantError, DataError

type Record = dict[str, Any]
type Photos = dict[str, bytes]  # each column's file
type Verdict = list[Any]  # labels, or whether each triplet is right

MAX_ID_LENGTH = 300
STOPPED = "promise_broken"  # the `reason` of a row that only a broken promise sends to review


class StoreError(CalibrantError):
    """The queue's database cannot be used. Nothing was acknowledged."""


class UnknownItem(DataError):
    """A verdict is for an id that was never queued."""


class TooLarge(DataError):
    """A request is past a stated limit."""


class ReusedId(DataError):
    """An id that the store knows has come with another row."""


@dataclass(frozen=True)
class Claim:
    """One promise of a model: `target` of what `measure` counts, of all labels or of one.

    A spot check weighs as at most `cap` of those.
    """

    measure: str
    target: float
    statement: str
    cap: int = 1
    label: str | None = None


@dataclass(frozen=True)
class ModelCard:
    """All that the store needs to know of a model. `key` changes whenever its promises do."""

    key: str
    kind: str
    name: str
    claims: list[Claim]
    details: Record = field(default_factory=dict)


@dataclass
class Prediction:
    """A row as the model read it, its photos' files, and the line that `predict` gives for it.

    The `id` is "" if the row came without one. `confidence` is what drift is measured on.
    """

    id: str
    row: Record
    photos: Photos = field(default_factory=dict)
    answer: Record = field(default_factory=dict)
    confidence: float = 0.0

    @property
    def digest(self) -> int:
        found = hashlib.blake2b(to_json(dict(sorted(self.row.items()))), digest_size=8)
        for photo in self.photos.values():
            found.update(photo)
        return int.from_bytes(found.digest(), signed=True)

    @property
    def short_digest(self) -> str:
        return f"{self.digest & 0xFFFFFFFF:08x}"


@dataclass(frozen=True)
class Item:
    """A prediction in the queue. `number` rises with its arrival."""

    number: int
    id: str
    model: int
    spot_check: bool
    row: Record
    answer: Record
    photo_names: list[str]
    verdict: Verdict | None


class ItemKind(Protocol):
    """What can be said of one kind's answers without its model."""

    UNIT: str

    def decisions(self, answer: Record) -> list[str | None]:
        """Return the decision for each thing in the answer."""

    def withheld(self, answer: Record) -> Record:
        """Return the answer with nothing accepted."""

    def question(self, item: Item) -> Record:
        """Return what a person is shown, which must not tell a spot check from another item."""

    def read_verdict(self, given: Mapping[str, Any], item: Item) -> Verdict:
        """Return the checked verdict of a request."""

    def mark(self, claim: Claim, answer: Record, verdict: Verdict | None) -> tuple[int, int]:
        """Count the things that the claim is about, and the wrong ones; at best, if unanswered."""

    def groups(self, card: ModelCard, items: Sequence[Item]) -> Ints:
        """Give near copies the same number, without looking at verdicts."""


class Predictor(Protocol):
    """A model of either kind, as a server uses it."""

    card: ModelCard

    def read(self, records: Sequence[Any]) -> list[Prediction]:
        """Check a request's rows by the rules for a file. An upload stands in them as bytes."""

    def predict(self, rows: Sequence[Prediction]) -> None:
        """Fill in the answers of rows that `read` gave."""

    def advise(self, items: Sequence[Item], photos_of: Callable[[Item], Photos]) -> list[Record]:
        """Return what else may help a person with each item."""


def kind_named(name: str) -> ItemKind:
    """Imported when needed, so that neither half waits for the other."""
    return cast(ItemKind, import_module(f"calibrant.review.{name}.items"))


def checked_id(id: object) -> str:
    text = str(id).strip() if type(id) in (str, int) else ""
    if not 0 < len(text) <= MAX_ID_LENGTH or "\0" in text:
        raise DataError(
            f"{id!r:.60} cannot be an id. Give a whole number, or a text of 1 to {MAX_ID_LENGTH} "
            "characters."
        )
    return text
