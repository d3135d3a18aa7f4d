"""Turn matrices, raw text and mixed tables into well-scaled features, inside the model."""

from calibrant.labels.preparation.columns import Columns, as_columns
from calibrant.labels.preparation.preparer import Preparer

__all__ = ["Columns", "Preparer", "as_columns"]
