"""Maps from a model's score to the chance that its prediction is right.

Each has `fit(scores, correct)`, `predict(scores)` and `save(path)`. Fit on rows that the model
was not trained on.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Array, Bools, Floats
from calibrant.calibration.checks import (
    as_numbers,
    check_beside,
    check_confidence,
    check_correct,
    check_finite,
    check_predictions,
    check_scores,
    encode,
    require_rows,
)
from calibrant.errors import DataError
from calibrant.files import StrPath
from calibrant.store import fields, storable, write_model

_EDGE = 1e-12
_HUGE = 1e200


class Calibrator:
    def save(self, path: StrPath) -> None:
        """Write a model file that `calibrant.load` opens."""
        write_model(path, "calibrator", self)


@storable("isotonic-calibrator")
class IsotonicCalibrator(Calibrator):
    """The best rising map from scores on any scale. It needs about a thousand rows."""

    stored = fields.declare(
        scores_=fields.array("float64", "knots", ascending=True),
        confidence_=fields.array("float64", "knots", low=0, high=1),
    )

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
        # `np.interp` takes slopes, which overflow where the knots are very close or very far apart.
        knots, heights = self.scores_, self.confidence_
        scores = check_scores(scores).clip(knots[0], knots[-1])
        left = np.searchsorted(knots, scores, "right") - 1
        right = np.minimum(left + 1, len(knots) - 1)
        if max(-knots[0], knots[-1]) > _HUGE:
            knots, scores = knots / 2, scores / 2
        width = knots[right] - knots[left]
        share = (scores - knots[left]) / np.where(width > 0, width, 1)
        rise = share * (heights[right] - heights[left])
        return np.asarray(np.minimum(heights[left] + rise, heights[right]))

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(sizes["knots"], "it is empty")


@storable("platt-calibrator")
class PlattCalibrator(Calibrator):
    """A sigmoid of a margin or logit. For probabilities, `BetaCalibrator` fits better."""

    stored = fields.declare(unit_=fields.POSITIVE, weights_=fields.array("float64", 2))

    def fit(self, scores: ArrayLike, correct: ArrayLike) -> Self:
        scores = check_scores(scores)
        correct = check_correct(correct, len(scores))
        largest = float(np.abs(scores).max()) or 1.0
        self.unit_ = 1.0 if 1e-100 < largest < 1e100 else largest  # Squares must stay in range.
        self.weights_ = _fit_logistic(scores[:, None] / self.unit_, correct)
        return self

    def predict(self, scores: ArrayLike) -> Floats:
        bound = self.unit_ * _HUGE
        scaled = check_scores(scores).clip(-bound, bound) / self.unit_
        return _sigmoid(self.weights_[0] * scaled + self.weights_[1])


@storable("beta-calibrator")
class BetaCalibrator(Calibrator):
    """A smooth rising map of probabilities: sigmoid(a·log p - b·log(1 - p) + c), with a, b ≥ 0."""

    stored = fields.declare(edge_=fields.number(1e-16, 0.5), weights_=fields.array("float64", 3))

    def fit(self, scores: ArrayLike, correct: ArrayLike) -> Self:
        scores, correct = check_predictions(scores, correct)
        self.edge_ = _EDGE
        features = _beta_features(scores, self.edge_)
        self.weights_ = _fit_logistic(features, correct)
        while self.weights_[:2].min() < 0:
            features[:, self.weights_[:2].argmin()] = 0
            self.weights_ = _fit_logistic(features, correct)
        return self

    def predict(self, scores: ArrayLike) -> Floats:
        return _sigmoid(self.logits(scores))

    def logits(self, scores: ArrayLike) -> Floats:
        features = _beta_features(check_confidence(scores), self.edge_)
        return np.asarray(features @ self.weights_[:2] + self.weights_[2])


@storable("classwise-calibrator")
class ClasswiseCalibrator(Calibrator):
    """Beta calibration, shifted for each predicted class as far as its rows justify.

    The shifts share a normal prior, whose width is estimated from the data. So rare classes stay
    near the common map, and unseen ones get exactly that.
    """

    stored = fields.declare(
        classes_=np.ndarray,
        common_=BetaCalibrator,
        line_=fields.array("float64", 2),
        shifts_=fields.array("float64", "_"),
    )

    def fit(self, scores: ArrayLike, correct: ArrayLike, classes: ArrayLike) -> Self:
        scores, correct = check_predictions(scores, correct)
        self.classes_, index = encode(classes, len(correct), "classes")
        self.common_ = BetaCalibrator().fit(scores, correct)
        logits = self.common_.logits(scores)
        design = np.column_stack([logits, np.ones(len(logits))])
        self.line_, self.shifts_, variance = np.array([1.0, 0.0]), np.zeros(len(self.classes_)), 1.0
        # Alternate Newton steps on the shifts and on the common line, with an EM step on the prior.
        for _ in range(50):
            p = _sigmoid(design @ self.line_ + self.shifts_[index])
            precision = np.bincount(index, p * (1 - p)) + 1 / variance
            step = (np.bincount(index, correct - p) - self.shifts_ / variance) / precision
            self.shifts_ += np.clip(step, -1, 1)
            self.line_[1] += self.shifts_.mean()
            self.shifts_ -= self.shifts_.mean()
            variance = float(np.mean(self.shifts_**2 + 1 / precision))
            p = _sigmoid(design @ self.line_ + self.shifts_[index])
            curvature = (design.T * (p * (1 - p))) @ design + np.eye(2)
            self.line_ += np.linalg.solve(curvature, (correct - p) @ design - self.line_ + [1, 0])
        return self

    def predict(self, scores: ArrayLike, classes: ArrayLike) -> Floats:
        logits = self.common_.logits(scores)
        names, index = encode(classes, len(logits), "classes")
        known = dict(zip(self.classes_.tolist(), self.shifts_, strict=True))
        shifts = np.array([known.get(name, 0.0) for name in names.tolist()])
        return _sigmoid(self.line_[0] * logits + self.line_[1] + shifts[index])

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(self.classes_.shape == self.shifts_.shape, "it needs one shift a class")


@storable("temperature-calibrator")
class TemperatureCalibrator(Calibrator):
    """Divide (rows, classes) logits by one number. It never changes which class wins."""

    stored = fields.declare(temperature_=fields.POSITIVE)

    def fit(self, logits: ArrayLike, true_classes: ArrayLike) -> Self:
        from scipy.optimize import minimize_scalar

        gaps = _gaps_to_best(logits)
        truth = check_beside(true_classes, len(gaps), "true_classes")
        known = np.isin(truth, np.arange(gaps.shape[1]))
        if not known.all():
            raise DataError(
                f"true_classes[{known.argmin()}] is {truth[known.argmin()]}. "
                f"Give column numbers of the logits, from 0 to {gaps.shape[1] - 1}."
            )
        require_rows(len(gaps))
        true_gap = gaps[np.arange(len(gaps)), truth.astype(int)].mean()

        def loss(log_temperature: float) -> Any:
            scale = np.exp(-log_temperature)
            return np.log(np.exp(gaps * scale).sum(1)).mean() - true_gap * scale

        self.temperature_ = float(np.exp(minimize_scalar(loss, bounds=(-5, 10)).x))
        return self

    def predict_proba(self, logits: ArrayLike) -> Floats:
        weights = np.exp(_gaps_to_best(logits) / self.temperature_)
        return np.asarray(weights / weights.sum(1, keepdims=True))

    def predict(self, logits: ArrayLike) -> Floats:
        """Return the confidence of each row's best class."""
        return np.asarray(self.predict_proba(logits).max(1))


