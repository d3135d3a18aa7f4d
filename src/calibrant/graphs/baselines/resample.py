"""Bi-level resampling (Li et al. 2021): repeat images with rare predicates, and drop common ones.

Its source lengthens the epoch and trains for a fixed number of steps. Here an epoch keeps its
length and draws images in proportion to their repeats, which comes to the same.
"""

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.graphs.data.scenes import IGNORED, Scenes
from calibrant.graphs.learning.study import Method

COMMON_SHARE = 0.07
DROP_RATE = 0.7


def repeat_factors(counts: Ints) -> Floats:
    return np.asarray(np.sqrt(COMMON_SHARE * counts.sum() / counts.clip(min=1)).clip(min=1))


def resample(scenes: Scenes, rng: np.random.Generator) -> Scenes:
    factors = repeat_factors(np.bincount(scenes.relations[:, 2]))
    repeats = np.ones(len(scenes))
    np.maximum.at(repeats, scenes.relation_images, factors[scenes.relations[:, 2]])
    images = rng.choice(len(scenes), len(scenes), p=repeats / repeats.sum())
    drawn = scenes.take(images)
    predicates = drawn.relations[:, 2]
    rates = DROP_RATE * (1 - factors[predicates] / repeats[images][drawn.relation_images])
    return drawn.with_predicates(np.where(rng.random(len(rates)) < rates, IGNORED, predicates))


METHOD = Method(sample=resample)
