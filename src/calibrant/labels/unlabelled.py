"""Rows that nobody has labelled yet. They are not empty sets, and nothing is learned from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calibrant.arrays import Bools, Ints
from calibrant.errors import DataError, warn
from calibrant.labels.targets import from_series


def announce(unlabelled: Bools, place: str) -> None:
    """Count the rows that are left out, and refuse to leave out all."""
    if unlabelled.all():
        raise DataError(f"{place}: no row is labelled. Label some; only `predict` needs none.")
    count = int(unlabelled.sum())
    verb = "is" if count == 1 else "are"
    warn(
        f"{place}: {count:,} of {len(unlabelled):,} rows {verb} not labelled, and {verb} left out."
    )


def labelled_only(Y: Any, count: int) -> tuple[Ints, Any]:
    """Return which of `count` rows have labels, and not None or NaN; and Y for those rows."""
    is_series = hasattr(Y, "to_list")
    unlabelled = _unlabelled(Y := from_series(Y))
    if unlabelled is None or not unlabelled.any():
        return np.arange(count), Y
    if count != len(unlabelled):
        raise DataError(f"X has {count} rows, but Y has {len(unlabelled)}. They must match.")
    announce(unlabelled, "Y")
    rows = np.flatnonzero(~unlabelled)
    if hasattr(Y, "iloc"):
        return rows, Y.iloc[rows]
    if hasattr(Y, "shape"):
        return rows, Y[rows]
    kept = [Y[row] for row in rows.tolist()]
    return rows, np.array(kept) if is_series and np.isscalar(kept[0]) else kept


def _unlabelled(Y: Any) -> Any:
    """Return a mask of rows, or None for a form of Y that cannot leave a row unlabelled."""
    if hasattr(Y, "isna"):
        return np.asarray(Y.isna()).reshape(len(Y), -1).any(axis=1) if len(Y) else None
    if hasattr(Y, "null_count"):  # polars
        return np.any([Y[name].is_null().to_numpy() for name in Y.columns], axis=0)
    if isinstance(Y, np.ndarray) and Y.dtype != object:
        return np.isnan(Y).any(axis=1) if Y.dtype.kind == "f" and Y.ndim == 2 else None
    if isinstance(Y, Mapping) or not (isinstance(Y, list | tuple) or getattr(Y, "ndim", 0) == 1):
        return None
    return np.array([row is None or (isinstance(row, float) and row != row) for row in Y], bool)
