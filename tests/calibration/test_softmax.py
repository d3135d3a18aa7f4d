"""The one solver behind the second stage's linear models."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from calibrant.calibration.softmax import fit_softmax


def test_single_candidates_give_logistic_regression():
    random = np.random.default_rng(0)
    design, counts = random.normal(size=(300, 4)), random.random(300)
    correct = design @ [2, -1, 0, 0] + random.logistic(size=300) > 0
    peer = LogisticRegression(alpha=0.25, fit_intercept=False, tol=1e-8).fit(
        design, correct, counts
    )
    found, _ = fit_softmax(design, correct, np.zeros(4), 2.0, counts=counts, tolerance=1e-9)
    np.testing.assert_allclose(found, peer.coef_[0], atol=1e-4)


def test_lists_reach_the_minimum_from_a_hopeless_prior():
    random, prior = np.random.default_rng(0), np.array([20.0, 0])
    design = random.normal(size=(100, 3, 2))
    correct = random.integers(4, size=(100, 1)) == np.arange(3)

    def loss(weights):
        scores = design @ weights
        totals = logsumexp(np.column_stack([scores, np.zeros(100)]), axis=1)
        return totals.sum() - scores[correct].sum() + np.sum((weights - prior) ** 2) / 2

    offsets, best = 3 * np.arange(101), minimize(loss, np.zeros(2))
    found, least = fit_softmax(design.reshape(-1, 2), correct.ravel(), prior, offsets=offsets)
    np.testing.assert_allclose([*found, least], [*best.x, best.fun], atol=0.01)
