"""Rows that nobody has labelled yet. They are not empty sets, and nothing is learned from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools
from calibrant.errors import DataError, warn
from calibrant.labels.features import as_columns


def announce(unlabelled: Bools, place: str) -> None:
    """Count the rows that are left out, and refuse to leave out all."""
    if unlabelled.all():
        raise DataError(f"{place}: no row is labelled. Label some; only `predict` needs none.")
    count = int(unlabelled.sum())
    verb = "is" if count == 1 else "are"
    warn(
        f"{place}: {count:,} of {len(unlabelled):,} rows {verb} not labelled, and {verb} left out."
    )


def labelled_only(X: Any, Y: Any) -> tuple[Any, Any]:
    """Drop the rows whose labels are None, or missing in a list or in a row of a DataFrame."""
    unlabelled = _unlabelled(Y)
    if unlabelled is None or not unlabelled.any():
        return X, Y
    if (columns := as_columns(X)) is not None:
        X = columns
    elif sparse.issparse(X):
        X = X.tocsr()
    else:
        X = np.asarray(X)
    if X.shape[0] != len(unlabelled):
        raise DataError(f"X has {X.shape[0]} rows, but Y has {len(unlabelled)}. They must match.")
    announce(unlabelled, "Y")
    rows = np.flatnonzero(~unlabelled)
    if hasattr(Y, "iloc"):
        return X[rows], Y.iloc[rows]
    return X[rows], Y[rows] if isinstance(Y, np.ndarray) else [Y[row] for row in rows.tolist()]


def _unlabelled(Y: Any) -> Any:
    """Return a mask of rows, or None for a form of Y that cannot leave a row unlabelled."""
    if hasattr(Y, "isna"):
        return np.asarray(Y.isna()).reshape(len(Y), -1).any(axis=1) if len(Y) else None
    if isinstance(Y, np.ndarray) and Y.dtype != object:
        return np.isnan(Y).any(axis=1) if Y.dtype.kind == "f" and Y.ndim == 2 else None
    if isinstance(Y, Mapping) or not (isinstance(Y, list | tuple) or getattr(Y, "ndim", 0) == 1):
        return None
    return np.array([row is None or (isinstance(row, float) and row != row) for row in Y], bool)
