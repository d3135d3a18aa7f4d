"""How the two stages are fitted, the second on out-of-fold evidence from the first."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints
from calibrant.labels.folds import FOLDS, assign_folds, seed_of
from calibrant.labels.rerank.candidates import Proposer
from calibrant.labels.rerank.decoding import Remainder
from calibrant.labels.rerank.evidence import Evidence, FirstStage, affordable_sets, label_slots
from calibrant.labels.rerank.examples import Examples, joined
from calibrant.labels.rerank.expansion import KernelExpansion
from calibrant.labels.rerank.features import Describer
from calibrant.labels.rerank.folding import held_out_folds, held_out_from_experts
from calibrant.labels.rerank.network import SetNetwork
from calibrant.labels.rerank.panel import Opinions, Panel
from calibrant.labels.rerank.plans import (
    EveryLabel,
    Plan,
    Shortlisted,
    memory_needed,
    name_features,
    needs_shortlist,
    rows_to_judge,
    shortlist_length,
)
from calibrant.labels.rerank.reranker import Reranker
from calibrant.labels.rerank.shortlisting import LabelJudge, ShortlistStage
from calibrant.labels.rerank.tuning import LinearChoice, Split, choose_linear
from calibrant.labels.rerank.unseen import UnseenLabels
from calibrant.labels.rerank.usefulness import ROWS_TO_TELL, neighbours_help
from calibrant.labels.scorers import Rows, Scorer
from calibrant.labels.scorers.experts import Lesson, Trained
from calibrant.labels.scorers.regression import Penalty
from calibrant.labels.scorers.shortlist.margins import COST
from calibrant.labels.search import Candidates
from calibrant.labels.sets import Sets, sizes
from calibrant.labels.threads import single_threaded_blas
from calibrant.progress import Progress, Stages, part_of, start_stage

_ENOUGH_ROWS = 16_000  # More out-of-fold rows than this teach the network nothing new.
_ENOUGH_LONG_LISTS = 1000
_JUDGES = 3
_ENOUGH_TUNING_ROWS = 800
# Few rows are split into folds several times, so that the luck of one split is not learned.
_MAX_SPLITS, _ROWS_OF_ALL_SPLITS = 3, 2000
_REMAINDER_CELLS = 2_000_000

# For each split, batches of held-out rows with the evidence on them.
type _HeldOut = list[list[tuple[Ints, Evidence]]]
# It is shown a batch of held-out rows, their scored candidates, and their labels' chances.
type Witness = Callable[[Ints, Candidates, sparse.csr_array], None]


class TrainableReranker(Reranker):
    """A subclass supplies the scorer, and any experts, through the methods at the end."""

    min_rows = 10
    _witness: Witness | None = None

    def fit_showing(self, witness: Witness, *arguments: Any) -> None:
        """Call `fit`, and show the witness how every row is judged when it is held out."""
        self._witness = witness
        try:
            self.fit(*arguments)
        finally:
            del self._witness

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
        shortlisted = needs_shortlist(given.shape[1], Y.shape[1])
        enough = min(rows_to_judge(given), _ENOUGH_ROWS) if shortlisted else _ENOUGH_ROWS
        enough = len(aside) if self._witness else enough
        held = [[aside]] if partial else [list(held_out_folds(folds, enough)) for folds in splits]
        self.proposer_, self.describer_, self.panel_ = Proposer(), Describer(), None
        progress, parts = start_stage(stages, "Training"), sum(map(len, held)) + 3
        steps = (part_of(progress, part, parts) for part in range(1, parts))
        progress(0, 1)
        with single_threaded_blas():
            plan = self._plan(given, Y, splits[0], shortlisted)
            gathered, plan = self._out_of_fold(opinions, Y, held, plan, seed, steps)
            if shortlisted:
                self.judge_ = self._fit_judge(gathered, Y, seed)
                longer = [(rows, own.longer) for rows, own in gathered[0] if own.longer]
                self.long_judge_ = self._fit_judge([longer], Y, seed)
            if trained:
                self._fit_panel(trained, gathered, Y)
            examples = [
                [Examples(rows, *self._describe(evidence)) for rows, evidence in split]
                for split in gathered
            ]
            del gathered
            self._fit_first_stage(given, Y, plan, next(steps))
            share = 1 - (aside.mean() if partial else 1 / FOLDS)
            self.stage_.known = self.stage_.known.as_if_from(share)
            # A shortlist's judge has met labels without rows, since each fold lacks some.
            logits = [part.found.logits for part in examples[0]]
            self.unseen_ = UnseenLabels.none() if shortlisted else UnseenLabels.fit(logits, Y)
            self._fit_second_stage(examples, Y, seed)
            if self._witness:
                for part in chain(*examples):
                    found = self._scored(part.found, part.features)
                    self._witness(part.rows, found.candidates, self._listed(found))
        progress(1, 1)

    def _memory_needed(self, features: Any, Y: Sets) -> float:
        return memory_needed(features.size, features.shape[1], Y)

    def _plan(self, given: Any, Y: Sets, folds: Ints, shortlisted: bool) -> Plan:
        slots = label_slots(Y)
        if shortlisted:
            self.C_ = COST
            names = name_features(self.form_.names, self.preparer_, given.shape[1])
            return Shortlisted(names, slots, shortlist_length(Y))
        linear = self._tune(given, Y, folds)
        self.C_ = linear.penalty.C
        return EveryLabel(linear, slots, affordable_sets(self._features(given), Y, linear.kernel))

    def _tune(self, given: Any, Y: Sets, folds: Ints) -> LinearChoice:
        splits = []
        for held_out in held_out_folds(folds, _ENOUGH_TUNING_ROWS):
            X = self._features(self._as_if_prepared_on(given, ~held_out))
            splits.append(Split(X[~held_out], Y[~held_out], X[held_out], Y[held_out]))
        return choose_linear(splits, self.n_jobs)

    def _out_of_fold(
        self,
        opinions: Opinions,
        Y: Sets,
        held: list[list[Bools]],
        plan: Plan,
        seed: int,
        steps: Iterator[Progress],
    ) -> tuple[_HeldOut, Plan]:
        """Return the evidence on each fold's rows from a first stage that is fitted on the others.

        Once there are enough rows to tell, the plan loses its neighbours unless they help.
        """
        gathered: _HeldOut = []
        for folds in held:
            batches: list[tuple[Ints, Evidence]] = []
            gathered.append(batches)
            for held_out in folds:
                before = sum(len(rows) for rows, _ in batches)
                given = self._as_if_prepared_on(opinions.given, ~held_out)
                self._fit_first_stage(given[~held_out], Y[~held_out], plan, next(steps))
                # Shuffled, since leading rows stand for all of them and a file may be sorted.
                rows = np.random.default_rng(seed).permutation(np.flatnonzero(held_out))
                rows = rows if self._witness else rows[:_ENOUGH_ROWS]
                batches += self._gather(replace(opinions, given=given), rows, before)
                del given, self.stage_
                can_tell = before < ROWS_TO_TELL <= before + len(rows)
                if (
                    can_tell
                    and isinstance(plan, EveryLabel)
                    and not self._neighbours_help(batches, Y)
                ):
                    plan = plan._replace(with_neighbours=False)
                    batches[:] = [(at, found.without_neighbours()) for at, found in batches]
        return gathered, plan

    def _gather(
        self, opinions: Opinions, rows: Ints, before: int
    ) -> Iterator[tuple[Ints, Evidence]]:
        """Yield the evidence on batches of these rows, which follow so many others."""
        size = self._batch_rows()
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            evidence = self._evidence(part := opinions[batch])
            if isinstance(self.stage_, ShortlistStage) and before + start < _ENOUGH_LONG_LISTS:
                evidence.longer = self.stage_(self._rows(part.given), self.scorer_, long=True)
            yield batch, evidence

    def _fit_first_stage(self, given: Any, Y: Sets, plan: Plan, progress: Progress) -> None:
        kernel = isinstance(plan, EveryLabel) and plan.linear.kernel
        self.expansion_ = KernelExpansion.fit(self._features(given)) if kernel else None
        rows = self._rows(given)
        if isinstance(plan, Shortlisted):
            self.scorer_ = self._fit_shortlist_scorer(rows, Y, plan, progress)
            self.stage_ = ShortlistStage.fit(rows, Y, plan.slots, plan.length)
        else:
            penalty = plan.linear.penalty
            self.scorer_ = self._fit_scorer(rows, Y, penalty)
            progress(1, 3)
            self.stage_ = FirstStage.fit(
                rows, Y, plan.slots, penalty, plan.whole_sets, plan.with_neighbours, self.n_jobs
            )
        progress(1, 1)

    def _fit_judge(self, gathered: _HeldOut, Y: Sets, seed: int) -> LabelJudge:
        batches = [(evidence, Y[rows]) for rows, evidence in chain(*gathered)]
        groups = self.groups_[np.concatenate([rows for rows, _ in chain(*gathered)])]
        folds = assign_folds(groups, seed + _MAX_SPLITS, _JUDGES)
        return LabelJudge.fit(batches, folds, len(gathered), seed, self.n_jobs)

    def _fit_panel(self, trained: list[Trained], gathered: _HeldOut, Y: Sets) -> None:
        batches = [
            (self._judged(evidence), evidence.listing.in_columns(Y[rows]))
            for rows, evidence in chain(*gathered)
        ]
        self.panel_ = Panel.fit([found.expert for found in trained], batches)

    def _neighbours_help(self, batches: list[tuple[Ints, Evidence]], Y: Sets) -> bool:
        needed = np.searchsorted(np.cumsum([len(rows) for rows, _ in batches]), ROWS_TO_TELL) + 1
        tried = [Examples(rows, *self._describe(found)) for rows, found in batches[:needed]]
        _, candidates, features, correct = joined(tried, Y)
        return neighbours_help(features, candidates.offsets, correct)

    def _fit_second_stage(self, by_split: list[list[Examples]], Y: Sets, seed: int) -> None:
        examples = [part for split in by_split for part in split]
        rows, candidates, features, correct = joined(examples, Y)
        lists = self._lists(candidates, features)
        slots, folds = (
            self.stage_.slots.max() + 1,
            assign_folds(self.groups_[rows], seed + _MAX_SPLITS),
        )
        self.network_ = SetNetwork.fit(
            lists, correct, slots, folds, len(by_split), seed, self.n_jobs
        )

        found = np.add.reduceat(correct, candidates.offsets[:-1]) > 0
        logits = np.vstack([part.found.logits for part in examples])
        count = min(len(rows) // len(by_split), max(_REMAINDER_CELLS // logits.shape[1], 500))
        by_column = Candidates.joined([part.found.by_column for part in examples])
        by_column.scores = self.network_(lists)
        truth = sparse.vstack([part.found.listing.in_columns(Y[part.rows]) for part in examples])
        self.remainder_ = Remainder.fit(
            logits[:count],
            by_column.head(count),
            truth[:count],
            sizes(Y[rows[:count]]),
            found[:count],
        )

    def _as_if_prepared_on(self, given: Any, fitted: Bools) -> Any:
        """Undo what preparing the rows has learned from those that are not `fitted`."""
        return given

    def _train_experts(self, lesson: Lesson) -> list[Trained]:
        """Return the further scorers that the settings and the columns call for."""
        return []

    def _fit_scorer(self, rows: Rows, Y: Sets, penalty: Penalty) -> Scorer:
        """Return a scorer that has seen only these rows. `penalty` suits linear models of them."""
        raise NotImplementedError

    def _fit_shortlist_scorer(
        self, rows: Rows, Y: Sets, plan: Shortlisted, progress: Progress
    ) -> Scorer:
        """Like `_fit_scorer`, for many labels. The stage cuts down a scorer of every label."""
        return self._fit_scorer(rows, Y, Penalty(self.C_, by_relevance=True))


def _for_every_row(log_odds: Floats, held_out: Bools) -> Floats:
    """Put log-odds that are only for the held-out rows in their places."""
    if len(log_odds) == len(held_out):
        return log_odds
    spread = np.zeros((len(held_out), log_odds.shape[1]), np.float32)
    spread[held_out] = log_odds
    return spread
