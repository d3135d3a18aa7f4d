"""The two stages together: out-of-fold evidence in training, and weighed candidates afterwards."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.errors import SettingError
from calibrant.labels.base import SetClassifier
from calibrant.labels.estimator import BATCH_ROWS
from calibrant.labels.folds import FOLDS, assign_folds, seed_of
from calibrant.labels.rerank.candidates import Proposer
from calibrant.labels.rerank.decoding import Remainder, best_f1, label_mass
from calibrant.labels.rerank.evidence import Evidence, FirstStage, affordable_sets, label_slots
from calibrant.labels.rerank.expansion import KernelExpansion
from calibrant.labels.rerank.features import FEATURES, SOURCE_FEATURES, Describer
from calibrant.labels.rerank.folding import held_out_folds, held_out_from_experts
from calibrant.labels.rerank.network import Lists, SetNetwork
from calibrant.labels.rerank.panel import Opinions, Panel
from calibrant.labels.rerank.tuning import Recipe, Split, choose_recipe
from calibrant.labels.rerank.unseen import UnseenLabels
from calibrant.labels.scorers import Rows, Scorer, for_every_label
from calibrant.labels.scorers.experts import Lesson, Trained
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.scorers.regression import Penalty
from calibrant.labels.search import Candidates
from calibrant.labels.sets import Sets, keys, sizes
from calibrant.labels.threads import single_threaded_blas
from calibrant.progress import Stages
from calibrant.store import fields

_ENOUGH_ROWS = 24_000  # More out-of-fold rows than this teach the network nothing new.
_ENOUGH_TUNING_ROWS = 800
# Few rows are split into folds several times, so that the luck of one split is not learned.
_MAX_SPLITS, _ROWS_OF_ALL_SPLITS = 3, 2000
_REMAINDER_CELLS = 2_000_000


class _Plan(NamedTuple):
    """What every fold's first stage has in common with the final one."""

    recipe: Recipe
    slots: Ints
    whole_sets: int


@dataclass
class _Examples:
    """Out-of-fold candidates for some training rows."""

    rows: Ints
    logits: Floats
    candidates: Candidates
    features: Floats


