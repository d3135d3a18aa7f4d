"""A label's prototype is the sum of its rows, cut down to its strongest features."""

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints, kernel

_FEATURES_OF_ONE_ROW = 128  # A label of n rows keeps √n times as many.
_MAX_STEPS = 40_000  # Weights that an average row meets.
_FEWEST_POSTINGS = 64


def prototypes(X: sparse.csr_array, members: sparse.csr_array, full: Bools) -> sparse.csr_array:
    """Return (labels, features), of length at most 1. `members` lists each label's rows of X.

    Features that are `full`, as measurements are in every row, are never cut.
    """
    room = prototype_room(np.diff(members.indptr)) + full.sum()
    lengths = np.diff(X.indptr)[members.indices]
    most = np.minimum(room, np.diff(np.r_[0, lengths.cumsum()][members.indptr])).sum()
    parts = _sums(X.indptr, X.indices, X.data, members.indptr, members.indices, full, room, most)
    return sparse.csr_array(parts, shape=(members.shape[0], X.shape[1]))


def prototype_room(counts: Ints) -> Ints:
    """Return how many features the prototypes of so many rows keep."""
    return np.asarray(_FEATURES_OF_ONE_ROW * np.sqrt(counts), np.int64)


def affordable(postings: sparse.csr_array, shares: Floats, full: Bools) -> sparse.csr_array:
    """Keep each feature's strongest labels, as many as a row of the usual kind has time for.

    `postings` is (features, labels), and `shares` says how many of the rows have each feature.
    """
    lengths, shares = np.diff(postings.indptr), shares * ~full
    # With a cap of c, a row meets the share of each feature that has c labels or more, c times.
    at_least = np.bincount(lengths, shares, 2)[::-1].cumsum()[::-1]
    cap = max(int(np.searchsorted(at_least[1:].cumsum(), _MAX_STEPS)), _FEWEST_POSTINGS)
    for feature in np.flatnonzero((lengths > cap) & ~full):
        values = postings.data[postings.indptr[feature] : postings.indptr[feature + 1]]
        values[np.argpartition(np.abs(values), -cap)[:-cap]] = 0
    postings.eliminate_zeros()
    return postings


@kernel
def _sums(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    starts: Ints,
    members: Ints,
    full: Bools,
    room: Ints,
    most: int,
) -> tuple[Floats, Ints, Ints]:
    values, features = np.empty(most, np.float32), np.empty(most, np.int32)
    offsets, count = np.zeros(len(room) + 1, np.int32), 0
    sums, owner = np.zeros(len(full), np.float32), np.full(len(full), -1, np.int32)
    met, strengths = np.empty(len(full), np.int32), np.empty(len(full), np.float32)
    for label in range(len(room)):
        found = 0
        for row in members[starts[label] : starts[label + 1]]:
            for entry in range(indptr[row], indptr[row + 1]):
                feature = indices[entry]
                if owner[feature] != label:
                    owner[feature], sums[feature], met[found] = label, 0, feature
                    found += 1
                sums[feature] += data[entry]
        square = 1e-12
        for at, feature in enumerate(met[:found]):
            square += sums[feature] ** 2
            strengths[at] = np.inf if full[feature] else abs(sums[feature])
        spare = found - room[label]
        weakest = np.partition(strengths[:found], spare)[spare] if spare > 0 else np.float32(0)
        for at, feature in enumerate(met[:found]):
            if strengths[at] >= weakest and count - offsets[label] < room[label]:
                values[count], features[count] = sums[feature] / np.sqrt(square), feature
                count += 1
        offsets[label + 1] = count
    return values[:count], features[:count], offsets
