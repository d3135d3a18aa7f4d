"""A label model: an estimator that also decides by its promise, and is measured and certified."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.calibration import Certificate
from calibrant.errors import DataError, ModelFileError, located, warn
from calibrant.labels.dataset import Dataset
from calibrant.labels.estimator import SetEstimator
from calibrant.labels.metrics import Evaluation, exactly_right, set_metrics
from calibrant.labels.sets import Sets
from calibrant.labels.targets import warn_of_unseen
from calibrant.labels.training_rows import TrainingRows, exact_keys
from calibrant.promises import Coverage, Outcomes, Promise, Promises
from calibrant.promises.certifying import Certification, certify_rows, unseen_rows
from calibrant.store import digest, fields

_DECODING = ("decode", "min_labels", "max_labels")
_NO_BEARING = ("n_jobs", "layout_", "promises_", "training_rows_")


@dataclass
class Decisions:
    """Predictions with what to do about them. The last two are None if there is no promise.

    `reasons` says why a row goes to review whatever its confidence, and is "" for the others.
    """

    sets: Sets
    confidence: Floats
    accepted: Bools | None
    reasons: Array | None


class SetClassifier(SetEstimator):
    """The base of our estimators. A method implements `_fit` and `_predict`.

    Both get X as float32 CSR rows of about unit length, whatever the user passed: a matrix, a list
    of texts, or a DataFrame of text, numbers and categories. Y comes as int8 CSR. While `_fit`
    runs, `groups_` has each row's group, for `assign_folds`.
    """

    stored = fields.declare(promises_=fields.optional(Promises))
    promises_: Promises | None = None

    def decide(self, X: Any) -> Decisions:
        """Predict, and accept the rows that the promise covers."""
        sets, confidence = self.predict_sets(X)
        if not (promise := self.promise):
            return Decisions(sets, confidence, None, None)
        reasons = self.reasons(X)
        return Decisions(sets, confidence, promise.accepts(confidence, reasons != ""), reasons)

    def evaluate(self, data: Dataset) -> Evaluation:
        """Measure the model, and check its promise, on data that was read with `like=model`."""
        self._check_labels(data)
        with located(data.source):
            found = self.decide(data.X)
        correct = exactly_right(data.Y, found.sets)
        metrics = set_metrics(data.Y, found.sets, found.confidence)
        result = Evaluation(found.sets, found.confidence, correct, metrics)
        if promise := self.promise:
            held_back = np.asarray(found.reasons != "")
            outcomes = Outcomes(found.confidence, correct, self.groups_in(data), held_back)
            result.check = promise.check(outcomes)
            metrics |= result.check.metrics
        self.warn_if_void()
        return result

    def certify(
        self, data: Dataset, accuracy: float, level: float = 0.9, *, just_trained: bool = False
    ) -> Certification:
        """Find a threshold with a promise on new labelled rows, and keep it in the model.

        Rows that are near a training row, or in a training row's group, are left out. An earlier
        promise gives way only to a new one, or if these rows disprove it. Labels that seem to
        be the model's own output are refused, which they cannot be if it was `just_trained`.
        """
        self._check_labels(data)
        with located(data.source):
            X, memory = self._checked(data.X, reset=False), self.training_rows_
            overlap = memory.overlap(X, self.preparer_, data.groups) if memory else None
            unseen = unseen_rows(overlap, exact_keys(self.prepare(X), data.Y), self.training_keys_)
            data = data[unseen]
            sets, confidence = self.predict_sets(data.X)
            held_back = self.reasons(data.X) != ""
            outcomes = Outcomes(
                confidence, exactly_right(data.Y, sets), self.groups_in(data), held_back
            )
            # A copy, since models that `with_settings` made share the object.
            promises = copy.copy(self.promises_ or Promises())
            found = certify_rows(
                promises,
                self._coverage(),
                outcomes,
                accuracy,
                level,
                data.times,
                data.outputs,
                just_trained,
            )
        self.promises_ = promises
        return found.noting(left_out=len(unseen) - len(data))

    @property
    def promise(self) -> Promise | None:
        """The promise that covers this model's predictions as it now is, if there is one."""
        return self.promises_.find(self._coverage()) if self.promises_ else None

    @property
    def certificate_(self) -> Certificate | None:
        return promise.certificate if (promise := self.promise) else None

    def groups_in(self, data: Dataset) -> Ints:
        """Return each row's group: its near copies, and the rows that the user put with it."""
        X = self._checked(data.X, reset=False)
        if self.training_rows_:
            return self.training_rows_.groups(X, data.Y, self.preparer_, data.groups)
        return TrainingRows.fit(X, data.Y, self.preparer_, data.groups)[1]

    def reasons(self, X: Any) -> Array:
        """Return why each row is unlike the training rows, or "" if it is not."""
        X = self._checked(X, reset=False)
        if self.familiarity_ is None:
            return np.full(X.shape[0], "", object)
        return self.familiarity_.reasons(X, self.preparer_)

    def warn_if_void(self) -> None:
        """Say why a promise that was made does not cover the model as it now is."""
        if self.promises_ and (why := self.promises_.why_none(self._coverage())):
            warn(why)

    def set_params(self, **params: Any) -> Self:
        """A promise covers the predictions of the settings that it was made with."""
        before = self.get_params()
        changed = [key for key in params if key != "n_jobs" and params[key] is not before.get(key)]
        promised = changed and self.promise
        super().set_params(**params)
        if promised and not self.promise:
            warn(f"Changing {' and '.join(changed)} voids the promise. Certify again.")
        return self

    def with_settings(self, **settings: Any) -> Self:
        """Return a model that shares this one's weights, and leave this one as it is.

        Settings that are None are ignored. So is `n_jobs`, by a method that has no use for it.
        """
        promised, changed = self.promise, copy.copy(self)
        changed.__dict__ |= vars(self)  # With the digest, which a plain copy would leave behind.
        changed.configure(**settings)
        if promised and not changed.promise:
            changed.promises_ = None
        return changed

    def _coverage(self) -> Coverage:
        state = {name: v for name, v in self.__getstate__().items() if name not in _NO_BEARING}
        scope = {name: state.pop(name) for name in _DECODING if name in state}
        scope = {name: v.item() if isinstance(v, np.generic) else v for name, v in scope.items()}
        fitted = {name: state.pop(name) for name in sorted(state) if name.endswith("_")}
        # Weights take long to digest, so that is done again only once a part has been replaced.
        parts, known = vars(self).get("_digested", ({}, ""))
        if parts.keys() != fitted.keys() or any(parts[name] is not fitted[name] for name in parts):
            self._digested = fitted, (known := _digest_of(fitted))
        own = {"the model": known, "its settings": _digest_of(state)}
        return Coverage(scope, own | self._fingerprints())

    def _check_labels(self, data: Dataset) -> None:
        names, known = self.layout.label_names, len(self.classes_)
        if data.label_names[: len(names)] != names or (not names and data.Y.shape[1] != known):
            raise DataError(
                f"{data.source}: its labels cannot be matched with the model's. Read it with "
                "like=model, and give label_names when you fit a model on a matrix."
            )
        warn_of_unseen(data.Y, data.label_names, known)

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in super().__getstate__().items() if name != "_digested"}


def _digest_of(parts: dict[str, Any]) -> str:
    """Parts that no model file can hold, such as a user's own classifier, are passed over."""
    digests = []
    for name in sorted(parts):
        with suppress(ModelFileError):
            digests.append(digest(name, parts[name]))
    return digest(digests)
