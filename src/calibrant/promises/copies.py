"""Which rows are one draw: copies, replies that quote, templates, and the user's own groups."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from calibrant.arrays import Array, Bools, Ints
from calibrant.promises.passages import Sketches
from calibrant.store import fields, storable

_RUNS_KEPT = 64
_BEYOND_CHANCE = 4
_FEW_TOKENS = 5
_FEW = 0.05
_STOCK_SHARE = 0.01


@dataclass(frozen=True)
class Tokens:
    """Rows as sequences of 64-bit hashes: of words if they are `prose`, or else of cells.

    Rows with equal `keys` are exact copies. Those `measured` hold a number with so many digits
    that it cannot recur by chance.
    """

    offsets: Ints
    values: Array
    keys: Array
    measured: Bools
    prose: bool

    def sketches(self, rows: Ints) -> Sketches:
        return Sketches.of(self.offsets[rows], self.offsets[rows + 1], self.values, self.prose)


@dataclass(frozen=True)
class Overlap:
    """Rows that are no news to a model, and those of them that are inexact copies."""

    seen: Bools
    altered: Bools


@storable("known-rows")
@dataclass(frozen=True)
class KnownRows:
    """Hashes of the training rows, by which their copies and their groups are known again.

    `commonplace` rows recur by chance, as in a table of a few categories. Each is its own draw.
    """

    stored = fields.declare(
        keys=fields.array("uint64", "_"),
        commonplace=fields.array("uint64", "_"),
        group_names=fields.array("uint64", "_"),
        boilerplate=fields.array("uint32", "_", ascending=True),
        sketches=Sketches,
    )

    keys: Array
    commonplace: Array
    group_names: Array
    boilerplate: Array
    sketches: Sketches

    @classmethod
    def fit(cls, tokens: Tokens, labels: Array, named: Array | None = None) -> tuple[Self, Ints]:
        """Return what to remember, and each row's group. The arguments are `find_groups`'s."""
        commonplace = _commonplace(tokens)
        groups, sketches, boilerplate = _copies(tokens, labels, commonplace)
        names = _hashed(named, len(groups))
        known = cls(
            np.unique(tokens.keys[~commonplace]),
            np.unique(tokens.keys[commonplace]),
            np.unique(names[names != 0]),
            boilerplate,
            sketches.cut(_RUNS_KEPT),
        )
        return known, _joined(groups, names)

    def overlap(self, tokens: Tokens, named: Array | None = None) -> Overlap:
        """Return which of these rows the model has as good as seen."""
        recur, exact = self.recur(tokens), np.isin(tokens.keys, self.keys)
        rows, altered = np.flatnonzero(~recur & ~exact), np.zeros(len(exact), bool)
        sketches = tokens.sketches(rows).without(self.boilerplate)
        altered[rows[sketches.links(self.sketches)[0]]] = True
        seen = exact | altered
        if np.mean(~recur) > _FEW:
            # Training rows are as common among the commonplace ones, where they cannot be told.
            shares = np.arange(recur.sum() + 1) * seen[~recur].mean()
            seen[recur] = np.diff(shares.astype(int)) > 0
        return Overlap(seen | np.isin(_hashed(named, len(seen)), self.group_names), altered)

    def recur(self, tokens: Tokens) -> Bools:
        return np.isin(tokens.keys, self.commonplace)


def find_groups(
    tokens: Tokens, labels: Array, named: Array | None = None, known: KnownRows | None = None
) -> Ints:
    """Return each row's group, for rows that are new to a model which knows `known`.

    `labels` are equal where rows have equal labels. `named` has the user's own groups as text,
    with "" for none.
    """
    commonplace = known.recur(tokens) if known else _commonplace(tokens)
    groups = _copies(tokens, labels, commonplace, known.boilerplate if known else None)[0]
    return _joined(groups, _hashed(named, len(groups)))


def _copies(
    tokens: Tokens, labels: Array, commonplace: Bools, boilerplate: Array | None = None
) -> tuple[Ints, Sketches, Array]:
    """Return the groups, the sketches of the distinct rows, and the runs left out of those."""
    rows = np.flatnonzero(~commonplace)
    # Shortest first, so that a ticket comes before the replies that quote it.
    rows = rows[np.lexsort((tokens.keys[rows], np.diff(tokens.offsets)[rows]))]
    differs = np.r_[True, tokens.keys[rows[1:]] != tokens.keys[rows[:-1]]][: len(rows)]
    distinct, sketches = rows[differs], tokens.sketches(rows[differs])
    if boilerplate is not None:
        sketches = sketches.without(boilerplate)
    largest = largest_chain(len(distinct))
    # Many like rows of a table are a class, where many like texts are a template.
    idle = sketches.boilerplate(
        np.unique(labels[distinct], return_inverse=True)[1], np.inf if tokens.prose else largest
    )
    sketches = sketches.without(idle)
    found = linked_groups(*sketches.links(), len(distinct))
    groups = len(distinct) + np.arange(len(commonplace))
    groups[rows] = found[differs.cumsum() - 1]
    return groups, sketches, idle


def linked_groups(later: Ints, earlier: Ints, items: int) -> Ints:
    """Return each item's group, given pairs of near copies. Long chains are broken up."""
    found = connected(later, earlier, items)
    chained = np.bincount(found)[found[later]] > largest_chain(items)
    if not chained.any():
        return found
    kept = ~chained
    kept[chained] = _around_leaders(later[chained], earlier[chained])
    return connected(later[kept], earlier[kept], items)


