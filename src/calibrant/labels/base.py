"""A label model: an estimator that also decides by its promise, and is measured and certified."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from calibrant.arrays import Array, Ints
from calibrant.calibration import Certificate
from calibrant.calibration.certify import WHOLE, Subject
from calibrant.errors import DataError, ModelFileError, located, warn
from calibrant.labels.dataset import Dataset
from calibrant.labels.decisions import Decisions, known_label, tag_certificates
from calibrant.labels.estimator import SetEstimator
from calibrant.labels.metrics import Evaluation, exactly_right, promise_metrics, set_metrics
from calibrant.labels.ranking import ranking_metrics
from calibrant.labels.targets import warn_of_unseen
from calibrant.labels.training_rows import TrainingRows, exact_keys
from calibrant.promises import Coverage, Outcomes, Promise, Promises, TagOutcomes
from calibrant.promises.certifying import (
    Certification,
    Goals,
    certify_rows,
    subjects_to_mark,
    unseen_rows,
)
from calibrant.promises.outcomes import MarkedRows
from calibrant.promises.tag_outcomes import ALL_TAGS, LOGGED_TAGS
from calibrant.promises.tags import split_tags
from calibrant.store import digest, fields
from calibrant.store.building import declaration_of

_DECODING = ("decode", "min_labels", "max_labels")
_NO_BEARING = ("n_jobs", "layout_", "promises_", "training_rows_")


class SetClassifier(SetEstimator):
    """The base of our estimators. A method implements `_fit` and `_predict`.

    Both get X as float32 CSR rows of about unit length, whatever the user passed: a matrix, a list
    of texts, or a DataFrame of text, numbers and categories. Y comes as int8 CSR. While `_fit`
    runs, `groups_` has each row's group, for `assign_folds`.
    """

    stored = fields.declare(promises_=fields.optional(Promises))
    promises_: Promises | None = None

    def decide(self, X: Any, with_chances: bool = False) -> Decisions:
        """Predict, and accept the rows and the tags that the promises cover."""
        promises = self.promises
        if (tags := tag_certificates(promises)) or with_chances:
            sets, confidence, chances = self.predict_with_chances(X)
            found = Decisions(sets, confidence, chances=chances)
        else:
            found = Decisions(*self.predict_sets(X))
        if not promises:
            return found
        found.reasons = self.reasons(X)
        if promise := self.promise:
            found.accepted = promise.accepts(found.confidence, found.held_back)
        if tags:
            found.sure, found.possible = split_tags(tags, found.chances, found.held_back)
        return found

    def evaluate(self, data: Dataset) -> Evaluation:
        """Measure the model, and check its promises, on data that was read with `like=model`."""
        self._check_labels(data)
        with located(data.source):
            found = self.decide(data.X, with_chances=True)
        correct = exactly_right(data.Y, found.sets)
        metrics = set_metrics(data.Y, found.sets, found.confidence)
        metrics |= ranking_metrics(data.Y, found.chances)
        result = Evaluation(found.sets, found.confidence, correct, metrics, found)
        if promises := self.promises:
            marked = self._marked(data, found, [entry.certificate.subject for entry in promises])
            result.checks = [entry.check(marked[entry.certificate.subject]) for entry in promises]
            metrics |= promise_metrics(data.Y, found, result.checks)
        self.warn_if_void()
        return result

    def certify(
        self,
        data: Dataset,
        accuracy: float | None = None,
        level: float = 0.9,
        *,
        precision: float | None = None,
        recall: float | None = None,
        label: str | None = None,
        just_trained: bool = False,
    ) -> Certification:
        """Find thresholds with a promise on new labelled rows, and keep them in the model.

        `accuracy` is of accepted rows, `precision` of sure tags and `recall` of possible ones, of
        one `label` if it is given. All that are asked for hold together with the chance `level`.

        Rows that are near a training row, or in a training row's group, are left out. An earlier
        promise gives way only to a new one, or if these rows disprove it. Labels that seem to
        be the model's own output are refused, which they cannot be if it was `just_trained`.
        """
        label = None if label is None else known_label(label, self.form_.names)
        goals = Goals(accuracy, precision, recall, label, level).required()
        subjects = subjects_to_mark(goals, self.promises, data.outputs)
        self._check_labels(data)
        with located(data.source):
            X, memory = self._checked(data.X, reset=False), self.training_rows_
            overlap = memory.overlap(X, self.preparer_, data.groups) if memory else None
            unseen = unseen_rows(overlap, exact_keys(self.prepare(X), data.Y), self.training_keys_)
            data = data[unseen]
            marked = self._marked(data, self.decide(data.X, set(subjects) != {WHOLE}), subjects)
            # A copy, since models that `with_settings` made share the object.
            promises = copy.copy(self.promises_ or Promises())
            found = certify_rows(
                promises, self._coverage(), marked, goals, data.times, data.outputs, just_trained
            )
        self.promises_ = promises
        return found.noting(left_out=len(unseen) - len(data))

    def refuse_unread_tags(self, data: Dataset) -> None:
        """Refuse a log in which nobody seems to have read the tags that some model had settled.

        Training rows may count too, since on them this model expects fewer mistakes, not more.
        """
        if data.outputs.keys() & LOGGED_TAGS:
            found = self.decide(data.X, with_chances=True)
            rows = found.chances, data.Y, self.groups_in(data), self.reasons(data.X) != ""
            with located(data.source):
                TagOutcomes(ALL_TAGS, *rows).refuse_logged(data.outputs)

    @property
    def promises(self) -> list[Promise]:
        """The promises that cover this model's predictions as it now is, failed attempts too."""
        return self.promises_.covering(self._coverage()) if self.promises_ else []

    @property
    def promise(self) -> Promise | None:
        """The promise about whole sets, if there is one."""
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

    def check_stored(self, sizes: fields.Sizes) -> None:
        super().check_stored(sizes)
        names = dict(enumerate(map(str, self.form_.names)))
        for promised in tag_certificates(self.promises_.entries if self.promises_ else []):
            fits = promised.column is None or names.get(promised.column) == promised.label
            fields.require(fits, "it has a promise about a label that it lacks")

    def warn_if_void(self) -> None:
        """Say why a promise that was made does not cover the model as it now is."""
        if self.promises_ and (why := self.promises_.why_none(self._coverage())):
            warn(why)

    def set_params(self, **params: Any) -> Self:
        """A promise covers the predictions of the settings that it was made with."""
        before = self.get_params()
        changed = [key for key in params if key != "n_jobs" and params[key] is not before.get(key)]
        promised = changed and self.promises
        super().set_params(**params)
        if promised and not self.promises:
            warn(f"Changing {' and '.join(changed)} voids the promise. Certify again.")
        return self

    def with_settings(self, **settings: Any) -> Self:
        """Return a model that shares this one's weights, and leave this one as it is.

        Settings that are None are ignored. So is `n_jobs`, by a method that has no use for it.
        """
        promised, changed = self.promises, copy.copy(self)
        changed.__dict__ |= vars(self)  # With the digest, which a plain copy would leave behind.
        changed.configure(**settings)
        if promised and not changed.promises:
            changed.promises_ = None
        return changed

    def _marked(
        self, data: Dataset, found: Decisions, subjects: Sequence[Subject]
    ) -> dict[Subject, MarkedRows]:
        """Return the evidence about whole sets, and about each of these subjects."""
        held_back = self.reasons(data.X) != "" if found.reasons is None else found.held_back
        groups, correct = self.groups_in(data), exactly_right(data.Y, found.sets)
        marked: dict[Subject, MarkedRows] = {
            WHOLE: Outcomes(found.confidence, correct, groups, held_back)
        }
        if about_tags := [subject for subject in subjects if subject != WHOLE]:
            columns = {str(name): column for column, name in enumerate(self.form_.names)}
            rows = found.chances, data.Y, groups, held_back
            for measure, label in about_tags:
                column = None if label is None else columns[label]
                marked[measure, label] = TagOutcomes(
                    (measure, label), *rows, column, self.largest_set_, found.sure
                )
        return marked

    def _coverage(self) -> Coverage:
        scope = {name: vars(self)[name] for name in _DECODING if name in vars(self)}
        scope = {name: v.item() if isinstance(v, np.generic) else v for name, v in scope.items()}
        return Coverage(scope, self._own_fingerprints() | self._fingerprints())

    def _own_fingerprints(self) -> dict[str, str]:
        """Only declared fields count, and not a user's notes or a cache."""
        state = self.__getstate__()
        names = state.keys() & (declaration_of(type(self)) or state)
        state = {name: state[name] for name in names - {*_NO_BEARING, *_DECODING}}
        fitted = {name: state.pop(name) for name in sorted(state) if name.endswith("_")}
        # Weights take long to digest, so that is done again only once a part has been replaced.
        parts, known = vars(self).get("_digested", ({}, ""))
        if parts.keys() != fitted.keys() or any(parts[name] is not fitted[name] for name in parts):
            self._digested = fitted, (known := _digest_of(fitted))
        return {"the model": known, "its settings": _digest_of(state)}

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

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for promise in self.promises_.entries if self.promises_ else ():
            if not promise.coverage.fingerprints:  # From format 1, and so about this very model.
                promise.coverage.fingerprints.update(self._own_fingerprints())


def _digest_of(parts: dict[str, Any]) -> str:
    """Parts that no model file can hold, such as a user's own classifier, are passed over."""
    digests = []
    for name in sorted(parts):
        with suppress(ModelFileError):
            digests.append(digest(name, parts[name]))
    return digest(digests)
