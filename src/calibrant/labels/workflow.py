"""Train, certify and evaluate on data sets from files."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.arrays import Bools, Floats
from calibrant.calibration import Certificate, certify_threshold
from calibrant.calibration.checks import check_fraction
from calibrant.errors import DataError, located
from calibrant.labels.base import SetClassifier, find_groups, fingerprints
from calibrant.labels.dataset import Dataset
from calibrant.labels.features import Preparer
from calibrant.labels.folds import FOLDS, assign_folds
from calibrant.labels.methods import make_method
from calibrant.labels.metrics import exactly_right, set_metrics
from calibrant.labels.sets import Sets, keys
from calibrant.labels.targets import warn_of_unseen

_MOST_SET_ASIDE = 10_000
_TOLERATED_REPEATS = 0.1


@dataclass
class Evaluation:
    """A model's predictions for labelled rows, and how good they are."""

    sets: Sets
    confidence: Floats
    correct: Bools
    metrics: dict[str, float]


def train(
    data: Dataset,
    method: str = "rerank",
    accuracy: float | None = None,
    level: float = 0.9,
    seed: int = 0,
    **settings: Any,
) -> SetClassifier:
    """Fit a method by name. The model remembers how the file was laid out.

    With `accuracy`, a fifth of the rows, up to 10,000, is set aside to certify a threshold on.
    """
    model = make_method(method, seed, **settings)
    if accuracy is not None:
        check_fraction(accuracy, "accuracy")
        check_fraction(level, "level")
    with located(data.source):
        aside = np.zeros(len(data), bool) if accuracy is None else set_aside(data, seed)
        fitted = data[~aside] if aside.any() else data
        model.fit(fitted.X, fitted.Y, data.label_names)
    model.layout_ = data.layout
    if accuracy is not None:
        unseen = data[aside]
        # Copies of a row were set aside together, so they are one draw.
        result, copies = evaluate(model, unseen), fingerprints(model.prepare(unseen.X))
        model.certificate_ = certify_threshold(
            result.confidence, result.correct, accuracy, level, copies
        )
    return model


def set_aside(data: Dataset, seed: int) -> Bools:
    features = Preparer.fit(data.X)(data.X)
    folds = max(FOLDS, math.ceil(len(data) / _MOST_SET_ASIDE))
    return np.asarray(assign_folds(find_groups(features), seed, folds) == 0)


def certify(
    model: SetClassifier, data: Dataset, accuracy: float, level: float = 0.9
) -> Certificate:
    """Certify a threshold on rows that the model has not seen, and keep it in the model."""
    result = evaluate(model, data)
    known = model.training_keys_
    repeats = np.isin(fingerprints(model.prepare(data.X)) + keys(data.Y), known).mean()
    # New rows repeat training rows about as often as training rows repeat each other.
    counts = np.unique(known, return_counts=True)[1]
    usual = counts[counts > 1].sum() / len(known)
    noise = 3 * np.sqrt(usual * (1 - usual) / len(data))
    if repeats > usual + noise + _TOLERATED_REPEATS * (1 - usual):
        raise DataError(
            f"{data.source}: {repeats:.0%} of its rows are training rows, on which the model looks "
            "better than it is. Certify on new labelled rows, or train again with --accuracy."
        )
    model.certificate_ = certify_threshold(result.confidence, result.correct, accuracy, level)
    return model.certificate_


def evaluate(model: SetClassifier, data: Dataset) -> Evaluation:
    """Predict `data`, which was read with `like=model`, and measure the result."""
    names, known = model.layout.label_names, len(model.classes_)
    if data.label_names[: len(names)] != names or (not names and data.Y.shape[1] != known):
        raise DataError(
            f"{data.source}: its labels cannot be matched with the model's. Read it with "
            "like=model, and give label_names when you fit a model on a matrix."
        )
    warn_of_unseen(data.Y, data.label_names, known)
    with located(data.source):
        sets, confidence = model.predict_sets(data.X)
    correct, metrics = exactly_right(data.Y, sets), set_metrics(data.Y, sets, confidence)
    if model.certificate_:
        accepted = model.certificate_.accepts(confidence)
        metrics["accepted_share"] = float(accepted.mean())
        if accepted.any():
            metrics["accepted_accuracy"] = float(correct[accepted].mean())
    return Evaluation(sets, confidence, correct, metrics)
