"""RAkEL: label powersets on random subsets of the labels, which vote."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats
from calibrant.labels.baselines.base import MAX_WEIGHTS, SETTING, TOLERANCE, Baseline, searched
from calibrant.labels.baselines.powerset import as_classes
from calibrant.labels.scorers.linear import LinearScorer, fit_linear
from calibrant.labels.sets import Sets, as_sets, stored_sets
from calibrant.store import fields, storable

# Each label is in this many subsets on average, as with Mulan's default of 2L subsets of three.
_VOTES = 6
_MAX_CLASSES = 128


@storable("rakel")
@dataclass(eq=False, repr=False, kw_only=True)
class RAkEL(Baseline):
    """A label is predicted if at least half of the models that cover it vote for it.

    Each model is a one-vs-rest linear SVM over the 128 commonest combinations of its `k` labels.
    There are 6L/k models rather than 2L, so that large subsets stay affordable.
    """

    k: int | None = searched(3, 8, 20)
    C: float = 1.0

    gives_probability = False

    stored = fields.declare(
        k=SETTING,
        C=float,
        covers_=fields.array("float32", "models", "labels", low=0, high=1),
        sets_=stored_sets("sets"),
        offsets_=fields.offsets("models", into="sets"),
        scorer_=fields.nested(LinearScorer, features="inputs", labels="sets"),
    )

    def _most_features(self, Y: Sets) -> int:
        return int(MAX_WEIGHTS // (_VOTES * _MAX_CLASSES + 16 * Y.shape[1]))

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        self.covers_ = self._draw_subsets(Y.shape[1])
        models = [as_classes(as_sets(Y.multiply(cover))) for cover in self.covers_]
        sets = [sets[:_MAX_CLASSES] for sets, _ in models]
        classes = sparse.hstack([classes[:, :_MAX_CLASSES] for _, classes in models])
        self.sets_ = sparse.vstack(sets, "csr")
        self.offsets_ = np.cumsum([0, *(part.shape[0] for part in sets)])
        self.scorer_ = fit_linear(
            X, classes, self.C, loss="squared_hinge", tol=TOLERANCE, n_jobs=self.n_jobs
        )

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        margins = self.scorer_(X)
        winners = np.zeros_like(margins)
        least = np.full(len(margins), np.inf)
        for start, stop in pairwise(self.offsets_):
            winners[np.arange(len(margins)), start + margins[:, start:stop].argmax(1)] = 1
            least = np.minimum(least, margins[:, start:stop].max(1))
        votes = winners @ self.sets_ / np.maximum(self.covers_.sum(0), 1)
        chosen = votes >= 0.5
        # An empty set is unanimous whenever no model finds anything, which says little.
        return as_sets(chosen), np.where(chosen.any(1), least, least - 2)

    def _draw_subsets(self, labels: int) -> Floats:
        k = min(self.settings_["k"], labels)
        wanted = min(math.ceil(_VOTES * labels / k), math.comb(labels, k))
        random, subsets = np.random.default_rng(self.seed_), set[tuple[bool, ...]]()
        while len(subsets) < wanted:
            subsets.add(tuple((random.permutation(labels) < k).tolist()))
        return np.array(sorted(subsets), np.float32)
