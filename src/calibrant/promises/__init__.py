"""What may be promised, on which rows, for which model; keeping, checking and withdrawing it."""

from calibrant.promises.keeping import Attempt, Promises
from calibrant.promises.outcomes import Check, Outcomes
from calibrant.promises.promise import Coverage, Promise
from calibrant.promises.tag_outcomes import TagOutcomes
from calibrant.promises.tags import TagCertificate

__all__ = [
    "Attempt",
    "Check",
    "Coverage",
    "Outcomes",
    "Promise",
    "Promises",
    "TagCertificate",
    "TagOutcomes",
]
