"""Marked predictions, from any source: one way to certify them, and one to check a promise."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.calibration import Certificate, certify_threshold
from calibrant.calibration.certify import WHOLE, Subject, percent
from calibrant.calibration.checks import check_beside, check_predictions, encode
from calibrant.calibration.noise import share_interval
from calibrant.errors import DataError


@dataclass(frozen=True)
class Check:
    """How a certificate fared on some marked predictions.

    It is `broken` if the accepted ones fall short by more than chance does one time in forty.
    """

    certificate: Certificate
    rows: int
    accepted: int
    right: int
    broken: bool

    @property
    def metrics(self) -> dict[str, float]:
        """`accepted_accuracy` is left out if nothing is accepted."""
        found = {"accepted_share": self.accepted / self.rows}
        if self.accepted:
            found["accepted_accuracy"] = self.right / self.accepted
        return found | {"promise_broken": int(self.broken)}

    def verdict(self, unit: str = "rows") -> str:
        if not self.broken:
            return self.certificate.verdict(unit, self.accepted / self.rows)
        return (
            f"The promise does not hold here: {self._measured(unit)}, not "
            f"{percent(self.certificate.accuracy)}."
        )

    def finding(self, unit: str = "rows") -> str:
        """Say what lies behind the verdict, or what to do about it."""
        if self.broken:
            return (
                f"These {unit}, or their labels, differ from those that the threshold was "
                "certified on. Find out how, and certify again before accepting more."
            )
        explanation = self.certificate.explanation(unit)
        if not (self.accepted and self.certificate.certified):
            return explanation
        return f"{explanation} Here, {self._measured(unit)}."

    def summary(self, unit: str = "rows") -> str:
        """Give the verdict, with no more of the finding than it needs."""
        if self.broken or not self.certificate.certified:
            return f"{self.verdict(unit)} {self.finding(unit)}"
        return self.verdict(unit) + (f" Here, {self._measured(unit)}." if self.accepted else "")

    def _measured(self, unit: str) -> str:
        return f"{self.right / self.accepted:.1%} of the accepted {unit} are right"


class MarkedRows(Protocol):
    """Labelled rows, as a promise of some kind sees them."""

    subject: Subject
    groups: Ints | None
    held_back: Bools

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Array) -> Self: ...

    def certify(self, accuracy: float, level: float = 0.9) -> Certificate: ...

    def check(self, certificate: Certificate) -> Check: ...

    def marks(self, certificate: Certificate) -> tuple[Ints, Bools, Floats]:
        """Of each thing that the promise counts: its row, if it went well, and how sure it was."""


class Outcomes:
    """Each prediction's confidence, and whether it was right.

    Predictions that share one of the `groups` stand or fall together, and are one draw. Those
    `held_back` go to review whatever their confidence, so no promise is about them.
    """

    subject = WHOLE

    def __init__(
        self,
        confidence: ArrayLike,
        correct: ArrayLike,
        groups: ArrayLike | None = None,
        held_back: ArrayLike | None = None,
    ) -> None:
        self.confidence, self.correct = check_predictions(confidence, correct)
        rows = len(self.correct)
        self.groups = None if groups is None else encode(groups, rows, "groups")[1]
        held_back = np.zeros(rows, bool) if held_back is None else held_back
        self.held_back: Bools = check_beside(held_back, rows, "held_back").astype(bool)

    def __len__(self) -> int:
        return len(self.correct)

    def __getitem__(self, rows: Array) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(self.confidence[rows], self.correct[rows], groups, self.held_back[rows])

    def certify(self, accuracy: float, level: float = 0.9) -> Certificate:
        """Find the lowest threshold with a promise. The model must not have seen these rows."""
        if self.held_back.all():
            raise DataError(
                "Every row goes to review whatever its confidence, so there is nothing to promise. "
                "Give rows like those that the model was trained on."
            )
        open_ = self[~self.held_back] if self.held_back.any() else self
        found = certify_threshold(open_.confidence, open_.correct, accuracy, level, open_.groups)
        # Drift checks count a row that is held back at a confidence of 0.
        shares = np.where(found.quantiles > 0, found.shares_from * len(open_) / len(self), 1)
        return replace(found, rows=len(self), shares_from=shares)

    def accepted_by(self, certificate: Certificate) -> Bools:
        return certificate.accepts(self.confidence) & ~self.held_back

    def marks(self, certificate: Certificate) -> tuple[Ints, Bools, Floats]:
        rows = np.flatnonzero(self.accepted_by(certificate))
        return rows, self.correct[rows], self.confidence[rows]

    def check(self, certificate: Certificate) -> Check:
        rows, correct, _ = self.marks(certificate)
        groups = None if self.groups is None else self.groups[rows]
        broken = falls_short(correct, groups, certificate.accuracy)
        return Check(certificate, len(self), len(correct), int(correct.sum()), broken)


def falls_short(correct: Bools, groups: Ints | None, share: float) -> bool:
    """Whether fewer than this share are right, by more than chance does one time in forty."""
    return len(correct) > 0 and share_interval(correct, groups)[1] < share
