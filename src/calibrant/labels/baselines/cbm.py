"""Conditional Bernoulli mixture: a gate chooses among several binary relevance models."""

from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from scipy.special import logsumexp, softmax

from calibrant.arrays import Floats, Ints
from calibrant.labels.baselines.base import (
    LABEL_SCORER,
    MAX_WEIGHTS,
    SETTING,
    TOLERANCE,
    Baseline,
    searched,
)
from calibrant.labels.baselines.softmax import MAX_SOFTMAX_WEIGHTS, PartSoftmax
from calibrant.labels.scorers.linear import LinearScorer, fit_linear
from calibrant.labels.search import search
from calibrant.labels.sets import Sets, label_shares, sizes
from calibrant.store import fields, storable

_LEAST_RESPONSIBILITY = 0.01
_GATE_STEPS = 20
_DEPTHS = (2, 8, 64)


@storable("cbm")
@dataclass(eq=False, repr=False, kw_only=True)
class BernoulliMixture(Baseline):
    """Fitted by EM, from a mixture of the labels alone. `objective_` has each round's likelihood.

    For speed, a component skips rows for which it is under 1% responsible, so EM also stops
    if the penalised likelihood fails to rise. The exact search gives up after 64 sets a component.
    As in its authors' code, the empty set is predicted only if a training row has it.
    """

    C: float | None = searched(5.0, 15.0, 50.0)
    components: int = 20
    rounds: int = 4

    stored = fields.declare(
        C=SETTING,
        components=int,
        rounds=int,
        allows_empty_=bool,
        depths_=fields.list_of(fields.integer(1)),
        objective_=fields.list_of(float),
        gate_=fields.nested(PartSoftmax, features="inputs", classes="experts"),
        experts_=fields.list_of(LABEL_SCORER, "experts"),
    )

    def _most_features(self, Y: Sets) -> int:
        return int(min(MAX_WEIGHTS // Y.shape[1], MAX_SOFTMAX_WEIGHTS) // self.components)

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        C, self.allows_empty_ = self.settings_["C"], bool(sizes(Y).min() == 0)
        shares = _label_mixture(Y, self.components, self.seed_)
        self.depths_ = _DEPTHS
        self.objective_: list[float] = []
        for _ in range(self.rounds):
            shares = shares[:, shares.max(0) > 0.1 / self.components]
            shares /= shares.sum(1, keepdims=True)
            each, none = sparse.eye_array(shares.shape[1]).tocsr(), (shares.shape[1], 0)
            gate = PartSoftmax.fit(X, shares, each, sparse.csr_array(none), C, _GATE_STEPS)
            experts = Parallel(self.n_jobs, prefer="threads")(
                delayed(_fit_expert)(X, Y, C, share) for share in shares.T
            )
            logits = (expert(X) for expert in experts)
            joint = np.log(gate(X)) + np.column_stack(
                [Y.multiply(z).sum(axis=1) - _log_partition(z) for z in logits]
            )
            squares = sum(np.square(s.weights).sum(dtype=float) for s in [gate.scorer, *experts])
            objective = float(logsumexp(joint, 1).sum(dtype=float) - squares / (2 * C))
            if self.objective_ and objective <= self.objective_[-1]:
                break
            self.gate_, self.experts_ = gate, experts
            self.objective_.append(objective)
            shares = softmax(joint, 1)

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        gate, logits = self.gate_(X), np.stack([expert(X) for expert in self.experts_], 2)
        offsets = np.log(gate) - _log_partition(logits)
        rows, found = np.arange(len(gate)), []
        for depth in self.depths_:
            sets, chances, bound = self._best_among(logits[rows], offsets[rows], gate[rows], depth)
            settled = (chances >= bound) | (depth == self.depths_[-1])
            found.append((rows[settled], sets[settled], chances[settled]))
            if not len(rows := rows[~settled]):
                break
        order, sets, chances = zip(*found, strict=True)
        back = np.concatenate(order).argsort()
        return sparse.vstack(sets, "csr")[back], np.concatenate(chances)[back]

    def _best_among(
        self, logits: Floats, offsets: Floats, gate: Floats, depth: int
    ) -> tuple[Sets, Floats, Floats]:
        """Return the best of each component's top sets, and the most that any other can have."""
        rows, labels, components = logits.shape
        best: list[tuple[Sets, Floats]] = []
        bound = np.zeros(rows)
        for component in range(components):
            top = search(logits[:, :, component], depth)
            bound += gate[:, component] * top.scores[top.offsets[1:] - 1]
            cells: Ints = top.sets.indices + labels * top.rows.repeat(sizes(top.sets))
            shape = top.sets.shape[0], rows * labels
            members = sparse.csr_array((top.sets.data, cells, top.sets.indptr), shape=shape)
            top.scores = np.exp(members @ logits.reshape(-1, components) + offsets[top.rows]).sum(1)
            top.scores[(sizes(top.sets) == 0) & (not self.allows_empty_)] = -1
            best.append((top.sets[top.best()], top.scores[top.best()]))
        chances = np.stack([chance for _, chance in best])
        winners = chances.argmax(0) * rows + np.arange(rows)
        return sparse.vstack([sets for sets, _ in best], "csr")[winners], chances.max(0), bound


def _fit_expert(X: sparse.csr_array, Y: Sets, C: float, share: Floats) -> LinearScorer:
    rows = share >= min(_LEAST_RESPONSIBILITY, float(share.max()))
    return fit_linear(X[rows], Y[rows], C * share[rows, None], tol=TOLERANCE)


def _log_partition(logits: Floats) -> Floats:
    """Σ log(1 + e^logit) over the labels, which are axis 1."""
    return np.asarray((np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))).sum(1))


def _label_mixture(Y: Sets, components: int, seed: int) -> Floats:
    """Return the responsibilities under a Bernoulli mixture that ignores the features."""
    random = np.random.default_rng(seed)
    founders = Y[random.integers(Y.shape[0], size=components)].T.toarray()
    means = 0.5 * founders + 0.5 * label_shares(Y)[:, None]
    weights = np.ones(components)
    for _ in range(30):
        off = np.log1p(-means)
        shares = softmax(Y @ (np.log(means) - off) + off.sum(0) + np.log(weights), 1)
        weights = shares.sum(0) + 0.02
        means = (Y.T @ shares + 0.01) / weights
    return np.asarray(shares)
