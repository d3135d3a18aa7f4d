"""Know a photo again by what the backbone sees: resized, mirrored, cropped or saved anew."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.labels.features import Preparer
from calibrant.labels.features.photo_cells import shows_something
from calibrant.labels.features.photos import PhotoFeatures
from calibrant.promises.copies import connected, largest_chain, linked_groups
from calibrant.store import fields, storable

_SAMPLE = 1000
_BY_CHANCE = 0.98  # This quantile of the likeness of any two photos says what chance can do.
_TOWARDS_EQUAL = 0.45  # A copy is at least this far from there to being equal.
_BLOCK = 2048


@storable("seen-photos")
@dataclass
class SeenPhotos:
    """A code of bits for each training photo. Codes that are `alike` enough are near copies.

    Likeness is 1 for equal codes, and about 0 for unrelated ones.
    """

    stored = fields.declare(codes=fields.array("uint8", "_", "_"), alike=fields.number(0, 1))

    codes: Array
    alike: float

    @classmethod
    def fit(cls, X: Any, preparer: Preparer, groups: Ints) -> tuple[Self, Ints]:
        """Return what to remember, and `groups` united where they share a photo."""
        codes, rows = _codes(X, preparer)
        distinct = np.unique(codes, axis=0)
        sample = np.random.default_rng(0).permutation(distinct)[:_SAMPLE]
        pairs = _likeness(sample, sample)[np.triu_indices(len(sample), 1)]
        chance = max(float(np.quantile(pairs, _BY_CHANCE)), 0.0) if len(pairs) else 0.0
        self = cls(codes, chance + _TOWARDS_EQUAL * (1 - chance))
        copies, own = self._copies(codes, preparer)
        self.codes = np.unique(codes[own], axis=0)
        return self, _united(groups, rows[own], copies[own])

    def united(self, X: Any, preparer: Preparer, groups: Ints) -> Ints:
        """Return the `groups` of new rows, united where they share a photo."""
        codes, rows = _codes(X, preparer)
        copies, own = self._copies(codes, preparer)
        return _united(groups, rows[own], copies[own])

    def knows(self, X: Any, preparer: Preparer) -> Bools:
        """Return which rows have a training photo, or a near copy of one."""
        codes, rows = _codes(X, preparer)
        return np.isin(np.arange(X.shape[0]), rows[_nearest(codes, self.codes)[1] >= self.alike])

    def _copies(self, codes: Array, preparer: Preparer) -> tuple[Ints, Bools]:
        """Return each photo's group, and whether it is its row's own and no placeholder."""
        distinct, position = np.unique(codes, axis=0, return_inverse=True)
        earlier, likeness = _nearest(distinct, None)
        later = np.flatnonzero(likeness >= self.alike)
        copies = linked_groups(later, earlier[later], len(distinct))[position]
        widespread = np.bincount(copies)[copies] > largest_chain(len(codes))
        return copies, ~widespread | (len(preparer.columns) == 1)


def _codes(X: Any, preparer: Preparer) -> tuple[Array, Ints]:
    """Return the code of each photo that shows something, and its row."""
    # One column's means serve for all, so that a photo has the same code in each.
    features = next(iter(preparer.photos.values()))
    codes, rows = [], []
    for column in preparer.photos_in(X).values():
        rows.append(np.flatnonzero(shows_something(column)))
        codes.append(features.measure(column[rows[-1]], lambda scores: _signs(scores, features)))
    return np.vstack(codes), np.concatenate(rows)


def _signs(scores: Floats, features: PhotoFeatures) -> Array:
    """The main directions are damped: they say what kind of scene it is, and not which one."""
    excess = 1 - features.spreads[-1] / features.spreads
    return np.packbits(scores > (scores @ features.directions.T * excess) @ features.directions, 1)


def _likeness(codes: Array, others: Array) -> Floats:
    ours, theirs = (np.unpackbits(bits, 1) - np.float32(0.5) for bits in (codes, others))
    return np.asarray(ours @ theirs.T * (4 / ours.shape[1]))


def _nearest(codes: Array, known: Array | None) -> tuple[Ints, Floats]:
    """Return each code's nearest, among `known` or else the earlier codes, and their likeness."""
    nearest, best = np.zeros(len(codes), int), np.full(len(codes), -1.0)
    others = codes if known is None else known
    for start in range(0, len(codes), _BLOCK):
        rows = slice(start, start + _BLOCK)
        for first in range(0, start + 1 if known is None else len(known), _BLOCK):
            likeness = _likeness(codes[rows], others[first : first + _BLOCK])
            if known is None and first == start:
                likeness[~np.tri(len(likeness), k=-1, dtype=bool)] = -1
            closest = likeness.max(axis=1)
            nearest[rows] = np.where(
                closest > best[rows], first + likeness.argmax(1), nearest[rows]
            )
            best[rows] = np.maximum(best[rows], closest)
    return nearest, best


def _united(groups: Ints, rows: Ints, copies: Ints) -> Ints:
    first = groups.max() + 1
    return connected(groups[rows], first + copies, first + copies.max(initial=0) + 1)[groups]
