"""Train a label model again with the verdicts, and set it beside the old one."""

import copy
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from calibrant.errors import DataError, located
from calibrant.files import StrPath
from calibrant.labels.base import SetClassifier
from calibrant.labels.dataset import Dataset
from calibrant.labels.features import Columns
from calibrant.labels.formats import read_dataset
from calibrant.labels.metrics import Evaluation
from calibrant.labels.targets import decode_names, encode_names
from calibrant.progress import side_job
from calibrant.review.labels.items import names_of
from calibrant.review.labels.predictor import ServedLabelModel
from calibrant.review.labels.rows import RowForm
from calibrant.review.old_and_new import UpdatedModel, is_broken, split_verdicts, why_old_is_better
from calibrant.review.records import Item
from calibrant.review.store import Store

_UNKNOWN = ["(no verdict)"]  # No model predicts this set, so its row is wrong.
_SHOWN = ("set_accuracy", "instance_f1", "ece", "accepted_share", "accepted_accuracy")
_SHOWN_OF_TAGS = ("sure_precision", "sure_recall", "possible_recall", "possible_per_row")


def update_labels(
    store: Store,
    old: SetClassifier,
    train: StrPath | None = None,
    accuracy: float | None = None,
    **reading: Any,
) -> UpdatedModel:
    """If the new one is no better and the old one's promise is gone, that is certified anew."""
    given = read_dataset(train, like=old, **reading) if train else None
    verdicts = split_verdicts(store, len(given) if given else 0)
    with located(store.name):
        new = _trained(old, _dataset(store, old, verdicts.to_learn), given)
    held_out, notes = verdicts.held_out, verdicts.notes
    broken = is_broken(store, ServedLabelModel(old, "").card.key)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model never saw")
        described = _certify(new, _dataset(store, new, held_out, broken), old, accuracy)
        fair = _new_to_both(
            store, [item for item in held_out if item.verdict is not None], old, new
        )
        before, after = (model.evaluate(_dataset(store, model, fair)) for model in (old, new))
        stands = not (
            broken or before.metrics.get("promise_broken") or _promises_other(old, accuracy)
        )
        old_work = _work(before) if stands else 0
        why_not = why_old_is_better(old_work, _work(after), after.correct * 1.0 - before.correct)
        if why_not and not old_work:
            renewed = copy.copy(old)
            renewed.promises_ = None
            anew = _certify(renewed, _dataset(store, old, held_out, broken), old, accuracy)
            if _work(again := renewed.evaluate(_dataset(store, old, fair))):
                notes.append("Training again did not help, so the old model is certified anew.")
                new, after, described, why_not = renewed, again, anew, None
    if why_not and not train:
        why_not += " Give the rows that it learned from as --train."
    notes += ["The old model's promise is broken."] * broken + described
    return UpdatedModel(new, _figures(before), _figures(after), len(fair), why_not, notes)


def _dataset(
    store: Store, model: SetClassifier, items: Sequence[Item], dated: bool = False
) -> Dataset:
    """A promise rests on the latest `dated` rows. That is costly, so it waits for a change."""
    form, rows = RowForm.of(model), [item.row for item in items]
    verdicts = [_UNKNOWN if item.verdict is None else item.verdict for item in items]
    Y, names = encode_names(verdicts, names_of(model.classes_.tolist()))
    return Dataset(
        form.features(rows, list(map(store.photos, items))),
        Y,
        np.array([item.id for item in items], object),
        replace(model.layout, label_names=names),
        "the spot checks",
        form.groups(rows),
        np.array([item.number for item in items], float) if dated else None,
    )


def _trained(old: SetClassifier, answered: Dataset, given: Dataset | None) -> SetClassifier:
    parts = [given, answered] if given else [answered]
    labels = [names_of(row) for part in parts for row in decode_names(part.Y, part.label_names)]
    Y, names = encode_names(labels, names_of(old.classes_.tolist()))
    groups = [np.full(len(p), "", object) if p.groups is None else p.groups for p in parts]
    new: SetClassifier = clone(old)
    X = _joined([part.X for part in parts], answered.X)
    X = replace(X, backbone=old.layout.backbone) if isinstance(X, Columns) else X
    with side_job("Training") as progress:
        new.fit(X, Y, names, np.concatenate(groups), lambda _: progress)
    new.layout_ = replace(old.layout, label_names=names_of(new.classes_.tolist()))
    return new


def _joined(parts: Sequence[Any], like: Any) -> Any:
    if isinstance(like, Columns):
        values = {name: np.concatenate([X.values[name] for X in parts]) for name in like.values}
        return replace(like, values=values)
    return sparse.vstack([sparse.csr_array(X) for X in parts], format="csr")


def _certify(
    model: SetClassifier, data: Dataset, old: SetClassifier, accuracy: float | None
) -> list[str]:
    """Try for what the old model was asked to promise. People gave these labels, not a model."""
    goals: defaultdict[str | None, dict[str, Any]] = defaultdict(dict)
    for certificate in (promise.certificate for promise in old.promises):
        measure, label = certificate.subject
        level = max(certificate.level, goals[label].get("level", 0))
        goals[label] |= {measure: certificate.accuracy, "level": level}
    if accuracy:
        goals[None]["accuracy"] = accuracy
    return [
        model.certify(data, label=label, just_trained=True, **asked).describe()
        for label, asked in goals.items()
    ]


def _promises_other(old: SetClassifier, accuracy: float | None) -> bool:
    return bool(accuracy and old.certificate_ and old.certificate_.accuracy != accuracy)


def _new_to_both(store: Store, items: list[Item], *models: SetClassifier) -> list[Item]:
    seen = np.zeros(len(items), bool)
    for model in models:
        data = _dataset(store, model, items)
        if model.training_rows_:
            seen |= model.training_rows_.overlap(data.X, model.preparer_, data.groups).seen
    if seen.all():
        raise DataError(
            f"{store.name}: every spot check is a training row or a near copy of one, so the "
            "models cannot be compared. Wait for spot checks of new rows."
        )
    return [item for item, known in zip(items, seen, strict=True) if not known]


def _work(result: Evaluation) -> float:
    """How much its promises settle: rows, or else sure tags, or else labels that are ruled out."""
    found = result.metrics
    ruled_out = 1 / (1 + found["possible_per_row"]) if "possible_per_row" in found else 0
    return found.get("accepted_share", found.get("sure_recall", ruled_out))


def _figures(result: Evaluation) -> dict[str, float]:
    return {
        name: result.metrics[name] for name in _SHOWN + _SHOWN_OF_TAGS if name in result.metrics
    }
