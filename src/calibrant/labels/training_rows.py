"""What a model remembers of its training rows, so that it is never judged on a copy of one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.errors import DataError
from calibrant.labels.features import Preparer
from calibrant.labels.photo_copies import SeenPhotos
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.sets import Sets, keys, row_keys
from calibrant.labels.tokens import number_steps, tokens_of
from calibrant.promises.copies import KnownRows, Overlap, find_groups
from calibrant.store import fields, storable


@storable("training-rows")
@dataclass
class TrainingRows:
    """Hashes only. `named`, in each method, has the user's own groups as text."""

    stored = fields.declare(
        known=KnownRows,
        steps=fields.array("float32", "numbers", low=1e-45, infinite=True),
        photos=SeenPhotos | None,
    )

    known: KnownRows
    steps: Floats
    photos: SeenPhotos | None = None

    @classmethod
    def fit(cls, X: Any, Y: Sets, preparer: Preparer, named: Array | None) -> tuple[Self, Ints]:
        """Return what to remember, and each row's group."""
        steps = number_steps(X, preparer)
        known, groups = KnownRows.fit(tokens_of(X, preparer, steps), keys(Y), named)
        photos, groups = SeenPhotos.fit(X, preparer, groups) if preparer.photos else (None, groups)
        return cls(known, steps, photos), groups

    def groups(self, X: Any, Y: Sets, preparer: Preparer, named: Array | None) -> Ints:
        """Return the groups of new rows."""
        groups = find_groups(tokens_of(X, preparer, self.steps), keys(Y), named, self.known)
        return self.photos.united(X, preparer, groups) if self.photos else groups

    def overlap(self, X: Any, preparer: Preparer, named: Array | None) -> Overlap:
        found = self.known.overlap(tokens_of(X, preparer, self.steps), named)
        if self.photos:
            return Overlap(found.seen | self.photos.knows(X, preparer), found.altered)
        return found


def exact_keys(features: Any, Y: Sets) -> Array:
    """Return one number per row, equal where labels are equal and features to about 3 digits."""
    rows = as_rows(features)
    entries = rows.indices.astype(np.uint64) << np.uint64(32) | rows.data.view(np.uint32) >> 12
    return np.asarray(row_keys(rows.indptr, entries) + keys(Y))


def group_names(groups: Any, rows: int) -> Array | None:
    """Return a user's groups as text, with "" for a missing one."""
    if groups is None:
        return None
    names = np.asarray(groups, object)
    if names.shape != (rows,):
        raise DataError(f"X has {rows} rows, but groups has shape {names.shape}. Give one a row.")
    missing: Bools = np.asarray(groups.isna() if hasattr(groups, "isna") else names != names)
    return np.array(["" if n is None else str(n) for n in np.where(missing, "", names)], object)
