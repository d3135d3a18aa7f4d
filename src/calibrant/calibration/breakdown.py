"""The same metrics for each class, or for common and rare classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Bools, Floats
from calibrant.calibration.checks import check_predictions, encode
from calibrant.calibration.metrics import ece


@dataclass(frozen=True)
class Slice:
    """The predictions of one class or of several. Its arrays suit any other metric too."""

    name: str
    classes: int
    confidence: Floats
    correct: Bools

    @property
    def rows(self) -> int:
        return len(self.correct)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def mean_confidence(self) -> float:
        return float(self.confidence.mean(dtype=float))

    @property
    def ece(self) -> float:
        return ece(self.confidence, self.correct)


def by_class(confidence: ArrayLike, correct: ArrayLike, classes: ArrayLike) -> list[Slice]:
    """Return a slice for each class, the largest first."""
    confidence, correct = check_predictions(confidence, correct)
    names, index = encode(classes, len(correct), "classes")
    members = np.split(np.argsort(index, kind="stable"), np.bincount(index).cumsum()[:-1])
    slices = (
        Slice(str(name), 1, confidence[rows], correct[rows])
        for name, rows in zip(names, members, strict=True)
    )
    return sorted(slices, key=lambda part: -part.rows)


def by_frequency(
    confidence: ArrayLike,
    correct: ArrayLike,
    classes: ArrayLike,
    class_counts: Mapping[Any, float] | None = None,
) -> list[Slice]:
    """Return those of the head, body and tail slices that have rows.

    Head classes have a count above the mean, and body classes above the mean of the rest.
    The counts are `class_counts`, such as those in training, or else those of these rows.
    """
    confidence, correct = check_predictions(confidence, correct)
    names, index = encode(classes, len(correct), "classes")
    if class_counts is None:
        known = counts = np.bincount(index)
    else:
        known = np.array(list(class_counts.values()))
        counts = np.array([class_counts.get(name, 0) for name in names.tolist()])
    head, body = counts > known.mean(), counts > known[known <= known.mean()].mean()
    return [
        Slice(name, int(chosen.sum()), confidence[chosen[index]], correct[chosen[index]])
        for name, chosen in (("head", head), ("body", body & ~head), ("tail", ~body))
        if chosen.any()
    ]
