"""What a set of marked predictions shows, in numbers and in words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Ints
from calibrant.calibration import (
    Certificate,
    DriftCheck,
    ece_noise,
    intervals,
    mece,
    summarize,
)
from calibrant.calibration.bins import Binning
from calibrant.calibration.certify import rough_percent
from calibrant.calibration.checks import check_predictions, shared_groups
from calibrant.calibration.noise import Noise, widening
from calibrant.promises import Check, Outcomes

MISTAKES_SHOWN = 15


@dataclass
class Audit:
    """Predictions with their outcomes, and what else is known about them.

    `classes` has each row's true class, and `class_counts` how common each was in training.
    `describe` returns named cells about the row with a given index, for the list of mistakes.
    A model's own `certificate` is checked against these rows. Without one, a threshold is
    certified on them, with `accuracy`, `level` and `groups` as in `certify_threshold`.
    Rows that are `held_back` go to review whatever their confidence.
    """

    confidence: ArrayLike
    correct: ArrayLike
    classes: ArrayLike | None = None
    class_counts: Mapping[Any, float] | None = None
    describe: Callable[[int], Mapping[str, str]] | None = None
    certificate: Certificate | None = None
    accuracy: float = 0.8
    level: float = 0.9
    groups: ArrayLike | None = None
    bins: int = 10
    binning: Binning = "width"
    unit: str = "rows"
    held_back: ArrayLike | None = None

    def __post_init__(self) -> None:
        self.outcomes = Outcomes(self.confidence, self.correct, self.groups, self.held_back)
        self.pairs = self.outcomes.confidence, self.outcomes.correct
        # A row that is held back has no confidence to act on.
        self.usable = np.where(self.outcomes.held_back, 0, self.outcomes.confidence)

    @cached_property
    def metrics(self) -> dict[str, float]:
        correct = self.pairs[1]
        found = {"rows": len(correct), "accuracy": float(correct.mean())}
        found |= summarize(*self.pairs, self.bins, self.binning)
        if self.classes is not None:
            found["mece"] = mece(*self.pairs, self.classes, self.bins, self.binning)
        return found

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return intervals(*self.pairs, self.classes, self.bins, self.binning, groups=self.groups)

    @cached_property
    def widening(self) -> float:
        """How many times wider the groups make a margin of error."""
        return widening(*self.pairs, shared_groups(self.groups, len(self.outcomes)))

    @cached_property
    def noise(self) -> Noise:
        alone = ece_noise(self.pairs[0], self.bins, self.binning)
        return Noise(alone.typical * self.widening, alone.limit * self.widening)

    @cached_property
    def promise(self) -> Certificate:
        return self.certificate or self.outcomes.certify(self.accuracy, self.level)

    @cached_property
    def check(self) -> Check:
        return self.outcomes.check(self.promise)

    @cached_property
    def decisions(self) -> dict[str, float]:
        """`accepted_share` and, where they exist, `threshold` and `accepted_accuracy`."""
        found = {"threshold": self.promise.threshold} if self.promise.certified else {}
        return found | {k: v for k, v in self.check.metrics.items() if k != "promise_broken"}

    @property
    def promise_broken(self) -> bool:
        return self.check.broken

    def verdict(self) -> str:
        return self.check.verdict(self.unit)

    def promise_finding(self) -> str:
        finding = self.check.finding(self.unit)
        if self.certificate or self.promise_broken or not self.check.accepted:
            return finding
        return f"{finding} This assumes no training on these {self.unit}."

    def drift_finding(self) -> str | None:
        if self.certificate is None:
            return None
        watch = DriftCheck(self.certificate)
        watch.update(self.usable)
        return watch.warning(self.unit)

    def calibration_finding(self) -> str:
        error, accuracy = self.metrics["ece"], self.metrics["accuracy"]
        opening = (
            f"Of all {self.metrics['rows']:,} {self.unit}, {rough_percent(accuracy)} are right. "
            f"Confidence is off by {100 * error:.1f} points on average (ECE); chance alone would "
            f"give a perfect model {100 * self.noise.typical:.1f}, and up to "
            f"{100 * self.noise.limit:.1f}."
        )
        if error <= self.noise.limit:
            return f"{opening} So there is no sign of a fault."
        lean = self.pairs[0].mean(dtype=float) - accuracy
        if abs(lean) < error / 2:
            return f"{opening} The gap is beyond that: here too sure, there too modest."
        fault = "sure" if lean > 0 else "modest"
        return f"{opening} The gap is beyond that: the model is too {fault}."


def surest_mistakes(confidence: ArrayLike, correct: ArrayLike) -> Ints:
    """Return the rows that a report lists. Of tied rows, the earlier comes first."""
    confidence, correct = check_predictions(confidence, correct)
    wrong = np.flatnonzero(~correct)
    return wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES_SHOWN]]
