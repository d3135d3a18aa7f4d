"""Promises about tags hold in simulations, although a row's tags depend on each other."""

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import beta, binom

from calibrant.calibration.pooled import Precision, Recall
from calibrant.promises import TagOutcomes

DRAWS = 400
ALLOWED = binom.ppf(0.99, DRAWS, 0.1)


def outcomes(measure, chances, truth, groups=None, held_back=None, column=None):
    held_back = np.zeros(len(truth), bool) if held_back is None else held_back
    subject = measure, None if column is None else "urgent"
    rows = sparse.csr_array(chances), sparse.csr_array(truth.astype(np.int8))
    return TagOutcomes(subject, *rows, groups, held_back, column)


@pytest.mark.parametrize(("tags", "most"), [(1, 1), (5, 5), (12, 3)])
def test_precision_just_short_is_seldom_promised(tags, most):
    """All tags of a row, or of four copies of it, are right or wrong together."""
    random, group, made = np.random.default_rng(0), np.arange(300).repeat(tags), 0
    for _ in range(DRAWS):
        chance, correct = random.uniform(0.95, 1, 300)[group], (random.random(300) < 0.899)[group]
        made += Precision.of(chance, correct, group, most).threshold(0.9, 0.9) < np.inf
    assert 0 < made <= ALLOWED


@pytest.mark.parametrize("tags", [1, 4])
def test_recall_holds_and_wastes_little(tags):
    """The true tags' chances are uniform, so a threshold's recall is what is left above it."""
    random, group = np.random.default_rng(1), np.arange(200).repeat(tags)
    tests = (Recall.of(random.random(200)[group], group >= 0, group, tags) for _ in range(DRAWS))
    thresholds = np.array([test.threshold(0.9, 0.9) for test in tests])
    assert np.sum(thresholds > 0.1) <= ALLOWED
    order_statistic = beta.mean(15, 186)  # The best that an exact test of 200 draws can do.
    assert thresholds.mean() > 0.85 * order_statistic


def test_the_order_of_the_rows_changes_nothing():
    random = np.random.default_rng(2)
    chances = random.beta(0.3, 0.3, (800, 4))
    truth, order = random.random((800, 1)) < chances, random.permutation(800)
    for measure in ("precision", "recall"):
        found = outcomes(measure, chances, truth)
        assert found.certify(0.9).threshold == found[order].certify(0.9).threshold < 1


def test_a_row_that_is_held_back_is_neither_sure_nor_rules_out_a_named_label():
    chances, held_back = np.tile([[0.99, 0.01], [0.01, 0.99]], (100, 1)), np.arange(200) < 2
    for measure, expected in (("precision", [0, 0, 1, 0]), ("recall", [1, 1, 1, 0])):
        found = outcomes(measure, chances, chances > 0.5, None, held_back, column=0)
        listed = found.certify(0.9).select(found.chances, held_back).toarray()
        assert listed[:4, 0].tolist() == expected
        assert not listed[:, 1].any()


def test_copies_are_no_further_evidence():
    chances, truth = np.full((600, 1), 0.99), np.ones((600, 1))
    for measure in ("precision", "recall"):
        assert outcomes(measure, chances, truth).certify(0.9).certified
        assert not outcomes(measure, chances, truth, np.arange(600) // 60).certify(0.9).certified


def test_rows_without_any_tag_promise_nothing():
    for measure in ("precision", "recall"):
        found = outcomes(measure, np.full((30, 2), 0.01), np.zeros((30, 2)))
        certificate = found.certify(0.9)
        assert not certificate.certified
        assert not found.check(certificate).broken
        assert "support no promise" in certificate.describe()
