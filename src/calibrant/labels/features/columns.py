"""A table of features, without pandas."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePath
from typing import Any

import numpy as np
from PIL import Image

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.labels.features.photo_cells import Photo, names_photos, photo_column


@dataclass
class Columns:
    """Named columns: floats with NaN for what is missing, or strings with "" for it.

    The strings of a column of photos are of the class `Photo`, and `backbone` may name the network
    that is to look at them.

    `texts` names columns that are free text, whatever their values look like. `trusted` names
    columns to learn from, even if they look like row numbers or give the labels away.
    """

    values: dict[str, Array]
    texts: frozenset[str] = frozenset({"text"})
    trusted: frozenset[str] = frozenset()
    backbone: str | None = None

    def __len__(self) -> int:
        return len(next(iter(self.values.values()), ()))

    def __getitem__(self, rows: Any) -> Columns:
        """Select rows, as from a matrix."""
        rows = rows[0] if isinstance(rows, tuple) else rows
        return replace(self, values={name: column[rows] for name, column in self.values.items()})

    def without(self, names: Collection[str]) -> Columns:
        return replace(self, values={n: c for n, c in self.values.items() if n not in names})

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.values)


def holds_strings(column: Array) -> bool:
    return bool(column.dtype == object)


def as_columns(X: Any, find_photos: bool = False) -> Columns | None:
    """Return a DataFrame, a dict of columns or a list as `Columns`, and a matrix as None.

    Only with `find_photos` are strings ever taken for the paths of photos.
    """
    if isinstance(X, Columns):
        return X
    if isinstance(X, str):
        raise DataError('X is one string. Give a list of texts, as in ["first", "second"].')
    if isinstance(X, Mapping) and not hasattr(X, "tocsr"):
        columns = {str(name): _column(values) for name, values in X.items()}
        for name, column in columns.items() if find_photos else ():
            if holds_strings(column) and names_photos(name, column.tolist()):
                columns[name] = photo_column(column)
        if len({len(column) for column in columns.values()}) > 1:
            raise DataError("The columns of X differ in length. Give one value a row in each.")
        return Columns(columns)
    if hasattr(X, "columns"):
        return as_columns({name: X[name] for name in X.columns}, find_photos)
    if isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1:
        return _one_column(X, find_photos)
    return None


def _one_column(values: Any, find_photos: bool) -> Columns | None:
    if _holds(values, Photo, Image.Image, PurePath):
        return Columns({"image": photo_column(values)})
    if not _holds(values, str):
        return None
    texts = _column(values)
    if find_photos and names_photos("X", texts.tolist()):
        return Columns({"image": photo_column(texts)})
    return Columns({"text": texts})


def _holds(values: Any, *kinds: type) -> bool:
    if getattr(getattr(values, "dtype", None), "kind", "O") in "biuf":
        return False
    return any(issubclass(kind, kinds) for kind in set(map(type, values)))


def _column(values: Any) -> Array:
    if _holds(values, Photo, Image.Image):
        return photo_column(values)
    if hasattr(values, "isna"):
        numeric = values.dtype.kind in "biuf"
        if not numeric:
            values = values.astype(object).mask(values.isna(), None)
            return _strings(values)
        return np.asarray(values.to_numpy(float, na_value=np.nan))
    if _holds(values, str, PurePath, date, np.datetime64):
        return _strings(values)
    return np.array(values, float)


def _strings(values: Any) -> Array:
    return np.array(["" if v is None or v != v else str(v) for v in values], object)
