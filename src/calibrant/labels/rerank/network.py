"""The second stage: small networks that share each row's probability among its candidates.

A candidate's score starts from the scorer's opinion and the set's count, and a network corrects it.
The network has one hidden layer, and reads the candidate's features and one learned vector per
member label. Scores compete in a softmax with a fixed 0 for "none of these", so what the candidates
get is the chance of being exactly right, and sums to less than one.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration.softmax import fit_softmax
from calibrant.labels.rerank.features import LOG_COUNT, LOG_PROBABILITY
from calibrant.labels.rerank.network_kernels import (
    BATCH_ROWS,
    Inputs,
    run_epoch,
    standardise,
    summarise,
    total_chances,
    total_loss,
)
from calibrant.labels.scorers.linear import lanes
from calibrant.labels.scorers.linear.lanes import LANES
from calibrant.store import fields, storable

_DECAY = 1.0
_LABEL_DECAY = 20.0
_MAX_EPOCHS = 60
_PATIENCE, _PATIENCE_ROWS = 3, 30_000  # Without a gain, stop after so many epochs or rows.
_MIN_STEPS = 40
_START_ROWS = 4000
# The starting score weighs two features, and a constant. Before any rows are seen, it is the
# first stage's log probability, give or take these standard errors.
_START_PRIOR, _START_SPREAD = np.array([1.0, 0.0, 0.0]), np.array([0.5, 0.3, 3.0])
# Held-out rows were fitted by the first stages of the others, so they are not quite new, and
# networks gain up to about this many nats on them where there is nothing to learn.
_CHANCE_GAIN = 10.0


class Lists(NamedTuple):
    """Each row's candidates, and each candidate's features and label slots."""

    offsets: Ints
    features: Floats
    ends: Ints
    slots: Ints


@storable("set-network")
@dataclass
class SetNetwork:
    """The starting score is the features times their `slopes`, plus `offset`.

    Features are held between the `lowest` and `highest` that training saw, since beyond them a
    network can only guess. `members` has the weights of each network.
    """

    stored = fields.declare(
        lowest=fields.array("float32", "features", infinite=True),
        highest=fields.array("float32", "features", infinite=True),
        means=fields.array("float32", "features"),
        scales=fields.array("float32", "features", low=0),
        slopes=fields.array("float32", "features"),
        offset=float,
        members=fields.array("float32", "networks", "features + slots + 2", LANES),
        leak=fields.number(0, 1),
    )

    lowest: Floats
    highest: Floats
    means: Floats
    scales: Floats
    slopes: Floats
    offset: float
    members: Floats
    leak: float = 0.2

    @classmethod
    def fit(
        cls,
        lists: Lists,
        correct: Bools,
        slots: int,
        folds: Ints,
        repeats: int,
        seed: int,
        n_jobs: int | None,
        starting: tuple[int, int] = (LOG_PROBABILITY, LOG_COUNT),
    ) -> Self:
        """Fit one network without each fold. Together the folds say how far to trust them.

        Each training row is in `lists` `repeats` times, and still counts as one. The starting
        score weighs the features that `starting` names.
        """
        features = lists.features
        lowest, highest, means, spreads = summarise(features)
        scales = np.float32(1) / np.maximum(spreads, np.float32(0.05))
        start = _fit_start(lists.offsets[: _START_ROWS + 1], features, correct, repeats, starting)
        self = cls(lowest, highest, means, scales, *start, np.empty(0))
        inputs = self._inputs(lists)
        learners = [
            _Learner(inputs, correct, slots, folds == fold, repeats, [seed, fold])
            for fold in np.unique(folds)
        ]
        self.members = _train(learners, len(folds) / repeats, n_jobs)
        return self

    def __call__(self, lists: Lists) -> Floats:
        total = total_chances(self.members, self._inputs(lists))
        return np.minimum(total / len(self.members), 1.0)

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(len(self.members), "it has no networks")
        fields.require(np.all(self.lowest <= self.highest), "its features' bounds cross")

    def _inputs(self, lists: Lists) -> Inputs:
        scaling = self.lowest, self.highest, self.means, self.scales
        features, starts = standardise(lists.features, *scaling, self.slopes, float(self.offset))
        return Inputs(lists.offsets, features, lists.ends, lists.slots, starts, float(self.leak))


def _fit_start(
    offsets: Ints, features: Floats, correct: Bools, repeats: int, starting: tuple[int, int]
) -> tuple[Floats, float]:
    """Return the most probable slopes and offset of a softmax without any network."""
    design = np.column_stack([features[: offsets[-1], list(starting)], np.ones(offsets[-1])])
    found, _ = fit_softmax(
        design,
        correct[: offsets[-1]],
        _START_PRIOR,
        _START_SPREAD,
        offsets=offsets,
        counts=1 / repeats,
    )
    slopes = np.zeros(features.shape[1], np.float32)
    slopes[list(starting)] = found[:-1]
    return slopes, float(found[-1])


class _Learner:
    """One network in training. `average` follows its weights, and is what predicts."""

    def __init__(
        self, inputs: Inputs, correct: Bools, slots: int, held: Bools, repeats: int, seed: list[int]
    ) -> None:
        self.inputs, self.correct, self.repeats, self.step = inputs, correct, repeats, 0
        self.random = random = np.random.default_rng(seed)
        self.rows, self.held_out = np.flatnonzero(~held), np.flatnonzero(held)
        features = inputs.features.shape[1]
        self.weights = lanes.zeros(features + slots + 2)
        self.weights[:features] = random.normal(0, 0.5 / np.sqrt(features), (features, LANES))
        self.weights[-1] = random.normal(0, 0.2, LANES)
        self.average = np.zeros_like(self.weights)  # No correction, until the first step.
        self.moments = np.zeros((2, *self.weights.shape), np.float32)
        self.decay = np.full(len(self.weights), _DECAY, np.float32)
        self.decay[features:-2], self.decay[-2] = _LABEL_DECAY, 0
        self.decay *= repeats / len(self.rows)

    def loss(self) -> float:
        return total_loss(self.average, self.held_out, self.correct, self.inputs) / self.repeats

    def learn(self) -> float:
        """Run an epoch, and return the loss of the held-out rows."""
        passes = -(-_MIN_STEPS * BATCH_ROWS // len(self.rows))
        order = np.concatenate([self.random.permutation(self.rows) for _ in range(passes)])
        state = (self.weights, self.average, self.moments, self.decay)
        self.step = run_epoch(*state, self.step, order, self.correct, self.inputs)
        return self.loss()


def _train(learners: list[_Learner], rows: float, n_jobs: int | None) -> Floats:
    """Return the networks of the best epoch, turned down as far as their gain may be chance."""
    best = np.stack([learner.average for learner in learners])
    uncorrected = least = sum(learner.loss() for learner in learners)
    waited = 0
    with Parallel(n_jobs, require="sharedmem") as parallel:
        for _ in range(_MAX_EPOCHS):
            loss = sum(parallel(delayed(learner.learn)() for learner in learners))
            waited = 0 if loss < least - 1e-3 * rows else waited + 1
            if loss < least:
                best, least = np.stack([learner.average for learner in learners]), loss
            if waited == _PATIENCE or waited * len(learners[0].rows) > _PATIENCE_ROWS:
                break
    gain = uncorrected - least
    best[:, -1] *= gain**2 / (gain**2 + _CHANCE_GAIN**2)
    return best