def largest_chain(items: int) -> float:
    return max(50, items / 20)


def connected(first: Ints, second: Ints, items: int) -> Ints:
    edges = np.ones(len(first), bool), (first, second)
    graph = scipy.sparse.coo_array(edges, shape=(items, items))
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])


def _around_leaders(later: Ints, earlier: Ints) -> Bools:
    """Break up a chain: a row keeps only its best link to a row that follows no other."""
    kept, followers = np.zeros(len(later), bool), set()
    for link, (row, other) in enumerate(zip(later.tolist(), earlier.tolist(), strict=True)):
        if row not in followers and other not in followers:
            followers.add(row)
            kept[link] = True
    return kept


def _joined(groups: Ints, names: Array) -> Ints:
    """Unite groups of copies with named ones, unless stock phrases would chain many into one."""
    named = np.flatnonzero(names)
    if not len(named):
        return groups
    distinct, position = np.unique(names[named], return_inverse=True)
    first = groups.max() + 1
    found = connected(groups[named], first + position, first + len(distinct))
    united = found[groups]
    chained = np.bincount(found[first:])[found[first + position]] > max(3, len(distinct) / 20)
    united[named[chained]] = len(found) + position[chained]
    return np.asarray(united)


def _commonplace(tokens: Tokens) -> Bools:
    """Return which rows recur about as often as their tokens would meet by chance."""
    if tokens.measured.all():
        return ~tokens.measured
    rows, lengths = len(tokens.keys), np.diff(tokens.offsets)
    _, kind, repeats = np.unique(tokens.keys, return_inverse=True, return_counts=True)
    # Nested categories and stock phrases meet far more often, but then nearly every row recurs.
    exhausted = np.sum(repeats == 1) < _FEW * rows
    # A hash's leading bits tell tokens apart well enough to count them, without sorting.
    bits = min(22, len(tokens.values).bit_length() + 4)
    token = (tokens.values >> np.uint64(64 - bits)).view(np.int64)
    total = len(token) if tokens.prose else rows
    surprise = np.log((total / np.bincount(token)[token]).astype(np.float32))
    expected = rows * np.exp(-np.diff(np.r_[0, surprise.cumsum(dtype=float)][tokens.offsets]))
    by_chance = repeats[kind] <= _BEYOND_CHANCE * expected
    short = lengths <= _FEW_TOKENS
    if tokens.prose and np.sum(repeats[kind][~short] > 1) < _FEW * np.sum(~short):
        # Nobody copied the long texts, so "Thank you!" was written anew each time.
        by_chance |= short & (repeats[kind] > 1) & (repeats[kind] < _STOCK_SHARE * rows)
    return np.asarray((by_chance | (exhausted & short)) & ~tokens.measured)


def hash_names(names: Array) -> Array:
    """Return a lasting 64-bit number for each string, and 0 for the empty one."""
    listed: list[str] = names.tolist()
    hashes = {name: _hash(name) for name in set(listed)} | {"": 0}
    return np.array([hashes[name] for name in listed], np.uint64)


def _hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:8])


def _hashed(named: Array | None, rows: int) -> Array:
    return np.zeros(rows, np.uint64) if named is None else hash_names(named)
