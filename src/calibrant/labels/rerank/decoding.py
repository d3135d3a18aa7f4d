"""From the candidates' chances to chances of single labels, and to the set of best expected F1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
from calibrant.calibration.softmax import fit_softmax
from calibrant.labels.search import Candidates, largest
from calibrant.labels.sets import Sets, sets_from
from calibrant.store import fields, storable

_FOUND_WEIGHT = 0.01
_MAX_EXAMPLES = 200_000
# Of the weights before any row is seen; the last is constant.
_SPREADS = np.array([1, 1, 1, 1, 10.0])


@storable("remainder")
@dataclass
class Remainder:
    """What the true set is like when it is none of the candidates.

    `weights` turn `_features` into the log-odds of a label, and `size_counts[s]` says how often
    such a set has s labels. F1 decoding chooses among the `shortlist` likeliest labels, and takes
    none whose chance is under `least_share` of the likeliest one's.
    """

    stored = fields.declare(
        weights=fields.array("float", 5),
        size_counts=fields.array("float", "_", low=0),
        shortlist=fields.integer(1, 10_000),
        least_share=fields.number(0, 1),
    )

    weights: Floats
    size_counts: Array
    shortlist: int = 64
    least_share: float = 0.1

    @classmethod
    def fit(
        cls, logits: Floats, candidates: Candidates, Y: Sets, true_sizes: Ints, found: Bools
    ) -> Self:
        """Learn from the rows whose set was not `found`; the others only keep the fit defined."""
        row_weights = np.where(found, _FOUND_WEIGHT, 1.0)
        features = _features(logits, label_mass(candidates)).reshape(logits.size, -1)
        truth, weights = Y.toarray().ravel(), np.repeat(row_weights, Y.shape[1])
        # Few of the many plain negatives stand for all of them.
        share = np.where(
            (truth == 1) | (logits.ravel() > -4), 1, min(_MAX_EXAMPLES / truth.size, 1)
        )
        kept = np.random.default_rng(0).random(truth.size) < share
        design = np.column_stack([features[kept], np.ones(kept.sum())])
        fitted, _ = fit_softmax(
            design, truth[kept] > 0, np.zeros(5), _SPREADS, counts=(weights / share)[kept]
        )
        return cls(fitted, np.bincount(true_sizes, row_weights))

    def label_mass(self, logits: Floats, candidates: Candidates) -> Floats:
        """Return the chance that the set is no candidate and has the label, as (rows, labels)."""
        features = _features(logits, label_mass(candidates))
        rest = 1 - np.add.reduceat(candidates.scores, candidates.offsets[:-1])
        chances = expit(np.einsum("rlf,f->rl", features, self.weights[:-1]) + self.weights[-1])
        return np.asarray(rest.clip(0)[:, None] * chances)


def label_mass(candidates: Candidates) -> Floats:
    """Return the chance that the set is a candidate and has the label, as (rows, labels)."""
    count = len(candidates.scores)
    by_row = sparse.csr_array((candidates.scores, np.arange(count), candidates.offsets))
    return np.asarray((by_row @ candidates.sets).toarray())


def _features(logits: Floats, mass: Floats) -> Floats:
    total = mass.sum(axis=1, keepdims=True)
    columns = (logits, np.maximum(logits, 0), np.sqrt(mass), np.broadcast_to(total, mass.shape))
    return np.stack(columns, axis=-1)


def best_f1(
    candidates: Candidates, rest: Floats, remainder: Remainder, fewest: int, most: int
) -> Sets:
    """Return the sets of greatest expected instance F1, by the General F-measure Maximiser.

    `rest` is the labels' mass outside the candidates, which the `remainder` describes.
    """
    # A given label is s times as likely to sit in a set of s labels.
    size_counts, wanted = remainder.size_counts, np.arange(1, max(remainder.shortlist, fewest) + 1)
    true_sizes = np.arange(len(size_counts))
    shares = true_sizes * size_counts / (true_sizes @ size_counts + 1e-12)
    rest_gains = 2 * (shares / (true_sizes + wanted[:, None])).sum(axis=1)
    layout = (candidates.offsets, candidates.sets.indptr, candidates.sets.indices)
    chances = label_mass(candidates) + rest
    limits = (float(remainder.least_share), fewest, most)
    chosen = _best_f1(candidates.scores, *layout, chances, rest, rest_gains, *limits)
    return sets_from(np.r_[0, np.cumsum(chosen.sum(axis=1))], chosen.nonzero()[1], rest.shape[1])


@kernel
def _best_f1(
    scores: Floats,
    offsets: Ints,
    ends: Ints,
    labels: Ints,
    chances: Floats,
    rest: Floats,
    rest_gains: Floats,
    least_share: float,
    fewest: int,
    most: int,
) -> Bools:
    """In a prediction of k labels, each true one adds 2 / (k + true size) to the F1."""
    chosen, gains = np.zeros(rest.shape, np.bool_), np.zeros(rest.shape[1])
    for row in range(len(chosen)):
        shortlist = largest(chances[row], len(rest_gains))
        best, best_value = shortlist[:0], -1.0 if fewest else 0.0
        for candidate in range(offsets[row], offsets[row + 1]):
            if not fewest and ends[candidate] == ends[candidate + 1]:
                best_value = scores[candidate]
        useful = np.sum(chances[row][shortlist] >= chances[row, shortlist[0]] * least_share)
        for k in range(max(fewest, 1), min(max(useful, fewest), most) + 1):
            for label in shortlist:
                gains[label] = rest[row, label] * rest_gains[k - 1]
            for candidate in range(offsets[row], offsets[row + 1]):
                members = labels[ends[candidate] : ends[candidate + 1]]
                for label in members:
                    gains[label] += scores[candidate] * 2 / (k + len(members))
            picked = shortlist[largest(gains[shortlist], k)]
            if gains[picked].sum() > best_value:
                best, best_value = picked, gains[picked].sum()
        for label in best:
            chosen[row, label] = True
    return chosen
