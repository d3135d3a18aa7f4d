"""The two stages together: out-of-fold evidence in training, and weighed candidates afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.errors import SettingError
from calibrant.labels.base import BATCH_ROWS, SetClassifier
from calibrant.labels.folds import assign_folds, seed_of
from calibrant.labels.rerank.candidates import propose
from calibrant.labels.rerank.decoding import Remainder, best_f1, label_mass
from calibrant.labels.rerank.evidence import FirstStage, affordable_sets, label_slots
from calibrant.labels.rerank.expansion import expansion_for
from calibrant.labels.rerank.features import describe
from calibrant.labels.rerank.network import Lists, SetNetwork
from calibrant.labels.rerank.scorers import choose_penalty
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.search import Candidates
from calibrant.labels.sets import Sets, keys, sizes
from calibrant.labels.threads import single_threaded_blas

_ENOUGH_ROWS = 24_000  # More out-of-fold rows than this teach the network nothing new.
_ENOUGH_TUNING_ROWS = 800
_REMAINDER_CELLS = 2_000_000


@dataclass
class _Examples:
    """Out-of-fold candidates for some training rows."""

    rows: Ints
    logits: Floats
    candidates: Candidates
    features: Floats


class Reranker(SetClassifier):
    """What `BRRerank` and `SetReranker` share. They differ in where the log-odds come from."""

    min_rows = 10
    decode: str
    min_labels: int
    max_labels: int | None
    random_state: Any
    n_jobs: int | None

    def predict_top(self, X: Any, k: int = 5) -> list[list[tuple[list[Any], float]]]:
        """Return each row's `k` likeliest sets, as (label names, confidence), best first."""
        names = self._fitted_form().names
        batches = self._in_batches(lambda rows: self._allowed(self._weigh(rows)[1]).listed(k), X)
        return [
            [([names[label] for label in labels], chance) for labels, chance in row if chance >= 0]
            for batch in batches
            for row in batch
        ]

    def confidence_in(self, X: Any, Y: Any) -> Floats:
        """Return the chance that each of these sets is exactly right. Y may be anyone's guess."""
        wanted = keys(self._fitted_form().align(Y))
        batches = self._in_batches(lambda rows: self._weigh(rows)[1], X)
        return _chance_of(Candidates.joined(batches), wanted)

    def _fit(self, given: Any, Y: Sets) -> None:
        self._bounds()
        seed, X = seed_of(self.random_state), self._features(given)
        folds, slots = assign_folds(self.groups_, seed), label_slots(Y)
        with single_threaded_blas():
            self.expansion_ = expansion_for(X)
            expanded = self.expansion_(X) if self.expansion_ else X
            tuning = list(_held_out(folds, _ENOUGH_TUNING_ROWS))
            self.C_ = choose_penalty(expanded, Y, tuning, self.n_jobs)
            settings = (slots, self.C_, affordable_sets(expanded), self.n_jobs)

            def fit_stage(rows: Any) -> tuple[Any, FirstStage]:
                fitted = X[rows]
                wide = expanded[rows] if self.expansion_ else fitted
                scorer = self._fit_scorer(fitted, wide, Y[rows])
                return scorer, FirstStage.fit(fitted, wide, Y[rows], *settings)

            examples = []
            for held_out in _held_out(folds, _ENOUGH_ROWS):
                self.scorer_, self.stage_ = fit_stage(~held_out)
                # Shuffled, since leading rows stand for all of them and a file may be sorted.
                rows = np.random.default_rng(seed).permutation(np.flatnonzero(held_out))
                rows = rows[:_ENOUGH_ROWS]
                for batch in np.split(rows, range(BATCH_ROWS, len(rows), BATCH_ROWS)):
                    examples.append(_Examples(batch, *self._describe(given[batch])))
                del self.scorer_, self.stage_
            self.scorer_, self.stage_ = fit_stage(np.arange(Y.shape[0]))
            self._fit_second_stage(examples, X, Y, seed)

    def _fit_second_stage(self, examples: list[_Examples], X: Any, Y: Sets, seed: int) -> None:
        rows = np.concatenate([part.rows for part in examples])
        candidates = Candidates.joined([part.candidates for part in examples])
        correct = keys(candidates.sets) == keys(Y[rows])[candidates.rows]
        lists = self._lists(candidates, np.vstack([part.features for part in examples]))
        slots, folds = self.stage_.slots.max() + 1, assign_folds(self.groups_[rows], seed + 1)
        self.network_ = SetNetwork.fit(lists, correct, slots, folds, seed, self.n_jobs)

        found = np.add.reduceat(correct, candidates.offsets[:-1]) > 0
        count = min(len(rows), max(_REMAINDER_CELLS // Y.shape[1], 500))
        candidates.scores = self.network_(lists)
        logits = np.vstack([part.logits for part in examples])[:count]
        self.remainder_ = Remainder.fit(
            logits, candidates.head(count), Y[rows[:count]], found[:count]
        )

    def _predict(self, X: Any) -> tuple[Sets, Floats]:
        logits, candidates = self._weigh(X)
        if self.decode == "f1":
            rest = self.remainder_.label_mass(logits, candidates)
            sets = best_f1(candidates, rest, self.remainder_.size_counts, *self._bounds())
            return sets, _chance_of(candidates, keys(sets))
        best = self._allowed(candidates).best()
        return candidates.sets[best], candidates.scores[best]

    def _label_probabilities(self, X: Any) -> Floats:
        logits, candidates = self._weigh(X)
        return label_mass(candidates) + self.remainder_.label_mass(logits, candidates)

    def _weigh(self, given: Any) -> tuple[Floats, Candidates]:
        """Return the labels' log-odds, and candidates scored by their chance of being right."""
        fewest, most = self._bounds()
        # The top labels, cut at a bound, make sure that some candidate is allowed.
        extra = (fewest,) if fewest > 1 else (0,) if most == 0 else ()
        logits, candidates, features = self._describe(given, extra)
        candidates.scores = self.network_(self._lists(candidates, features))
        return logits, candidates

    def _describe(
        self, given: Any, sizes: tuple[int, ...] = ()
    ) -> tuple[Floats, Candidates, Floats]:
        X = self._features(given)
        expanded = self.expansion_(X) if self.expansion_ else X
        evidence = self.stage_(X, expanded, self._logits(given, expanded))
        candidates = propose(evidence, sizes)
        return evidence.logits, candidates, describe(evidence, candidates)

    def _lists(self, candidates: Candidates, features: Floats) -> Lists:
        sets = candidates.sets
        return Lists(candidates.offsets, features, sets.indptr, self.stage_.slots[sets.indices])

    def _allowed(self, candidates: Candidates) -> Candidates:
        """Give a score of -1 to sets of a size that is ruled out."""
        (fewest, most), size = self._bounds(), sizes(candidates.sets)
        scores = np.where((fewest <= size) & (size <= most), candidates.scores, -1.0)
        return Candidates(candidates.sets, scores, candidates.offsets)

    def _bounds(self) -> tuple[int, int]:
        """Return the fewest and most labels that a prediction may have."""
        labels = len(self.form_.names)
        most = labels if self.max_labels is None else min(self.max_labels, labels)
        if self.decode not in ("set", "f1"):
            raise SettingError(f"Unknown decoding: {self.decode!r}. Choose from set, f1.")
        if not 0 <= self.min_labels <= most:
            raise SettingError(f"No set has {self.min_labels} to {most} labels. Widen the bounds.")
        return self.min_labels, most

    def _features(self, given: Any) -> sparse.csr_array:
        return as_rows(given)

    def _fit_scorer(self, X: sparse.csr_array, expanded: sparse.csr_array, Y: Sets) -> Any:
        raise NotImplementedError

    def _logits(self, given: Any, expanded: sparse.csr_array) -> Floats:
        raise NotImplementedError


def _held_out(folds: Ints, enough: int) -> Iterator[Bools]:
    """Yield each fold's rows, until there have been enough."""
    for fold in np.unique(folds):
        if np.sum(folds < fold) < enough:
            yield folds == fold


def _chance_of(candidates: Candidates, wanted: Array) -> Floats:
    """Return the score of each row's wanted set. One that is no candidate has next to no chance."""
    matches = keys(candidates.sets) == wanted[candidates.rows]
    return np.add.reduceat(candidates.scores * matches, candidates.offsets[:-1])
