"""Simulated rows whose tags depend on each other, and how often a promise about them breaks.

A world is a large population of groups of rows. Draws are taken from it with replacement, so the
true precision and recall of any threshold are known exactly.
"""

from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import expit

from calibrant.calibration.pooled import least_sure
from calibrant.promises import TagOutcomes

POPULATION, LABELS, SHARE = 20_000, 8, 0.9


def _related(random, shared=2.0, own=2.0):
    """One draw of luck decides all of a row's tags."""
    evidence = random.normal(-2, own, (POPULATION, LABELS))
    evidence += random.normal(0, shared, (POPULATION, 1))
    return evidence, random.logistic(size=(POPULATION, 1)) < evidence


def calibrated(random):
    evidence, truth = _related(random)
    return expit(evidence), truth, 1


def all_or_none(random):
    evidence, truth = _related(random, shared=4, own=0)
    return expit(evidence), truth, 1


def too_sure(random):
    evidence, truth = _related(random)
    return expit(2 * evidence + 1), truth, 1


def too_modest(random):
    evidence, truth = _related(random)
    return expit(evidence / 2), truth, 1


def just_short(random):
    """Whatever the scores say, 89.8% of the rows have both of their likely tags."""
    likely = np.arange(LABELS) < 2
    right = np.arange(POPULATION)[:, None] < 0.898 * POPULATION
    return random.uniform(0.95, 1, (POPULATION, 1)) * likely, right & likely, 1


def rare_floods(random):
    """One row in 150 has every label, and the model misses them all."""
    evidence, truth = _related(random, shared=0)
    flooded = random.random((POPULATION, 1)) < 1 / 150
    return expit(evidence - 6 * flooded), truth | flooded, 1


def threads(random):
    return *calibrated(random)[:2], 4


def uneven_groups(random):
    """The large groups are the ones that the model gets wrong."""
    evidence, truth = _related(random)
    copies = random.zipf(2.5, POPULATION).clip(max=100)
    misled = (copies > 5) & (random.random(POPULATION) < 0.3)
    return expit(np.where(misled[:, None], np.roll(evidence, 1, 1), evidence)), truth, copies


WORLDS = [
    calibrated,
    all_or_none,
    too_sure,
    too_modest,
    just_short,
    rare_floods,
    threads,
    uneven_groups,
]


def simulate(world, measure, groups, draws, column=None):
    """Return the shares of draws in which a promise is made, and in which it is broken."""
    random = np.random.default_rng(0)
    chances, truth, copies = world(random)
    copies, sizes = np.broadcast_to(copies, POPULATION), truth.sum(axis=1)
    chances, sets = sparse.csr_array(chances), sparse.csr_array(truth.astype(np.int8))
    true_tags = copies @ (sizes if column is None else truth[:, column])

    @cache
    def falling(rule):
        least = least_sure(SHARE) if measure == "precision" else 0
        tags = rule.chances(chances, np.zeros(POPULATION, bool), least).tocoo()
        order = np.argsort(-tags.data)
        weights, right = copies[tags.row][order], truth[tags.coords][order]
        return -tags.data[order], np.r_[0, weights.cumsum()], np.r_[0, (weights * right).cumsum()]

    made = broken = 0
    for _ in range(draws):
        drawn, trained_on = (random.integers(POPULATION, size=n * groups) for n in (1, 4))
        group = np.arange(groups).repeat(copies[drawn])
        rows = chances[drawn[group]], sets[drawn[group]], group, np.zeros(len(group), bool)
        subject = measure, None if column is None else str(column)
        rule, test = TagOutcomes(subject, *rows, column, sizes[trained_on].max()).test(SHARE)
        if np.isfinite(threshold := test.threshold(SHARE, 0.9)):
            negated, listed, right = falling(rule)
            at = np.searchsorted(negated, -threshold, "right")
            made += 1
            broken += right[at] < SHARE * (listed[at] if measure == "precision" else true_tags)
    return made / draws, broken / draws