class Reranker(SetClassifier):
    """What `BRRerank` and `SetReranker` share. They differ in the scorer that they fit."""

    stored = fields.declare(
        decode=fields.one_of("set", "f1"),
        min_labels=fields.integer(),
        max_labels=fields.integer() | None,
        random_state=int | None,
        n_jobs=int | None,
        C_=float,
        expansion_=fields.nested(KernelExpansion, "features") | None,
        stage_=fields.nested(FirstStage, "features", "expanded", "labels", "slots"),
        panel_=fields.nested(Panel, "labels") | None,
        proposer_=Proposer,
        describer_=Describer,
        network_=fields.nested(SetNetwork, "slots", features="described"),
        unseen_=fields.nested(UnseenLabels, "labels"),
        remainder_=Remainder,
    )
    min_rows = 10
    decode: str
    min_labels: int
    max_labels: int | None
    random_state: Any
    n_jobs: int | None
    scorer_: Scorer
    stage_: FirstStage
    panel_: Panel | None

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

    def check_stored(self, sizes: fields.Sizes) -> None:
        super().check_stored(sizes)
        landmarks = len(self.expansion_.landmarks) if self.expansion_ else 0
        sizes.match(f"features + {landmarks}", sizes["expanded"], "the number of weighed features")
        sources = len(self.panel_.experts) + 1 if self.panel_ else 0
        sizes.match("described", FEATURES + SOURCE_FEATURES * sources, "a candidate's features")

    def _fit_with_columns(self, X: Any, given: Any, Y: Sets, stages: Stages | None) -> None:
        self._bounds()
        seed = seed_of(self.random_state)
        count = np.clip(_ROWS_OF_ALL_SPLITS // Y.shape[0], 1, _MAX_SPLITS)
        splits = [assign_folds(self.groups_, seed + split) for split in range(count)]
        aside = held_out_from_experts(self.groups_, seed)
        trained = self._train_experts(
            Lesson(
                X, Y, self.preparer_, self.form_.names, splits[0], aside, seed, self.n_jobs, stages
            )
        )
        opinions = Opinions(given, [_for_every_row(found.log_odds, aside) for found in trained])
        # The second stage learns only from rows that every expert could judge as new.
        partial = any(len(found.log_odds) < len(aside) for found in trained)
        held = [[aside]] if partial else [held_out_folds(folds, _ENOUGH_ROWS) for folds in splits]
        self.proposer_, self.describer_, self.panel_ = Proposer(), Describer(), None
        with single_threaded_blas():
            recipe = self._tune(given, Y, splits[0])
            self.C_ = recipe.penalty.C
            plan = _Plan(
                recipe, label_slots(Y), affordable_sets(self._features(given), recipe.kernel)
            )
            judged: list[Iterable[tuple[Ints, Evidence]]] = [
                self._out_of_fold(opinions, Y, folds, plan, seed) for folds in held
            ]
            if trained:
                judged = [list(split) for split in judged]
                batches = [(evidence, Y[rows]) for split in judged for rows, evidence in split]
                self.panel_ = Panel.fit([found.expert for found in trained], batches)
            examples = [
                [_Examples(rows, *self._describe(evidence)) for rows, evidence in split]
                for split in judged
            ]
            self._fit_first_stage(given, Y, plan)
            self.stage_ = self.stage_.counting_like(1 - (aside.mean() if partial else 1 / FOLDS))
            self.unseen_ = UnseenLabels.fit([part.logits for part in examples[0]], Y)
            self._fit_second_stage(examples, Y, seed)

    def _tune(self, given: Any, Y: Sets, folds: Ints) -> Recipe:
        splits = []
        for held_out in held_out_folds(folds, _ENOUGH_TUNING_ROWS):
            X = self._features(self._as_if_prepared_on(given, ~held_out))
            splits.append(Split(X[~held_out], Y[~held_out], X[held_out], Y[held_out]))
        return choose_recipe(splits, self.n_jobs)

    def _out_of_fold(
        self, opinions: Opinions, Y: Sets, folds: Iterable[Bools], plan: _Plan, seed: int
    ) -> Iterator[tuple[Ints, Evidence]]:
        """Judge each fold's rows by a first stage that is fitted on all other rows."""
        for held_out in folds:
            prepared = replace(opinions, given=self._as_if_prepared_on(opinions.given, ~held_out))
            self._fit_first_stage(prepared.given[~held_out], Y[~held_out], plan)
            # Shuffled, since leading rows stand for all of them and a file may be sorted.
            rows = np.random.default_rng(seed).permutation(np.flatnonzero(held_out))[:_ENOUGH_ROWS]
            for batch in np.split(rows, range(BATCH_ROWS, len(rows), BATCH_ROWS)):
                yield batch, self._evidence(prepared[batch])
            del prepared, self.stage_

    def _fit_first_stage(self, given: Any, Y: Sets, plan: _Plan) -> None:
        recipe, slots, whole_sets = plan
        self.expansion_ = KernelExpansion.fit(self._features(given)) if recipe.kernel else None
        rows = self._rows(given)
        self.scorer_ = self._fit_scorer(rows, Y, recipe.penalty)
        self.stage_ = FirstStage.fit(rows, Y, slots, recipe.penalty, whole_sets, self.n_jobs)

    def _fit_second_stage(self, by_split: list[list[_Examples]], Y: Sets, seed: int) -> None:
        examples = [part for split in by_split for part in split]
        rows = np.concatenate([part.rows for part in examples])
        candidates = Candidates.joined([part.candidates for part in examples])
        correct = keys(candidates.sets) == keys(Y[rows])[candidates.rows]
        lists = self._lists(candidates, np.vstack([part.features for part in examples]))
        slots, folds = (
            self.stage_.slots.max() + 1,
            assign_folds(self.groups_[rows], seed + _MAX_SPLITS),
        )
        self.network_ = SetNetwork.fit(
            lists, correct, slots, folds, len(by_split), seed, self.n_jobs
        )

        found = np.add.reduceat(correct, candidates.offsets[:-1]) > 0
        count = min(len(rows) // len(by_split), max(_REMAINDER_CELLS // Y.shape[1], 500))
        candidates.scores = self.network_(lists)
        logits = np.vstack([part.logits for part in examples])[:count]
        self.remainder_ = Remainder.fit(
            logits, candidates.head(count), Y[rows[:count]], found[:count]
        )

    def _predict(self, X: Any) -> tuple[Sets, Floats]:
        logits, candidates = self._weigh(X)
        if self.decode == "f1":
            rest = self.remainder_.label_mass(logits, candidates)
            sets = best_f1(candidates, rest, self.remainder_, *self._bounds())
            return sets, _chance_of(candidates, keys(sets))
        best = self._allowed(candidates).best()
        return candidates.sets[best], candidates.scores[best]

    def _label_probabilities(self, X: Any) -> Floats:
        logits, candidates = self._weigh(X)
        return label_mass(candidates) + self.remainder_.label_mass(logits, candidates)

    def _weigh(self, opinions: Opinions) -> tuple[Floats, Candidates]:
        """Return the labels' log-odds, and candidates scored by their chance of being right."""
        fewest, most = self._bounds()
        # The top labels, cut at a bound, make sure that some candidate is allowed.
        extra = (fewest,) if fewest > 1 else (0,) if most == 0 else ()
        logits, candidates, features = self._describe(self._evidence(opinions), extra)
        candidates.scores = self.network_(self._lists(candidates, features))
        candidates.scores = self.unseen_.mixed_into(candidates, logits)
        return logits, candidates

    def _inputs(self, X: Any) -> Opinions:
        self._fitted_form()
        X, experts = self._checked(X, reset=False), self.panel_.experts if self.panel_ else []
        return Opinions(self._prepared(X), [expert(X, self.preparer_) for expert in experts])

    def _fingerprints(self) -> dict[str, str]:
        found = super()._fingerprints()
        for expert in self.panel_.experts if self.panel_ else []:
            found |= expert.fingerprints()
        return found

    def _evidence(self, opinions: Opinions) -> Evidence:
        rows = self._rows(opinions.given)
        evidence = self.stage_(rows, for_every_label(self.scorer_(rows)))
        if opinions.log_odds:
            evidence.sources = (evidence.logits, *map(for_every_label, opinions.log_odds))
        return evidence

    def _describe(
        self, evidence: Evidence, sizes: tuple[int, ...] = ()
    ) -> tuple[Floats, Candidates, Floats]:
        evidence = self.panel_(evidence) if self.panel_ else evidence
        candidates = self.proposer_(evidence, sizes)
        return evidence.logits, candidates, self.describer_(evidence, candidates)

    def _rows(self, given: Any) -> Rows:
        X = self._features(given)
        return Rows(given, X, self.expansion_(X) if self.expansion_ else X)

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

    def _as_if_prepared_on(self, given: Any, fitted: Bools) -> Any:
        """Undo what preparing the rows has learned from those that are not `fitted`."""
        return given

    def _train_experts(self, lesson: Lesson) -> list[Trained]:
        """Return the further scorers that the settings and the columns call for."""
        return []

    def _fit_scorer(self, rows: Rows, Y: Sets, penalty: Penalty) -> Scorer:
        """Return a scorer that has seen only these rows. `penalty` suits linear models of them."""
        raise NotImplementedError


def _for_every_row(log_odds: Floats, held_out: Bools) -> Floats:
    """Put log-odds that are only for the held-out rows in their places."""
    if len(log_odds) == len(held_out):
        return log_odds
    spread = np.zeros((len(held_out), log_odds.shape[1]), np.float32)
    spread[held_out] = log_odds
    return spread


def _chance_of(candidates: Candidates, wanted: Array) -> Floats:
    """Return the score of each row's wanted set. One that is no candidate has next to no chance."""
    matches = keys(candidates.sets) == wanted[candidates.rows]
    return np.add.reduceat(candidates.scores * matches, candidates.offsets[:-1])
