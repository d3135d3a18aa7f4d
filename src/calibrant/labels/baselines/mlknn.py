"""ML-kNN: Bayes' rule on how many of a row's neighbours have each label."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints
from calibrant.labels.baselines.base import SETTING, Baseline, searched
from calibrant.labels.rerank.neighbours import Neighbours
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.search import search
from calibrant.labels.sets import Sets, label_counts, sets_from, stored_sets
from calibrant.store import fields, storable

_MOST_NEIGHBOURS = 21


@storable("mlknn")
@dataclass(eq=False, repr=False, kw_only=True)
class MLkNN(Baseline):
    """As published, with exact Euclidean neighbours. `smoothing` is fixed rather than searched."""

    k: int | None = searched(1, 3, 5, 9, 15, _MOST_NEIGHBOURS, refit=False)
    smoothing: float = 1.0

    stored = fields.declare(
        k=SETTING,
        smoothing=float,
        index_=fields.nested(Neighbours, "rows", features="inputs + 1"),
        labels_=stored_sets("rows"),
        log_odds_=fields.list_of(fields.array("float64", "_", "labels", infinite=True)),
    )

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        # The nearest row has the largest x·z - ‖z‖²/2, so one more feature makes it a dot product.
        postings = sparse.hstack([X, -0.5 * (X * X).sum(axis=1)[:, None]]).T
        self.index_, self.labels_ = Neighbours.exact(as_rows(postings)), Y
        most = min(self.k or _MOST_NEIGHBOURS, X.shape[0] - 1)
        nearest = self._nearest(X, most + 1)
        itself = nearest == np.arange(len(nearest))[:, None]
        others = np.take_along_axis(nearest, itself.argsort(axis=1, kind="stable"), 1)
        self.log_odds_ = [self._log_odds(others[:, :k]) for k in range(1, most + 1)]

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        k = min(self.settings_["k"], len(self.log_odds_))
        votes = self._votes(self._nearest(X, k)).toarray()
        best = search(self.log_odds_[k - 1][votes, np.arange(votes.shape[1])], 1)
        return best.sets, best.scores

    def _nearest(self, X: sparse.csr_array, k: int) -> Ints:
        return self.index_(as_rows(sparse.hstack([X, np.ones((X.shape[0], 1))])), k)[0]

    def _votes(self, nearest: Ints) -> sparse.csr_array:
        offsets = np.arange(len(nearest) + 1) * nearest.shape[1]
        choice = sets_from(offsets, nearest.ravel(), self.labels_.shape[0])
        return choice.astype(np.int32) @ self.labels_

    def _log_odds(self, nearest: Ints) -> Floats:
        """Return the posterior log odds of each label, for 0 to k neighbours that have it."""
        k, (rows, labels), s = nearest.shape[1], self.labels_.shape, self.smoothing
        votes, positives = self._votes(nearest), label_counts(self.labels_)

        def histogram(votes: sparse.csr_array, totals: Ints) -> Floats:
            cells = votes.data * labels + votes.indices
            counts = np.bincount(cells, minlength=(k + 1) * labels).reshape(k + 1, labels)
            counts[0] = totals - counts[1:].sum(0)
            return np.asarray(np.log((s + totals) * (s + counts) / (s * (k + 1) + totals)))

        on = votes.multiply(self.labels_).tocsr()
        return histogram(on, positives) - histogram(votes - on, rows - positives)

    def check_stored(self, sizes: fields.Sizes) -> None:
        super().check_stored(sizes)
        every_row = np.arange(sizes["rows"])
        fields.require(np.array_equal(self.index_.rows, every_row), "its index has other rows")
        votes = [len(table) - 1 for table in self.log_odds_]
        fields.require(votes == list(range(1, len(votes) + 1)), "its tables of votes do not fit")
