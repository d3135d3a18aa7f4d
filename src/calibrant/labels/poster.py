"""BR-rerank as published (Li, Pavlu, Aslam, Wang and Qin, 2019), and its other set calibrators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration import BoostedCalibrator, IsotonicCalibrator
from calibrant.errors import SettingError, choose
from calibrant.labels.base import SetClassifier
from calibrant.labels.folds import assign_folds, seed_of
from calibrant.labels.scorers import to_logits
from calibrant.labels.scorers.linear import LinearScorer, fit_linear
from calibrant.labels.scorers.regression import TOLERANCE
from calibrant.labels.search import Candidates, search
from calibrant.labels.sets import SetCounts, Sets, keys, sizes
from calibrant.store import fields, storable


class ScoredSets(NamedTuple):
    """Candidate sets with their BR scores, and the share of training rows that have each."""

    candidates: Candidates
    priors: Floats

    @property
    def features(self) -> sparse.csr_matrix:
        """Score, prior, size, and one bit for each label."""
        sets = self.candidates.sets
        numbers = np.column_stack([self.candidates.scores, self.priors, sizes(sets)])
        return sparse.csr_matrix(sparse.hstack([sparse.csr_array(numbers), sets]))


class SetCalibrator(Protocol):
    def fit(self, examples: ScoredSets, correct: Bools, seed: int) -> Self: ...

    def predict(self, examples: ScoredSets) -> Floats: ...


@storable("uncalibrated-sets")
class Uncalibrated:
    stored = fields.declare()

    def fit(self, examples: ScoredSets, correct: Bools, seed: int) -> Self:
        return self

    def predict(self, examples: ScoredSets) -> Floats:
        return examples.candidates.scores


@storable("isotonic-sets")
@dataclass
class Isotonic:
    """A rising map of the BR score, or one for each size of set. An unseen size gets 0."""

    by_size: bool

    stored = fields.declare(
        by_size=bool, maps_=fields.list_of(fields.list_of(int | IsotonicCalibrator, 2))
    )

    def fit(self, examples: ScoredSets, correct: Bools, seed: int) -> Self:
        groups, scores = self._groups(examples), examples.candidates.scores
        self.maps_ = [
            (group, IsotonicCalibrator().fit(scores[groups == group], correct[groups == group]))
            for group in np.unique(groups).tolist()
        ]
        return self

    def predict(self, examples: ScoredSets) -> Floats:
        groups, scores = self._groups(examples), examples.candidates.scores
        confidence = np.zeros(len(scores))
        for group, calibrator in self.maps_:
            confidence += calibrator.predict(scores) * (groups == group)
        return confidence

    def _groups(self, examples: ScoredSets) -> Ints:
        return sizes(examples.candidates.sets) * self.by_size


@storable("boosted-sets")
@dataclass
class Trees:
    """Regression trees of ten leaves, with squared loss."""

    count: int
    rate: float

    stored = fields.declare(
        count=int, rate=float, trees_=fields.nested(BoostedCalibrator, "features")
    )

    def fit(self, examples: ScoredSets, correct: Bools, seed: int) -> Self:
        settings = {"objective": "regression", "learning_rate": self.rate, "min_data_in_leaf": 5}
        self.trees_ = BoostedCalibrator(max_trees=self.count, seed=seed, settings=settings)
        self.trees_.fit(examples.features, correct, examples.candidates.rows)
        return self

    def predict(self, examples: ScoredSets) -> Floats:
        return self.trees_.predict(examples.features)


SET_CALIBRATORS: dict[str, Callable[[], SetCalibrator]] = {
    "uncalibrated": Uncalibrated,
    "isotonic": partial(Isotonic, by_size=False),
    "cardinality": partial(Isotonic, by_size=True),
    "tree": partial(Trees, count=1, rate=1.0),
    "reranker": partial(Trees, count=1000, rate=0.1),
}


@storable("poster-rerank")
class PosterRerank(SetClassifier):
    """Logistic regressions, isotonic per label, and a calibrator to pick among the top `k` sets.

    It departs from the paper twice: the penalty is L2 where the paper stops an elastic net early,
    and the calibrators learn from out-of-fold scores where the paper sets rows aside.

    Parameters
    ----------
    calibrator : "reranker", "tree", "cardinality", "isotonic" or "uncalibrated".
    k : The number of candidates. With 1, the calibrator only gives BR's own set a confidence.
    C : The inverse strength of the penalty.
    """

    min_rows = 10

    stored = fields.declare(
        calibrator=str,
        k=fields.integer(1),
        C=float,
        random_state=int | None,
        n_jobs=int | None,
        known_=fields.nested(SetCounts, "labels"),
        label_maps_=fields.list_of(IsotonicCalibrator, "labels"),
        calibrator_=fields.nested(Uncalibrated | Isotonic | Trees, features="labels + 3"),
        scorer_=fields.nested(LinearScorer, "features", "labels"),
    )

    def __init__(
        self,
        calibrator: str = "reranker",
        k: int = 10,
        C: float = 10.0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.calibrator = calibrator
        self.k = k
        self.C = C
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Any, Y: Sets) -> None:
        calibrator = choose(SET_CALIBRATORS, self.calibrator, "set calibrator")()
        if self.k < 1:
            raise SettingError(f"k is {self.k}, but must be at least 1.")
        seed, truth = seed_of(self.random_state), Y.toarray()
        fit = partial(fit_linear, C=self.C, tol=TOLERANCE, n_jobs=self.n_jobs)
        folds = assign_folds(self.groups_, seed)
        held_out = [folds == fold for fold in np.unique(folds)]
        scores = np.empty(Y.shape, np.float32)
        for rows in held_out:
            scores[rows] = fit(X[~rows], Y[~rows])(X[rows])
        parts = []
        for rows in held_out:
            self._fit_statistics(scores[~rows], truth[~rows], Y[~rows])
            parts.append(self._examples(scores[rows]))
        candidates = Candidates.joined([part.candidates for part in parts])
        wanted = np.concatenate([keys(Y[rows]) for rows in held_out])
        examples = ScoredSets(candidates, np.concatenate([part.priors for part in parts]))
        correct = keys(candidates.sets) == wanted[candidates.rows]
        self.calibrator_ = calibrator.fit(examples, correct, seed)
        self._fit_statistics(scores, truth, Y)
        self.scorer_ = fit(X, Y)

    def _fit_statistics(self, scores: Floats, truth: Ints, Y: Sets) -> None:
        self.known_ = SetCounts.of(Y)
        columns = zip(scores.T, truth.T, strict=True)
        self.label_maps_ = [IsotonicCalibrator().fit(*column) for column in columns]

    def _examples(self, scores: Floats) -> ScoredSets:
        candidates = search(to_logits(self._calibrated(scores)), self.k)
        return ScoredSets(
            candidates, self.known_.count(keys(candidates.sets)) / self.known_.counts.sum()
        )

    def _calibrated(self, scores: Floats) -> Floats:
        columns = zip(self.label_maps_, scores.T, strict=True)
        return np.column_stack([calibrator.predict(column) for calibrator, column in columns])

    def _predict(self, X: Any) -> tuple[Sets, Floats]:
        examples = self._examples(self.scorer_(X))
        sets, offsets = examples.candidates.sets, examples.candidates.offsets
        confidence = self.calibrator_.predict(examples)
        best = Candidates(sets, confidence, offsets).best()
        return sets[best], confidence[best]

    def _label_probabilities(self, X: Any) -> Floats:
        return self._calibrated(self.scorer_(X))
