"""Turn matrices, raw text, photos and mixed tables into well-scaled features, inside the model."""

from calibrant.labels.features.columns import Columns, as_columns
from calibrant.labels.features.photo_cells import photo_column
from calibrant.labels.features.preparer import Preparer

__all__ = ["Columns", "Preparer", "as_columns", "photo_column"]
