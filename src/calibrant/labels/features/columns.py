"""A table of features, without pandas."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError


@dataclass
class Columns:
    """Named columns: floats with NaN for what is missing, or strings with "" for it.

    `texts` names columns that are free text, whatever their values look like. `trusted` names
    columns to learn from, even if they look like row numbers or give the labels away.
    """

    values: dict[str, Array]
    texts: frozenset[str] = frozenset({"text"})
    trusted: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(next(iter(self.values.values()), ()))

    def __getitem__(self, rows: Any) -> "Columns":
        """Select rows, as from a matrix."""
        rows = rows[0] if isinstance(rows, tuple) else rows
        return replace(self, values={name: column[rows] for name, column in self.values.items()})

    def without(self, names: Collection[str]) -> "Columns":
        return replace(self, values={n: c for n, c in self.values.items() if n not in names})

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.values)


def holds_strings(column: Array) -> bool:
    return bool(column.dtype == object)


def as_columns(X: Any) -> Columns | None:
    """Return a DataFrame, a dict of columns or a list of texts as `Columns`; a matrix as None."""
    if isinstance(X, Columns):
        return X
    if isinstance(X, str):
        raise DataError('X is one string. Give a list of texts, as in ["first", "second"].')
    if isinstance(X, Mapping) and not hasattr(X, "tocsr"):
        columns = {str(name): _column(values) for name, values in X.items()}
        if len({len(column) for column in columns.values()}) > 1:
            raise DataError("The columns of X differ in length. Give one value a row in each.")
        return Columns(columns)
    if hasattr(X, "columns"):
        return as_columns({name: X[name] for name in X.columns})
    if isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1:
        return Columns({"text": _column(X)}) if any(isinstance(v, str) for v in X) else None
    return None


def _column(values: Any) -> Array:
    if hasattr(values, "isna"):
        numeric = values.dtype.kind in "biuf"
        if not numeric:
            values = values.astype(object).mask(values.isna(), None)
            return _strings(values)
        return np.asarray(values.to_numpy(float, na_value=np.nan))
    if any(isinstance(value, str | date | np.datetime64) for value in values):
        return _strings(values)
    return np.array(values, float)


def _strings(values: Any) -> Array:
    return np.array(["" if v is None or v != v else str(v) for v in values], object)
