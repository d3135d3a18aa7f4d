"""Which verdicts a new model learns from, which certify it, and whether it is the better one."""

import math
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import sqlalchemy as sa

from calibrant.arrays import Floats
from calibrant.errors import DataError
from calibrant.promises.live import worked_through
from calibrant.review.records import Item, Record
from calibrant.review.schema import items, models
from calibrant.review.store import Store

_FEWEST, _WANTED, _MOST = 10, 3000, 10_000  # spot checks to certify on


@dataclass(frozen=True)
class Verdicts:
    """The latest spot checks are `held_out`, and all other verdicts are `to_learn`.

    A held-out one may have no verdict, since people passed it over. It must count as wrong, or
    leaving the hard ones out would earn a promise.
    """

    to_learn: list[Item]
    held_out: list[Item]

    @property
    def notes(self) -> list[str]:
        missing = sum(item.verdict is None for item in self.held_out)
        note = f"Learned from {len(self.to_learn):,} verdicts, and held out {len(self.held_out):,}"
        passed_over = f" {missing:,} of those have no verdict, and count as wrong." * bool(missing)
        return [f"{note} spot checks.{passed_over}"]


@dataclass
class UpdatedModel:
    """The `old` and the `new` model's figures on the same spot checks, and the `model` to keep."""

    model: Any
    old: dict[str, float]
    new: dict[str, float]
    compared: int
    why_not: str | None
    notes: list[str] = field(default_factory=list)

    @property
    def better(self) -> bool:
        return self.why_not is None

    def as_json(self) -> Record:
        return {"saved": self.better, "compared": self.compared, "old": self.old, "new": self.new}


def split_verdicts(store: Store, other_rows: int = 0) -> Verdicts:
    """`other_rows` is how many more there are to learn from."""
    drawn = sa.select(items.c.model, items.c.number, items.c.answered).where(items.c.lane < 0)
    with store.database.reading() as connection:
        rows = connection.execute(drawn.order_by(items.c.model, items.c.number)).all()
        others = sa.select(sa.func.count(items.c.answered)).where(items.c.lane == 0)
        other_rows += connection.scalar(others) or 0
    worked = []
    # Each model's checks are handed out in their order, so each has its own backlog.
    for _, group in groupby(rows, lambda row: row.model):
        own = list(group)
        end = worked_through(np.array([row.answered is not None for row in own]))
        worked += [row.number for row in own[:end]]
    if len(worked) < _FEWEST:
        raise DataError(
            f"{store.name}: people have worked through only {len(worked)} spot checks, too few to "
            "compare two models. Answer more items, in the order in which they are handed out."
        )
    count = min(max(len(worked) // 2, min(_WANTED, other_rows)), _MOST)
    held = set(sorted(worked)[-count:])
    last = sa.and_(items.c.lane < 0, items.c.number.between(min(held), max(held)))
    to_learn, held_out = [], []
    for item in store.items(sa.or_(items.c.answered.is_not(None), last)):
        if item.number in held:
            held_out.append(item)
        elif item.verdict is not None:
            to_learn.append(item)
    return Verdicts(to_learn, held_out)


def is_broken(store: Store, key: str) -> bool:
    with store.database.reading() as connection:
        return bool(connection.scalar(sa.select(models.c.broken).filter_by(key=key)))


def why_old_is_better(old_work: float, new_work: float, gains: Floats) -> str | None:
    """`work` is how much a standing promise accepts, and `gains` are the new one's on each row."""
    gain, noise = gains.mean(), gains.std() / math.sqrt(len(gains))
    if new_work < old_work:
        return "The old model accepts more, and its promise stands."
    if gain < (-2 * noise if new_work > old_work else 0):
        return "The old model does better on these spot checks."
    return None
