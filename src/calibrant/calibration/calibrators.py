"""Maps from a model's score to the chance that its prediction is right.

Each has `fit(scores, correct)`, `predict(scores)` and `save(path)`. Fit on rows that the model
was not trained on.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from calibrant.archive import storable, write_model
from calibrant.arrays import Floats
from calibrant.calibration.checks import check_correct, check_scores
from calibrant.files import StrPath


class Calibrator:
    def save(self, path: StrPath) -> None:
        """Write a model file that `calibrant.load` opens."""
        write_model(path, "calibrator", self)


@storable("isotonic-calibrator")
class IsotonicCalibrator(Calibrator):
    """The best rising map from scores on any scale. It needs about a thousand rows."""

    def fit(self, scores: ArrayLike, correct: ArrayLike) -> Self:
        from scipy.optimize import isotonic_regression

        scores = check_scores(scores)
        correct = check_correct(correct, len(scores))
        distinct, index, counts = np.unique(scores, return_inverse=True, return_counts=True)
        steps = isotonic_regression(np.bincount(index, correct) / counts, weights=counts)
        ends = np.union1d(steps.blocks[:-1], steps.blocks[1:] - 1)
        self.scores_, self.confidence_ = distinct[ends], np.clip(steps.x[ends], 0, 1)
        return self

    def predict(self, scores: ArrayLike) -> Floats:
        return np.asarray(np.interp(check_scores(scores), self.scores_, self.confidence_))
