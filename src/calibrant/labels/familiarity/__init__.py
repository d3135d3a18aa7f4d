"""Tell the rows that are unlike the training rows, whose confidence cannot be trusted."""

from calibrant.labels.familiarity.rules import Familiarity

__all__ = ["Familiarity"]
