"""From a file's labelled rows to a promise: which of them count, and what to tell the user."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats
from calibrant.errors import DataError
from calibrant.promises.copies import Overlap
from calibrant.promises.keeping import Attempt, Promises
from calibrant.promises.outcomes import Outcomes
from calibrant.promises.promise import Coverage
from calibrant.promises.provenance import refuse_own_labels
from calibrant.promises.recency import telling_rows

_LEAST_LEFT = 0.05
_TOLERATED_REPEATS = 0.1


@dataclass(frozen=True)
class Certification(Attempt):
    """An attempt, with how many rows it did not count.

    Those `left_out` are no news to the model. Those `outdated` are older than the rows that it
    rests on; if the latter are `worse`, they were found to be less often right.
    """

    left_out: int = 0
    outdated: int = 0
    worse: bool = False

    def noting(self, left_out: int) -> Self:
        return replace(self, left_out=left_out)

    @property
    def notes(self) -> list[str]:
        notes, latest = [], f"the latest {self.certificate.rows:,} rows"
        if self.left_out:
            notes.append(
                f"Left out {self.left_out:,} that are training rows, near copies of them, or in "
                "their groups."
            )
        if self.worse:
            notes.append(
                f"Only {latest} count, since they are less often right than those before. "
                "The rows, or how they are labelled, may have changed."
            )
        elif self.outdated:
            notes.append(f"The threshold is that of {latest}, which is the strictest.")
        return notes

    def describe(self, unit: str = "rows") -> str:
        return "\n".join([*self.notes, super().describe(unit)])


def certify_rows(
    promises: Promises,
    coverage: Coverage,
    outcomes: Outcomes,
    accuracy: float,
    level: float,
    times: Floats | None,
    outputs: Mapping[str, Array],
    model_is_new: bool = False,
) -> Certification:
    """Try for a promise on unseen rows, unless their labels are the model's own.

    `outputs` has the file's `decision` and `confidence`, if it is a log of predictions.
    """
    before = promises.find(coverage)
    earlier = before.certificate if before and before.certificate.certified else None
    accepts = outputs["decision"] == "accept" if "decision" in outputs else None
    refuse_own_labels(outcomes, earlier, accepts, outputs.get("confidence"), model_is_new)
    rows, worse = np.ones(len(outcomes), bool), False
    if times is not None:
        rows, worse = telling_rows(outcomes, times, accuracy, level, earlier)
    attempt = promises.certify(outcomes[rows], coverage, accuracy, level)
    return Certification(attempt.certificate, attempt.earlier, 0, int(np.sum(~rows)), worse)


def unseen_rows(overlap: Overlap | None, keys: Array, training_keys: Array) -> Bools:
    """Return the rows that are new to a model, or refuse if they are too few to mean anything.

    `keys` are equal for rows with equal features and labels. They are all that a model of format 1
    remembers, and it has no `overlap`.
    """
    repeats = np.isin(keys, training_keys)
    counts = np.unique(training_keys, return_counts=True)[1]
    usual = counts[counts > 1].sum() / len(training_keys)
    seen = overlap.seen if overlap else repeats & (usual < 0.5)
    # Where most rows are altered copies, the rest may well be altered beyond recognition.
    least = max(_LEAST_LEFT * len(keys), np.sum(overlap.altered) / 2 if overlap else 0)
    if np.sum(~seen) >= least:
        # Rows that recur by chance should do so about as often as they did in training.
        noise = 3 * np.sqrt(usual * (1 - usual) / np.sum(~seen))
        too_often = repeats[~seen].mean() > usual + noise + _TOLERATED_REPEATS * (1 - usual)
        if not (too_often or np.array_equal(np.sort(keys), training_keys)):
            return np.asarray(~seen)
        seen = seen | repeats
    raise DataError(
        f"{seen.mean():.0%} of its rows are training rows, near copies of them, or in their "
        "groups. On those the model looks better than it is. Certify on new labelled rows, or "
        "train again with --accuracy."
    )
