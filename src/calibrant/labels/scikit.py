"""What estimators take from scikit-learn, without the libraries that it imports just in case."""

from calibrant.startup import postponing

# These two would be a third of the time that it takes to start up and predict a row.
with postponing("scipy.stats", "pandas"):
    from sklearn.base import BaseEstimator, ClassifierMixin, clone
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.extmath import randomized_svd
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        assert_all_finite,
        check_random_state,
        column_or_1d,
        validate_data,
    )

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "NotFittedError",
    "assert_all_finite",
    "available_if",
    "check_classification_targets",
    "check_random_state",
    "clone",
    "column_or_1d",
    "randomized_svd",
    "validate_data",
]
