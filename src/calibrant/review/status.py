"""How things stand: the promise and its evidence, the share automated, the queue, and drift."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import sqlalchemy as sa

from calibrant.calibration.certify import rough_percent
from calibrant.promises.live import WINDOW, LiveEvidence, State
from calibrant.review import evidence
from calibrant.review.drift import LATEST, Drift, measure_drift
from calibrant.review.records import Claim, ModelCard, Record, StoreError, kind_named
from calibrant.review.schema import COUNTED, checks, counts, models, predictions
from calibrant.review.store import Store

_HOURS_SHOWN = 24 * 30


@dataclass(frozen=True)
class Watched:
    """A claim and its evidence. It is `stale` if that lags far behind the spot checks."""

    claim: Claim
    evidence: LiveEvidence = field(default_factory=LiveEvidence)
    stale: bool = False

    @property
    def state(self) -> State:
        return "unknown" if self.stale and self.evidence.state == "holds" else self.evidence.state

    def describe(self) -> str:
        found, text = self.evidence, f"The promise: {self.claim.statement}."
        if found.accuracy is None:
            return f"{text} Too few spot checks have a verdict to say anything."
        text += (
            f" The latest {found.draws:,} spot checks show {found.accuracy:.1%}, so the true "
            f"share is probably {found.low:.1%} to {found.high:.1%}"
        )
        text += f", counting {found.unanswered:,} without a verdict." if found.unanswered else "."
        if found.state == "broken" and found.high >= self.claim.target:
            text += " It was disproved by a run of mistakes, which the others hide."
        return text + f" Over {WINDOW} later ones wait for a person." * self.stale


@dataclass(frozen=True)
class Status:
    """`totals` has the `COUNTED` of all models, and `hours` the same for each recent hour."""

    card: ModelCard
    totals: Mapping[str, int]
    promises: list[Watched]
    drift: Drift | None = None
    hours: Sequence[Mapping[str, int]] = ()
    has_store: bool = True

    @property
    def promise(self) -> State:
        states = {watched.state for watched in self.promises}
        order: tuple[State, ...] = "broken", "unknown", "holds"
        return next((state for state in order if state in states), "none")

    @property
    def unit(self) -> str:
        return kind_named(self.card.kind).UNIT

    @property
    def waiting(self) -> int:
        return self.totals["queued"] - self.totals["answered"]

    @property
    def accepted_share(self) -> float | None:
        return self.totals["accepted"] / self.totals["decided"] if self.totals["decided"] else None

    @property
    def headline(self) -> str:
        return {
            "none": "There is no promise, so nothing is accepted.",
            "unknown": "It is too early to say whether the promise holds.",
            "holds": "The promise holds.",
            "broken": "The promise is broken, and nothing is being accepted.",
        }[self.promise if self.has_store or not self.promises else "unknown"]

    def findings(self) -> list[str]:
        found = [watched.describe() for watched in self.promises]
        if not self.has_store:
            found.append("Nothing is queued or checked. For that, serve with --store.")
        elif self.promise == "broken":
            found.append("Answer the waiting items, then run `calibrant review update`.")
        elif self.promise == "none":
            found.append("Answer some items, then run `calibrant review update --accuracy A`.")
        return [*found, self.drift.warning] if self.drift and self.drift.warning else found

    def summary(self) -> str:
        share = self.accepted_share
        accepted = "" if share is None else f", {rough_percent(share)} of {self.unit} accepted"
        return (
            f"{self.totals['predictions']:,} predictions{accepted}. {self.waiting:,} wait for a "
            f"person, and {self.totals['answered']:,} have a verdict."
        )

    def as_json(self) -> Record:
        def promise(watched: Watched) -> Record:
            found = asdict(replace(watched.evidence, state=watched.state, history=[]))
            claim = asdict(watched.claim)
            del found["history"], found["reached"], claim["cap"]
            return claim | found

        return {
            "model": self.card.name,
            "kind": self.card.kind,
            "predictions": self.totals["predictions"],
            "accepted": self.totals["accepted"],
            "accepted_share": self.accepted_share,
            "waiting": self.waiting,
            "answered": self.totals["answered"],
            "spot_checks": self.totals["spot_checks"],
            "promise": self.promise,
            "promises": list(map(promise, self.promises)),
            "drift": self.drift.warning if self.drift else None,
        }


def status_of(store: Store, card: ModelCard | None = None) -> Status:
    """Report on a model's promises: by default those of the one that was taken up last."""
    card = card or store.latest_card()
    with store.database.reading() as connection:
        own = sa.select(models.c.number, models.c.after_prediction).filter_by(key=card.key)
        if (found := connection.execute(own).first()) is None:
            raise StoreError(f"{store.name}: it does not know the model {card.name}. Start again.")
        model, start = found
        promises = [
            Watched(claim, weighed, _is_stale(connection, model, place, weighed.reached))
            for place, (claim, weighed) in enumerate(
                zip(card.claims, evidence.stored(connection, model, card), strict=True)
            )
        ]
        sums = sa.select(*(sa.func.coalesce(sa.func.sum(counts.c[name]), 0) for name in COUNTED))
        totals = dict(zip(COUNTED, map(int, connection.execute(sums).one()), strict=True))
        recent = sa.select(counts).order_by(counts.c.hour.desc()).limit(_HOURS_SHOWN)
        hours = [dict(row) for row in connection.execute(recent).mappings()][::-1]
        chosen = sa.select(predictions.c.number, predictions.c.model, predictions.c.confidence)
        chosen = chosen.where(predictions.c.number > start).limit(LATEST)
        first, latest = (
            {number: value for number, of, value in connection.execute(rows) if of == model}
            for rows in map(chosen.order_by, (predictions.c.number, predictions.c.number.desc()))
        )
    first = {number: value for number, value in first.items() if number not in latest}
    drift = measure_drift(card, np.array([*first.values()]), np.array([*latest.values()]))
    return Status(card, totals, promises, drift, hours)


def _is_stale(connection: sa.Connection, model: int, claim: int, reached: int) -> bool:
    later = sa.select(checks.c.item).filter_by(model=model, claim=claim)
    later = later.where(checks.c.item > reached).order_by(checks.c.item).offset(WINDOW).limit(1)
    return connection.scalar(later) is not None
