"""What every label-set method shares: checking input, preparing it, batching and saving."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from calibrant.archive import write_model
from calibrant.arrays import Array, Floats
from calibrant.errors import DataError
from calibrant.files import StrPath
from calibrant.labels.preparation import Preparer, as_columns
from calibrant.labels.sets import Sets, as_sets, keys, row_keys, sets_from
from calibrant.labels.solver import as_rows
from calibrant.labels.targets import TargetForm

if TYPE_CHECKING:
    from calibrant.calibration import Certificate
    from calibrant.labels.dataset import Layout

T = TypeVar("T")

_BATCH_ROWS = 1024
_TINY = 1e-7


class SetClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of our estimators. A method implements `_fit` and `_predict`.

    Both get X as float32 CSR rows of about unit length, whatever the user passed: a matrix, a list
    of texts, or a DataFrame of text, numbers and categories. Y comes as int8 CSR.
    """

    min_rows: ClassVar[int] = 2
    # Set by `calibrant.labels.train` and `certify`, for the models that they touch.
    layout_: "Layout | None" = None
    certificate_: "Certificate | None" = None

    def fit(self, X: Any, y: Any, label_names: Sequence[str] | None = None) -> Self:
        """Learn from rows and their label sets. `label_names` names the columns of a matrix."""
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        X = self._checked(X, reset=True)
        form, Y = TargetForm.read(y)
        if label_names is not None:
            if len(label_names) != Y.shape[1]:
                raise DataError(f"There are {len(label_names)} names for {Y.shape[1]} labels.")
            form.names = list(label_names)
        if X.shape[0] != Y.shape[0]:
            raise DataError(f"X has {X.shape[0]} rows, but Y has {Y.shape[0]}. They must match.")
        if X.shape[0] < self.min_rows:
            raise DataError(
                f"Training needs at least {self.min_rows} rows; n_samples={Y.shape[0]}."
            )
        if not Y.shape[1]:
            raise DataError("No row has a label, so there is nothing to learn.")
        self.form_, self.preparer_ = form, self._fit_preparer(X)
        features = self.preparer_(X)
        self.training_keys_ = np.sort(fingerprints(features) + keys(Y))
        self._fit(features, Y)
        return self

    def predict(self, X: Any) -> Any:
        """Return one label set for each row, in the form that Y had."""
        return self.predict_with_confidence(X)[0]

    def predict_with_confidence(self, X: Any) -> tuple[Any, Floats]:
        """Return the sets, and for each the chance that it is exactly right."""
        sets, confidence = self.predict_sets(X)
        return self.form_.write(sets), confidence

    def predict_sets(self, X: Any) -> tuple[Sets, Floats]:
        """Like `predict_with_confidence`, but the sets are always a sparse 0/1 matrix."""
        if self._fitted_form().kind == "classes":
            chances = self.predict_proba(X)
            offsets = np.arange(len(chances) + 1)
            return sets_from(offsets, chances.argmax(axis=1), chances.shape[1]), chances.max(axis=1)
        batches = self._in_batches(self._predict, X)
        if len(batches) == 1:
            return batches[0]
        sets, confidence = zip(*batches, strict=True)
        return sparse.vstack(sets, format="csr"), np.concatenate(confidence)

    def predict_proba(self, X: Any) -> Floats:
        """Return the chance of each label, as (rows, labels)."""
        chances = np.vstack(self._in_batches(self._label_probabilities, X), dtype=np.float64)
        chances = chances.clip(_TINY, 1 - _TINY)
        if self.form_.kind == "classes":
            chances /= chances.sum(axis=1, keepdims=True)
        return chances

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose set is exactly right."""
        correct = keys(self.predict_sets(X)[0]) == keys(self.form_.align(y))
        return float(np.average(correct, weights=sample_weight))

    def prepare(self, X: Any) -> Any:
        """Return the features that the method sees."""
        self._fitted_form()
        return self.preparer_(self._checked(X, reset=False))

    def save(self, path: StrPath) -> None:
        """Write a model file, which `calibrant.load` opens."""
        self._fitted_form()
        write_model(path, "labels", self)

    @property
    def classes_(self) -> Array:
        """The name of each label, or its number if it has none."""
        return np.array(self._fitted_form().names)

    def _fit(self, X: Any, Y: Sets) -> None:
        raise NotImplementedError

    def _predict(self, X: Any) -> tuple[Sets, Floats]:
        raise NotImplementedError

    def _label_probabilities(self, X: Any) -> Floats:
        """A method that has no probabilities for labels is sure of those that it chose."""
        return np.asarray(as_sets(self._predict(X)[0]).toarray(), np.float64)

    def _fit_preparer(self, X: Any) -> Preparer:
        return Preparer.fit(X, getattr(self, "scale", True), getattr(self, "encoder", None))

    def _in_batches(self, work: Callable[[Any], T], X: Any) -> list[T]:
        features = self.prepare(X)
        if features.shape[0] <= _BATCH_ROWS:
            return [work(features)]
        done: list[T] = Parallel(getattr(self, "n_jobs", None), require="sharedmem")(
            delayed(work)(features[start : start + _BATCH_ROWS])
            for start in range(0, features.shape[0], _BATCH_ROWS)
        )
        return done

    def _checked(self, X: Any, reset: bool) -> Any:
        columns = as_columns(X)
        if columns is None:
            X = validate_data(
                self,
                X,
                reset=reset,
                accept_sparse="csr",
                dtype=(np.float64, np.float32),
                ensure_all_finite="allow-nan",
            )
            if sparse.issparse(X) and not X.has_canonical_format:
                X = X.copy()
                X.sum_duplicates()
            return X
        if reset:
            self.n_features_in_ = columns.shape[1]
        elif not self.preparer_.columns:
            validate_data(self, columns, reset=False, skip_check_array=True)
        return columns

    def _fitted_form(self) -> TargetForm:
        if not hasattr(self, "form_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.form_

    def __getstate__(self) -> dict[str, Any]:
        # scikit-learn would add its own version, and warn when that changes. Our state is plain.
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "scale", True)
        tags.classifier_tags.multi_label = True
        return tags


def fingerprints(features: Any) -> Array:
    """Return one number per row, equal for rows that are equal to about three digits."""
    rows = as_rows(features)
    entries = rows.indices.astype(np.uint64) << np.uint64(32) | rows.data.view(np.uint32) >> 12
    return row_keys(rows.indptr, entries)
