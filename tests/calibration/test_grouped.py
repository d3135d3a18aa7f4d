import numpy as np
import pytest
from scipy.stats import binom

from calibrant.calibration import certify_threshold
from calibrant.calibration.grouped import grouped_test
from calibrant.calibration.tally import tallies

DRAWS = 150


def uniform(rng, rows):
    confidence = rng.random(rows)
    return confidence, rng.random(rows) < confidence


def test_tallies_match_counting_by_hand():
    rng = np.random.default_rng(0)
    confidence, correct = uniform(rng, 300)
    confidence, group, thresholds = confidence.round(1), rng.integers(0, 40, 300), [2, 0.7, 0.3, 0]
    found = tallies(confidence, correct, group, np.array(thresholds))
    for threshold, tally in zip(thresholds, found, strict=True):
        members = ((group == name) & (confidence >= threshold) for name in range(40))
        expected = sorted((rows.sum(), correct[rows].sum()) for rows in members if rows.any())
        listed = np.repeat(np.c_[tally.size, tally.right], tally.count.astype(int), axis=0)
        assert list(map(tuple, listed)) == expected


def parts_that_fall_together(rng):
    group = np.repeat(np.arange(150), rng.geometric(1 / 12, 150))
    return rng.random(len(group)), rng.random(len(group)) < rng.beta(0.79, 0.21, 150)[group], group


def copies_of_very_unequal_size(rng):
    group = np.repeat(np.arange(300), np.minimum(1 + rng.pareto(1, 300), 200).astype(int))
    return rng.random(300)[group], (rng.random(300) < 0.799)[group], group


def large_groups_are_worse(rng):
    """Nine in ten groups are right, but under eight in ten rows."""
    large = rng.random(400) < 0.05
    group = np.repeat(np.arange(400), np.where(large, 12, 1))
    return rng.random(400)[group], (rng.random(400) < np.where(large, 0.58, 0.93))[group], group


@pytest.mark.parametrize(
    "world", [parts_that_fall_together, copies_of_very_unequal_size, large_groups_are_worse]
)
def test_groups_keep_the_promise_that_treating_rows_as_independent_breaks(world):
    rng, naive, grouped = np.random.default_rng(0), 0, 0
    for _ in range(DRAWS):
        confidence, correct, group = world(rng)
        naive += certify_threshold(confidence, correct).certified
        grouped += grouped_test(confidence, correct, group).lowest_threshold(0.8, 0.9) <= 1
    assert grouped <= binom.ppf(0.9, DRAWS, 0.1) < naive / 1.25


def test_groups_cost_nothing_when_single_and_gain_nothing_from_copies():
    confidence, correct = uniform(np.random.default_rng(1), 800)
    plain = certify_threshold(confidence, correct)
    assert certify_threshold(confidence, correct, groups=range(800)).threshold == plain.threshold
    copied = [np.repeat(values, 10) for values in (confidence, correct, np.arange(800))]
    cut = certify_threshold(*copied[:2], groups=copied[2])
    assert cut.accepted_share == pytest.approx(plain.accepted_share, abs=0.02)
    assert not certify_threshold(np.ones(500), np.ones(500), groups=np.arange(500) % 3).certified


@pytest.mark.parametrize("template_is_right", [True, False])
def test_one_giant_template_counts_in_full_only_against_the_promise(template_is_right):
    confidence, correct = uniform(np.random.default_rng(1), 1500)
    cut = certify_threshold(
        np.r_[confidence, np.full(600, 0.99)],
        np.r_[correct, np.full(600, template_is_right)],
        groups=np.minimum(np.arange(2100), 1500),
    )
    alone = certify_threshold(confidence, correct).threshold
    assert cut.threshold == pytest.approx(alone if template_is_right else np.inf, abs=0.02)


def test_the_parts_of_a_group_each_add_evidence_in_any_order():
    rng = np.random.default_rng(0)
    (confidence, correct), group = uniform(rng, 4000), np.arange(4000) // 10
    cut = certify_threshold(confidence, correct, groups=group)
    assert 0.32 < cut.accepted_share < 0.4
    order = rng.permutation(4000)
    shuffled = certify_threshold(confidence[order], correct[order], groups=group[order])
    assert shuffled.threshold == cut.threshold


@pytest.mark.parametrize("groups", [1, 2, 5])
def test_a_handful_of_groups_promises_nothing(groups):
    confidence = np.random.default_rng(0).random(200)
    cut = certify_threshold(confidence, np.ones(200), groups=np.arange(200) % groups)
    assert not cut.certified
