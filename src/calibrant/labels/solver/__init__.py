"""Fit one L2-regularised linear model per label, many labels at once."""

from calibrant.labels.solver.linear import LinearScorer, as_rows, fit_linear

__all__ = ["LinearScorer", "as_rows", "fit_linear"]
