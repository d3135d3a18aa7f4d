"""Split rows so that a model is never judged on a copy of a row that it learned from."""

from typing import Any

import numpy as np

from calibrant.arrays import Array, Ints
from calibrant.errors import DataError
from calibrant.labels.scikit import check_random_state

FOLDS = 5

_FEWEST_GROUPS = 4 * FOLDS


def seed_of(random_state: Any) -> int:
    """Return a seed for anything that scikit-learn takes, without using NumPy's global state."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))


def fold_groups(groups: Ints, named: Array | None) -> Ints:
    """Return the groups that folds can keep together. `named` are the user's own, if any."""
    count = len(np.unique(groups))
    if named is None:
        # A model learns nothing from folds of a few rows, however often each is repeated.
        return groups if count >= _FEWEST_GROUPS else np.arange(len(groups))
    if count < min(FOLDS, len(groups)):
        raise DataError(
            f"The rows form only {count} groups, and training needs {FOLDS}. Group them by "
            "something finer, or not at all."
        )
    return groups


def assign_folds(groups: Ints, seed: int, folds: int = FOLDS) -> Ints:
    """Return each row's fold, given each row's group. The rows of a group share one."""
    distinct, group = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[group] % folds
