"""Rows with their label sets, and what a model remembers of the file that they came from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calibrant.arrays import Array, Floats
from calibrant.labels.sets import Sets
from calibrant.store import fields, storable


@storable("layout")
@dataclass
class Layout:
    """How a training file was read, so that later files are read to match it.

    `features` names the columns of X, where the format names them. For a table, `numbers` says
    which of them hold numbers; for a matrix it is None. `blank` is the user's answer to what a
    blank cell of labels means. `left_out` says what each column is that was not learned from.
    `photos` are the columns that hold the paths of photos, for the network `backbone` to look at.
    `scores` is the scale of another model's scores, if those are the features.
    """

    stored = fields.declare(
        label_names=fields.list_of(str),
        width=fields.integer(),
        features=fields.list_of(str) | None,
        numbers=fields.list_of(str) | None,
        label_columns=fields.list_of(str),
        separator=str | None,
        id_column=str | None,
        first_index=fields.one_of(None, 0, 1),
        group_column=str | None,
        time_column=str | None,
        day_first=bool | None,
        blank=fields.one_of(None, "none", "skip"),
        left_out=fields.dict_of(str),
        photos=fields.list_of(str),
        backbone=str | None,
        scores=fields.one_of(None, "probabilities", "logits", "log-probabilities"),
    )

    label_names: list[str]
    width: int
    features: list[str] | None = None
    numbers: list[str] | None = None
    label_columns: list[str] = field(default_factory=list)
    separator: str | None = None
    id_column: str | None = None
    first_index: int | None = None
    group_column: str | None = None
    time_column: str | None = None
    day_first: bool | None = None
    blank: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    photos: list[str] = field(default_factory=list)
    backbone: str | None = None
    scores: str | None = None

    def summary(self) -> str:
        """Say what became of the columns that are neither labels nor features."""
        roles = {name: f"is {role}" for name, role in self.left_out.items()}
        roles.pop(self.id_column or "", None)
        if self.time_column:
            roles[self.time_column] = "dates the rows"
        if self.group_column:
            roles[self.group_column] = "groups the rows"
        found = "; ".join(f"{name!r} {role}" for name, role in roles.items())
        return f"Not learned from: {found}." if found else ""


@dataclass
class Dataset:
    """`X` is a matrix, or `Columns` for text and tables. `Y` is a sparse 0/1 matrix.

    `ids` come from the file, or else count its rows from 1. Rows with the same name in `groups`
    belong together, unless it is "". `times` grow with the rows' dates, and are NaN for undated
    rows. `outputs` has the columns that `predict` wrote, if the file is a log: tags as matrices.
    `kept` has the cells of the columns that the user wants carried into the predictions.
    """

    X: Any
    Y: Sets
    ids: Array
    layout: Layout
    source: str = "the data"
    groups: Array | None = None
    times: Floats | None = None
    outputs: dict[str, Array] = field(default_factory=dict)
    kept: dict[str, Array] = field(default_factory=dict)

    @property
    def label_names(self) -> list[str]:
        return self.layout.label_names

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> Dataset:
        """Select rows by a slice, a mask or their numbers."""
        rows = np.arange(len(self))[rows]
        return replace(
            self,
            X=self.X[rows],
            Y=self.Y[rows],
            ids=self.ids[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            outputs={name: column[rows] for name, column in self.outputs.items()},
            kept={name: column[rows] for name, column in self.kept.items()},
        )
