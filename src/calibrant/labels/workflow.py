"""Train, certify and evaluate on data sets from files."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration import Certificate
from calibrant.errors import DataError, located, note, warn
from calibrant.labels.base import SetClassifier
from calibrant.labels.dataset import Dataset
from calibrant.labels.decisions import known_label
from calibrant.labels.features import Preparer
from calibrant.labels.folds import FOLDS, assign_folds, fold_groups
from calibrant.labels.formats import read_dataset
from calibrant.labels.methods import make_method
from calibrant.labels.metrics import Evaluation
from calibrant.labels.sets import with_unused_labels
from calibrant.labels.training_rows import TrainingRows
from calibrant.progress import Stages, start_stage, watching_batches
from calibrant.promises.certifying import Goals

_MOST_SET_ASIDE = 10_000


def train(
    data: Dataset,
    method: str = "rerank",
    accuracy: float | None = None,
    level: float = 0.9,
    seed: int = 0,
    *,
    precision: float | None = None,
    recall: float | None = None,
    label: str | None = None,
    stages: Stages | None = None,
    **settings: Any,
) -> SetClassifier:
    """Fit a method by name. The model remembers how the file was laid out.

    `data` may also be anything that `read_dataset` reads, such as a DataFrame.

    With `accuracy`, `precision` or `recall`, a fifth of the rows, up to 10,000, is set aside for
    `model.certify`: in whole groups, and the latest if the rows are dated.
    """
    model = make_method(method, seed, **settings)
    promised = Goals(accuracy, precision, recall, label, level).shares
    if not isinstance(data, Dataset):
        data = read_dataset(data, scores="probabilities" if method == "scores" else None)
    with located(data.source):
        data = as_learned_by(model, method, data)
        if label is not None:
            known_label(label, data.label_names or range(data.Y.shape[1]))
        aside = np.zeros(len(data), bool)
        if promised:
            start_stage(stages, "Setting rows aside")
            aside = _for_the_promise(data, seed)
        fitted = data[~aside] if aside.any() else data
        model.fit(fitted.X, fitted.Y, data.label_names, fitted.groups, stages)
    model.layout_ = data.layout
    if promised:
        tags: dict[str, Any] = {"precision": precision, "recall": recall, "label": label}
        with watching_batches(start_stage(stages, "Certifying")):
            model.refuse_unread_tags(data)  # The rows set aside may be too few to show it.
            found = model.certify(data[aside], accuracy, level, just_trained=True, **tags)
        for remark in dict.fromkeys(n for attempt in found.attempts for n in attempt.notes):
            note(f"Set {aside.sum():,} rows aside. {remark}")
    return model


def certify(
    model: SetClassifier,
    data: Dataset,
    accuracy: float | None = None,
    level: float = 0.9,
    **tags: Any,
) -> Certificate:
    """Call `model.certify`, warn of the rows that it did not count, and return what it found.

    `tags` may have `precision`, `recall` and `label`. Of several certificates, the first is
    returned; `model.promises` has all.
    """
    found = model.certify(data, accuracy, level, **tags)
    for attempt in found.attempts:
        for remark in attempt.notes:
            warn(f"{data.source}: {remark}")
        if attempt.earlier and attempt.withdrawn:
            warn(f"{data.source}: The earlier promise is withdrawn. {attempt.earlier.verdict()}")
    return found.certificate


def evaluate(model: SetClassifier, data: Dataset) -> Evaluation:
    """Predict `data`, which was read with `like=model`, and measure the result."""
    return model.evaluate(data)


def set_aside(data: Dataset, seed: int) -> Bools:
    """Return a fifth of the rows to try settings on."""
    groups = fold_groups(_groups(data), data.groups)
    return np.asarray(assign_folds(groups, seed, _parts(data)) == 0)


def as_learned_by(model: SetClassifier, method: str, data: Dataset) -> Dataset:
    """Return the rows with the photos that the model looks at, and all labels that it will have."""
    data = _photos_as_seen_by(model, method, data)
    if extra := model.extra_labels(data.X, data.label_names):
        layout = replace(data.layout, label_names=[*data.label_names, *extra])
        return replace(data, Y=with_unused_labels(data.Y, len(extra)), layout=layout)
    return data


def _photos_as_seen_by(model: SetClassifier, method: str, data: Dataset) -> Dataset:
    """Copies of photos are found by the model's own backbone, and `scores` runs none."""
    if not data.layout.photos:
        return data
    X = replace(data.X, backbone=getattr(model, "backbone", None) or data.X.backbone)
    return replace(data, X=X.without(data.layout.photos) if method == "scores" else X)


def _for_the_promise(data: Dataset, seed: int) -> Bools:
    groups = _groups(data)
    if (draws := len(np.unique(groups))) < min(FOLDS, len(data)):
        raise DataError(
            f"Its {len(data):,} rows are near copies or groups of only {draws}, too few to set "
            "some aside for a promise. Add other rows, or ask for none."
        )
    if data.times is None:
        return np.asarray(assign_folds(groups, seed, _parts(data)) == 0)
    return _latest(groups, data.times, seed, len(data) / _parts(data))


def _latest(groups: Ints, times: Floats, seed: int, rows: float) -> Bools:
    """Return the groups that began last, until they have so many rows."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    began = np.full(len(sizes), np.nan)
    np.fmin.at(began, group, times)
    ties = np.random.default_rng(seed).permutation(len(sizes))
    order = np.lexsort((ties, -began))  # Undated groups come last.
    count = np.searchsorted(sizes[order].cumsum(), rows) + 1
    return np.isin(group, order[: min(count, len(sizes) // 2)])


def _groups(data: Dataset) -> Ints:
    preparer = Preparer.fit(data.X, scale=False, words=False)  # Only the columns' kinds matter.
    return TrainingRows.fit(data.X, data.Y, preparer, data.groups)[1]


def _parts(data: Dataset) -> int:
    return max(FOLDS, math.ceil(len(data) / _MOST_SET_ASIDE))
