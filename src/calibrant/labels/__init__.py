"""Label sets: scikit-learn estimators that predict whole sets, each with a confidence."""

from calibrant.labels.relevance import BinaryRelevance
from calibrant.labels.search import top_sets

__all__ = ["BinaryRelevance", "top_sets"]
