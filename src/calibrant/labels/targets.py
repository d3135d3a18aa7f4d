"""Take labels in any of the forms that users have, and give predictions back in the same form."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
from scipy import sparse

from calibrant.arrays import Array
from calibrant.errors import DataError, warn
from calibrant.labels.scikit import assert_all_finite, check_classification_targets, column_or_1d
from calibrant.labels.sets import Sets, as_sets, sets_from, sizes
from calibrant.store import fields, storable
from calibrant.tables.cells import clean_name

type Form = Literal["dense", "sparse", "sparse-matrix", "frame", "polars", "names", "classes"]

_FORMS = (
    "Give a 0/1 matrix of shape (rows, labels), dense, sparse or a DataFrame; or a list of names "
    'for each row, as in [["cat"], ["cat", "dog"], []]; or a NumPy array or a Series with one '
    "class a row."
)


def encode_names(
    rows: Iterable[Collection[Any]], known: Sequence[Any] | None = None
) -> tuple[Sets, list[Any]]:
    """Return the sets and their vocabulary: `known`, followed by the other names in order."""
    cleaned = [{clean_name(n) if isinstance(n, str) else n for n in row} for row in rows]
    names = list(known if known is not None else [])
    names += sorted(set().union(*cleaned).difference(names), key=_natural)
    column = {name: position for position, name in enumerate(names)}
    labels = [position for row in cleaned for position in sorted(column[name] for name in row)]
    offsets = np.cumsum([0, *map(len, cleaned)], dtype=np.int32)
    return sets_from(offsets, np.array(labels, np.int32), len(names)), names


def from_series(Y: Any) -> Any:
    """Return a Series of pandas or polars as a list of sets, or as an array of classes."""
    if len(getattr(Y, "columns", ())) == 1 and np.asarray(Y).dtype.kind in "OU":
        (name,) = Y.columns
        Y = Y if _are_flags(Y[name].to_list()) else Y[name]
    if not hasattr(Y, "to_list"):
        return Y
    rows = (Y.astype(object).mask(Y.isna(), None) if hasattr(Y, "isna") else Y).to_list()
    if any(isinstance(row, Collection) and not isinstance(row, str) for row in rows):
        return rows
    for row in set(rows):
        if isinstance(row, str) and ("|" in row or row.startswith("[")):
            raise DataError(
                f"Y has {row[:40]!r}, which looks like several labels in one string. Split them, "
                f"as with Y.str.split('|'), or give `train` the whole table. {_FORMS}"
            )
    return rows if None in rows else np.array(rows)


def _are_flags(cells: list[Any]) -> bool:
    return all(isinstance(cell, bool | int | float) for cell in cells)


def decode_names(sets: Sets, names: Sequence[Any]) -> list[list[Any]]:
    chosen = [names[label] for label in sets.indices.tolist()]
    return [chosen[start:stop] for start, stop in zip(sets.indptr, sets.indptr[1:], strict=False)]


def rename_columns(
    sets: Sets, names: Sequence[Any], known: Sequence[Any]
) -> tuple[Sets, list[Any]]:
    """Return the sets over the vocabulary `known`, followed by their other names as they come."""
    vocabulary = list(dict.fromkeys([*known, *names]))
    column = {name: position for position, name in enumerate(vocabulary)}
    moved = np.array([column[name] for name in names], np.int32)[sets.indices]
    return sets_from(sets.indptr, moved, len(vocabulary)).sorted_indices(), vocabulary


def _natural(name: Any) -> tuple[int, int, Any]:
    """Sort numbers written as text by their value, and before other text."""
    if not isinstance(name, str):
        return 0, 0, name
    return (1, len(name), name) if name.isdecimal() else (2, 0, name)


@storable("target-form")
@dataclass
class TargetForm:
    """The form that Y had, and the name of each label."""

    kind: Form
    names: list[Any]
    dtype: str = "int8"

    stored = fields.declare(
        kind=fields.one_of(*get_args(Form.__value__)),
        names=fields.list_of(object, "labels"),
        dtype=str,
    )

    @classmethod
    def read(cls, Y: Any, known: Sequence[Any] | None = None) -> tuple[Self, Sets]:
        """Return Y's form and its sets. Where Y names its labels, the `known` ones come first."""
        if Y is None:
            raise DataError(f"Fitting requires y to be passed, but the target y is None. {_FORMS}")
        Y = from_series(Y)
        if sparse.issparse(Y):
            _check_indicators(sparse.csr_array(Y).data)
            names = list(range(Y.shape[1]))
            kind: Any = "sparse-matrix" if sparse.isspmatrix(Y) else "sparse"
            return cls(kind, names, Y.dtype.name), as_sets(Y)
        if hasattr(Y, "columns"):
            values = np.asarray(Y)
            _check_indicators(values)
            dtype = values.dtype.name if values.dtype.kind in "biuf" else "int8"
            kind = "polars" if type(Y).__module__.startswith("polars") else "frame"
            return cls(kind, list(Y.columns), dtype), as_sets(values)
        if not isinstance(Y, np.ndarray) and hasattr(Y, "__iter__"):
            Y = list(Y)
            if any(isinstance(row, str | bytes) for row in Y):
                raise DataError(f"Y has a bare string where a row's labels should be. {_FORMS}")
        if _lists_names(Y):
            sets, names = encode_names(Y, known)
            return cls("names", names), sets
        values = np.asarray(Y)
        if values.ndim == 1 or (values.shape[1:] == (1,) and not _are_indicators(values)):
            values = column_or_1d(values, warn=True)
            assert_all_finite(values, input_name="y")
            check_classification_targets(values)
            sets, names = encode_names([[value] for value in values.tolist()], known)
            return cls("classes", names, values.dtype.str), sets
        _check_indicators(values)
        return cls("dense", list(range(values.shape[1])), values.dtype.name), as_sets(values)

    @property
    def named(self) -> bool:
        """Whether the labels have names, and not only their places in a matrix."""
        return self.names != list(range(len(self.names)))

    def with_labels(self, extra: list[str]) -> Self:
        names = [*self.names, *extra]
        too_short = self.kind == "classes" and np.dtype(self.dtype).kind == "U"
        return type(self)(self.kind, names, np.array(names).dtype.str if too_short else self.dtype)

    def write(self, sets: Sets) -> Any:
        """Return `sets` in this form."""
        match self.kind:
            case "sparse":
                return sets.astype(self.dtype, copy=False)
            case "sparse-matrix":
                return sparse.csr_matrix(sets, dtype=self.dtype)
            case "names":
                return decode_names(sets, self.names)
            case "classes":
                return np.array(self.names, self.dtype)[sets.indices]
            case "frame":
                import pandas

                return pandas.DataFrame(sets.toarray().astype(self.dtype), columns=self.names)
            case "polars":
                import polars

                return polars.DataFrame(sets.toarray().astype(self.dtype), self.names, orient="row")
        return sets.toarray().astype(self.dtype)

    def align(self, Y: Any) -> Sets:
        """Return true labels in our columns. Labels that we lack follow, with one warning."""
        form, sets = self.read(Y, self.names)
        if form.kind in ("frame", "polars"):
            sets, form.names = rename_columns(sets, form.names, self.names)
        elif sets.shape[1] < len(self.names):
            raise DataError(f"Y has {sets.shape[1]} labels, but the model has {len(self.names)}.")
        warn_of_unseen(sets, form.names, len(self.names))
        return sets

    def check_stored(self, sizes: fields.Sizes) -> None:
        np.dtype(self.dtype)  # It refuses a name that it does not know.


