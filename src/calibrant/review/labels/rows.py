"""A label model's rows as plain records that the store can keep, and back again."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Array
from calibrant.labels.base import SetClassifier
from calibrant.labels.dataset import Dataset
from calibrant.labels.features import Columns, photo_column
from calibrant.review.records import Photos, Record


@dataclass(frozen=True)
class RowForm:
    """A model's columns. A `matrix` leaves out its zeros, and a photo's cell is a digest."""

    columns: list[str]
    matrix: bool
    numbers: list[str]
    texts: list[str]
    photos: list[str]
    group: str | None

    @classmethod
    def of(cls, model: SetClassifier) -> Self:
        layout = model.layout
        columns = layout.features or list(map(str, range(1, layout.width + 1)))
        matrix, texts = layout.numbers is None, list(model.preparer_.texts)
        return cls(columns, matrix, layout.numbers or [], texts, layout.photos, layout.group_column)

    def records(self, data: Dataset, photos: Sequence[Photos]) -> list[Record]:
        records = self._of_matrix(data.X) if self.matrix else self._of_columns(data.X)
        for record, files in zip(records, photos, strict=True):
            record |= {name: sha256(file).hexdigest()[:16] for name, file in files.items()}
        if self.group and data.groups is not None:
            for record, group in zip(records, data.groups, strict=True):
                record[self.group] = group
        return records

    def features(self, records: Sequence[Record], photos: Sequence[Photos] = ()) -> Any:
        """Return X. What a record lacks, because another model queued it, is missing or zero."""
        if self.matrix:
            place = {name: at for at, name in enumerate(self.columns)}
            cells = [[(place[n], v) for n, v in row.items() if n in place] for row in records]
            columns, values = np.array([c for row in cells for c in row], float).reshape(-1, 2).T
            offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32)
            shape = len(records), len(place)
            return sparse.csr_array((values.copy(), columns.astype(np.int32), offsets), shape)
        numbers = set(self.numbers)
        found = {
            name: np.array([row.get(name) for row in records], float)
            if name in numbers
            else np.array([row.get(name) or "" for row in records], object)
            for name in self.columns
        }
        for name in self.photos:
            found[name] = photo_column(files.get(name) for files in photos)
        return Columns(found, frozenset(self.texts), frozenset(self.columns))

    def groups(self, records: Sequence[Record]) -> Array | None:
        return np.array([r.get(self.group, "") for r in records], object) if self.group else None

    def _of_matrix(self, X: Any) -> list[Record]:
        X = np.column_stack(list(X.values.values())) if isinstance(X, Columns) else X
        X = sparse.csr_array(X, dtype=float)
        cells = list(zip([self.columns[at] for at in X.indices], _plain(X.data), strict=True))
        return [dict(cells[start:stop]) for start, stop in pairwise(X.indptr)]

    def _of_columns(self, X: Columns) -> list[Record]:
        names = [name for name in X.values if name not in self.photos]
        columns = [_plain(X.values[name]) for name in names]
        return [{n: c[row] for n, c in zip(names, columns, strict=True)} for row in range(len(X))]


def _plain(column: Array) -> list[Any]:
    return [value if value == value else None for value in column.tolist()]
