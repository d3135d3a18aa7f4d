"""Split rows so that a model is never judged on a copy of a row that it learned from."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from calibrant.arrays import Ints
from calibrant.labels.base import fingerprints

FOLDS = 5


def seed_of(random_state: Any) -> int:
    """Return a seed for anything that scikit-learn takes, without using NumPy's global state."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))


def assign_folds(features: Any, seed: int, folds: int = FOLDS) -> Ints:
    """Return each row's fold. Equal rows share one, unless there are too few distinct rows."""
    _, group, sizes = np.unique(fingerprints(features), return_inverse=True, return_counts=True)
    random = np.random.default_rng(seed)
    if len(sizes) < 10 * folds and sizes.max() > 1:
        # So few distinct rows are the whole input space, and new rows will repeat them too.
        return random.permutation(len(group)) % folds
    return random.permutation(len(sizes))[group] % folds
