"""Check what is passed to an estimator, and bring it into the forms that the methods take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.labels.features import Preparer, as_columns
from calibrant.labels.limits import check_label_counts
from calibrant.labels.scikit import validate_data
from calibrant.labels.sets import Sets
from calibrant.labels.targets import TargetForm
from calibrant.labels.training_rows import group_names
from calibrant.labels.unlabelled import labelled_only


def checked_rows(estimator: Any, X: Any, fitted: Preparer | None) -> Any:
    """Return `Columns` or a matrix. With nothing `fitted` yet, the estimator notes their width."""
    columns = as_columns(X, find_photos=fitted is None)
    if columns is None:
        return _checked_matrix(estimator, X, reset=fitted is None)
    if not len(columns):
        raise DataError("X has no rows. Give at least one.")
    if fitted is None:
        estimator.n_features_in_ = columns.shape[1]
    elif not fitted.columns:
        validate_data(estimator, columns, reset=False, skip_check_array=True)
    elif fitted.photos:
        return fitted.matched(columns)  # So each photo is read once, not at each step.
    return columns


def checked_examples(
    X: Any, y: Any, label_names: Sequence[str] | None, groups: Any, fewest: int
) -> tuple[Any, TargetForm, Sets, Array | None]:
    """Return the rows that have been labelled, the form of their labels, those, and the groups."""
    named = group_names(groups, X.shape[0])
    rows, y = labelled_only(y, X.shape[0])
    if len(rows) < X.shape[0]:
        X, named = X[rows], None if named is None else named[rows]
    form, Y = TargetForm.read(y, label_names)
    if label_names is not None:
        if len(label_names) != Y.shape[1]:
            raise DataError(f"There are {len(label_names)} names for {Y.shape[1]} labels.")
        form.names = list(label_names)
    if X.shape[0] != Y.shape[0]:
        raise DataError(f"X has {X.shape[0]} rows, but Y has {Y.shape[0]}. They must match.")
    if X.shape[0] < fewest:
        raise DataError(f"Training needs at least {fewest} rows; n_samples={Y.shape[0]}.")
    check_label_counts(Y, rows)
    return X, form, Y, named


def _checked_matrix(estimator: Any, X: Any, reset: bool) -> Any:
    X = validate_data(
        estimator,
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