def warn_of_unseen(sets: Sets, names: Sequence[Any], known: int) -> None:
    unseen = sets[:, known:]
    if unseen.nnz:
        used = [str(names[known + label]) for label in np.unique(unseen.indices)]
        warn(
            f"The model never saw {', '.join(used[:5])}{' and more' * (len(used) > 5)}. "
            f"Such rows count as wrong: {np.count_nonzero(sizes(unseen)):,} of {sets.shape[0]:,}."
        )


def _lists_names(Y: Any) -> bool:
    """Whether each row lists its labels. Equally long rows of 0 and 1 are a matrix instead."""
    if not (isinstance(Y, list) or (isinstance(Y, np.ndarray) and Y.dtype.kind in "OU")):
        return False
    if not len(Y) or not all(isinstance(row, Collection) and not isinstance(row, str) for row in Y):
        return False
    if len({len(row) for row in Y}) > 1 or any(isinstance(row, set | frozenset) for row in Y):
        return True
    return not _are_indicators(np.array(list(Y), object))


def _are_indicators(values: Array) -> bool:
    return bool(np.all((values == 0) | (values == 1)))


def _check_indicators(values: Array) -> None:
    if values.ndim > 2 or not _are_indicators(values):
        raise DataError(f"Y holds values other than 0 and 1. {_FORMS}")
