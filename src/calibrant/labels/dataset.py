"""Rows with their label sets, and what a model remembers of the file that they came from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calibrant.arrays import Array
from calibrant.labels.sets import Sets
from calibrant.store import storable


@storable("layout")
@dataclass
class Layout:
    """How a training file was read, so that later files are read to match it.

    `features` names the columns of X, where the format names them. For a table, `numbers` says
    which of them hold numbers; for a matrix it is None.
    """

    label_names: list[str]
    width: int
    features: list[str] | None = None
    numbers: list[str] | None = None
    label_columns: list[str] = field(default_factory=list)
    separator: str | None = None
    id_column: str | None = None
    first_index: int | None = None


@dataclass
class Dataset:
    """`X` is a matrix, or `Columns` for text and tables. `Y` is a sparse 0/1 matrix.

    `ids` come from the file, or else count its rows from 1.
    """

    X: Any
    Y: Sets
    ids: Array
    layout: Layout
    source: str = "the data"

    @property
    def label_names(self) -> list[str]:
        return self.layout.label_names

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Dataset":
        """Select rows by a slice, a mask or their numbers."""
        rows = np.arange(len(self))[rows]
        return replace(self, X=self.X[rows], Y=self.Y[rows], ids=self.ids[rows])
