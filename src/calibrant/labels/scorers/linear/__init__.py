"""Fit one L2-regularised linear model per label, many labels at once."""

from calibrant.labels.scorers.linear.fitting import (
    CompactScorer,
    LinearScorer,
    as_rows,
    filled_rows,
    fit_linear,
    is_mostly_filled,
)

__all__ = [
    "CompactScorer",
    "LinearScorer",
    "as_rows",
    "filled_rows",
    "fit_linear",
    "is_mostly_filled",
]