def _gaps_to_best(logits: ArrayLike) -> Floats:
    values = as_numbers(logits, "logits")
    if values.ndim != 2 or values.shape[1] < 2:
        raise DataError(
            f"The logits have shape {values.shape}. Give (rows, classes), or use PlattCalibrator "
            "for one logit a row."
        )
    values = check_finite(values, "logits")
    with np.errstate(over="ignore"):
        return np.asarray(np.maximum(values - values.max(1, keepdims=True), -_HUGE))


def _beta_features(probabilities: Floats, edge: float) -> Floats:
    clipped = np.clip(probabilities.astype(float), edge, 1 - edge)
    return np.column_stack([np.log(clipped), -np.log1p(-clipped)])


def _fit_logistic(features: Floats, correct: Bools) -> Floats:
    """Return weights, then the intercept. Platt's soft targets keep them finite on any data."""
    from sklearn.linear_model import LogisticRegression

    right = correct.sum()
    target = np.where(correct, (right + 1) / (right + 2), 1 / (len(correct) - right + 2))
    centre, spread = features.mean(0), np.where(np.ptp(features, 0) > 0, features.std(0), np.inf)
    model = LogisticRegression(alpha=1e-4, solver="newton-cholesky", tol=1e-8).fit(
        np.tile((features - centre) / spread, (2, 1)),
        np.repeat([1, 0], len(target)),
        sample_weight=np.r_[target, 1 - target],
    )
    weights = model.coef_[0] / spread
    return np.append(weights, model.intercept_[0] - weights @ centre)


def _sigmoid(logits: Array) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))
