"""What accepting every row above a threshold gives, for each threshold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Floats, Ints
from calibrant.calibration.checks import check_predictions
from calibrant.errors import SettingError


@dataclass(frozen=True)
class CoverageCurve:
    """For each distinct confidence, falling: the rows at or above it, and how many are right."""

    threshold: Floats
    accepted: Ints
    right: Ints

    @property
    def coverage(self) -> Floats:
        return self.accepted / float(self.accepted[-1])

    @property
    def accuracy(self) -> Floats:
        return self.right / self.accepted

    def coverage_at(self, accuracy: float) -> float:
        if not 0 <= accuracy <= 1:
            raise SettingError(f"The accuracy is {accuracy:g}. Give a fraction, like 0.8.")
        return float(self.coverage[self.accuracy >= accuracy].max(initial=0))


def coverage_curve(confidence: ArrayLike, correct: ArrayLike) -> CoverageCurve:
    """Return accuracy against coverage. Tied rows are accepted together."""
    confidence, correct = check_predictions(confidence, correct)
    # Two plain sorts are several times faster than one argsort.
    threshold, counts = np.unique(confidence, return_counts=True)
    right = np.sort(confidence[correct])
    right_above = len(right) - np.searchsorted(right, threshold)
    return CoverageCurve(threshold[::-1].astype(float), counts[::-1].cumsum(), right_above[::-1])


def coverage_at(confidence: ArrayLike, correct: ArrayLike, accuracy: float = 0.8) -> float:
    """The largest share of these rows, taken by confidence, that reaches `accuracy`.

    It is found in hindsight. For a promise about new rows, use `certify_threshold`.
    """
    return coverage_curve(confidence, correct).coverage_at(accuracy)
