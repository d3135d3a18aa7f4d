"""Linear models of which candidate is right, in a softmax with a fixed 0 for "none of these"."""

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints

_MAX_STEPS, _MAX_HALVINGS = 50, 30
_HIGHEST_SCORE = 300  # Its exponential is still finite.


def fit_softmax(
    design: Floats,
    correct: Bools | Floats,
    prior: Floats,
    spread: Floats | float = 1.0,
    *,
    offsets: Ints | None = None,
    counts: Floats | float = 1.0,
    start: Floats | None = None,
    tolerance: float = 1e-3,
) -> tuple[Floats, float]:
    """Return the most probable weights, each about `spread` from its `prior`, and their loss.

    `design` is (candidates, features), and list i has `offsets[i]:offsets[i + 1]`. Without offsets
    each candidate stands alone, which is logistic regression. `correct` may be a chance. A list
    counts `counts` times. Newton's method stops when it expects to gain under `tolerance` nats.
    """
    design = np.asarray(design, np.float64)
    offsets = np.arange(len(design) + 1) if offsets is None else offsets
    lengths, stiffness = np.diff(offsets), np.broadcast_to(spread, len(prior)) ** -2.0
    counts = np.broadcast_to(counts, len(lengths))
    of_candidates = counts.repeat(lengths)
    hits = np.flatnonzero(correct)
    of_hits = of_candidates[hits] * correct[hits]
    of_correct = of_hits @ design[hits]

    def judge(weights: Floats) -> tuple[float, Floats]:
        scores = np.minimum(design @ weights, _HIGHEST_SCORE)
        odds = np.exp(scores)
        totals = 1 + np.add.reduceat(odds, offsets[:-1])
        loss = counts @ np.log(totals) - of_hits @ scores[hits]
        return float(loss + stiffness @ (weights - prior) ** 2 / 2), odds / totals.repeat(lengths)

    weights = prior if start is None else start
    loss, chances = judge(weights)
    for _ in range(_MAX_STEPS):
        means = sparse.csr_array((chances, np.arange(len(design)), offsets)) @ design
        slope = counts @ means - of_correct + stiffness * (weights - prior)
        curvature = _products(design, of_candidates * chances) - _products(means, counts)
        step = np.linalg.solve(curvature + np.diag(stiffness), slope)
        if step @ slope < 2 * tolerance:
            break
        for _ in range(_MAX_HALVINGS):
            if (tried := judge(weights - step))[0] <= loss:
                break
            step /= 2
        weights, (loss, chances) = weights - step, tried
    return weights, loss


def _products(rows: Floats, counts: Floats) -> Floats:
    scaled = rows * np.sqrt(counts)[:, None]
    return np.asarray(scaled.T @ scaled)
