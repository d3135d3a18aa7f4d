"""The first stage for many labels: sparse weights, and only a few labels scored for each row."""

from calibrant.labels.scorers.shortlist.scorer import Shortlist, ShortlistScorer

__all__ = ["Shortlist", "ShortlistScorer"]
