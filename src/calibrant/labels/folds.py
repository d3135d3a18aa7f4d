"""Split rows so that a model is never judged on a copy of a row that it learned from."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from calibrant.arrays import Ints

FOLDS = 5


def seed_of(random_state: Any) -> int:
    """Return a seed for anything that scikit-learn takes, without using NumPy's global state."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))


def assign_folds(groups: Ints, seed: int, folds: int = FOLDS) -> Ints:
    """Return each row's fold, given each row's group. The rows of a group share one."""
    distinct, group = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[group] % folds
