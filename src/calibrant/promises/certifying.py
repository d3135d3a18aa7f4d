"""From a file's labelled rows to a promise: which of them count, and what to tell the user."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats
from calibrant.calibration import Certificate
from calibrant.calibration.certify import WHOLE, Subject
from calibrant.calibration.checks import check_fraction
from calibrant.errors import DataError, SettingError
from calibrant.promises.copies import Overlap
from calibrant.promises.keeping import Attempt, Promises
from calibrant.promises.outcomes import MarkedRows, Outcomes
from calibrant.promises.promise import Coverage, Promise
from calibrant.promises.provenance import refuse_own_labels
from calibrant.promises.recency import certify_latest
from calibrant.promises.tag_outcomes import ALL_TAGS, LOGGED_TAGS, TagOutcomes
from calibrant.promises.tags import TagCertificate

_LEAST_LEFT = 0.05
_TOLERATED_REPEATS = 0.1


@dataclass(frozen=True)
class Goals:
    """What is to be promised. With a `label`, precision and recall are about that one alone."""

    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    label: str | None = None
    level: float = 0.9

    def __post_init__(self) -> None:
        if self.label is not None and self.precision is None and self.recall is None:
            raise SettingError("--for goes with --precision or --recall. Give one of them.")
        for (name, _), share in self.shares.items():
            check_fraction(share, name)
            check_fraction(self.level, "level")

    @property
    def shares(self) -> dict[Subject, float]:
        asked = {
            WHOLE: self.accuracy,
            ("precision", self.label): self.precision,
            ("recall", self.label): self.recall,
        }
        return {subject: share for subject, share in asked.items() if share is not None}

    def required(self) -> Self:
        if not self.shares:
            raise SettingError("Say what to promise: --accuracy, --precision or --recall.")
        return self


@dataclass(frozen=True)
class Certification(Attempt):
    """An attempt, with how many rows it did not count.

    Those `left_out` are no news to the model. Those `outdated` are older than the rows that it
    rests on; if the latter are `worse`, they were found to be less often right. `others` are the
    further attempts on the same rows, and `displaced` the promises that could not stand beside it.
    """

    left_out: int = 0
    outdated: int = 0
    worse: bool = False
    others: tuple[Certification, ...] = ()
    displaced: tuple[Certificate, ...] = ()

    def noting(self, left_out: int) -> Self:
        return replace(self, left_out=left_out)

    @property
    def attempts(self) -> list[Certification]:
        """One for each promise: of accuracy, of precision and of recall, in that order."""
        return [replace(self, others=()), *self.others]

    @property
    def changed(self) -> bool:
        return not all(attempt.kept for attempt in self.attempts)

    @property
    def notes(self) -> list[str]:
        notes, latest = [], f"the latest {self.certificate.rows:,} rows"
        if self.left_out:
            notes.append(
                f"Left out {self.left_out:,} for being a training row, a near copy of one, or in "
                "the same group."
            )
        if self.worse:
            notes.append(
                f"Only {latest} count, since they are less often right than those before. "
                "The rows, or how they are labelled, may have changed."
            )
        elif self.outdated:
            notes.append(f"The threshold is that of {latest}, which is the strictest.")
        return notes + [f"An earlier promise gives way: {old.verdict()}" for old in self.displaced]

    def describe(self, unit: str = "rows") -> str:
        own = "\n".join([*self.notes, super().describe(unit)])
        return "\n\n".join([own, *(other.describe(unit) for other in self.others)])


def subjects_to_mark(
    goals: Goals, promises: Iterable[Promise], outputs: Mapping[str, Array]
) -> list[Subject]:
    """Return what `certify_rows` needs evidence about, beside whole rows."""
    subjects = [*goals.shares, *(promise.certificate.subject for promise in promises)]
    return [*subjects, ALL_TAGS] if outputs.keys() & LOGGED_TAGS else subjects


def certify_rows(
    promises: Promises,
    coverage: Coverage,
    evidence: Mapping[Subject, MarkedRows],
    goals: Goals,
    times: Floats | None,
    outputs: Mapping[str, Array],
    model_is_new: bool = False,
) -> Certification:
    """Try for promises on unseen rows, unless their labels are the model's own.

    A standing promise that the rows disprove is tried again, even if it was not asked for.
    `outputs` has the columns that `predict` wrote, if the file is a log of predictions.
    """
    made = (promise.certificate for promise in promises.covering(coverage))
    standing = {certificate.subject: certificate for certificate in made if certificate.certified}
    accepts = outputs["decision"] == "accept" if "decision" in outputs else None
    for subject, outcomes in evidence.items():
        earlier = standing.get(subject)
        if isinstance(outcomes, Outcomes):
            refuse_own_labels(outcomes, earlier, accepts, outputs.get("confidence"), model_is_new)
        elif isinstance(outcomes, TagOutcomes) and isinstance(earlier, TagCertificate):
            outcomes.refuse_own(earlier)
    if isinstance(tags := evidence.get(ALL_TAGS), TagOutcomes):
        tags.refuse_logged(outputs)

    def attempt(subject: Subject, share: float, level: float, among: int) -> Certification:
        # Promises share the chance of failing, so that they all hold together.
        outcomes, own_level = evidence[subject], 1 - (1 - level) / among
        old, worse = standing.get(subject), False
        if times is None:
            found = outcomes.certify(share, own_level)
        else:
            found, rows = certify_latest(outcomes, times, share, own_level, old)
            outcomes, worse = outcomes[rows], not rows.all()
        found, earlier = replace(found, level=level), outcomes.check(old) if old else None
        promises.record(Attempt(found, earlier), coverage)
        lost = [other for other in standing if not promises.find(coverage, other)]
        displaced = tuple(map(standing.pop, lost))
        outdated = len(evidence[subject]) - found.rows
        return Certification(found, earlier, outdated=outdated, worse=worse, displaced=displaced)

    asked = goals.required().shares
    first, *others = (attempt(*goal, goals.level, len(asked)) for goal in asked.items())
    for subject, old in list(standing.items()):
        if subject not in asked and evidence[subject].check(old).broken:
            others.append(attempt(subject, old.accuracy, old.level, len(standing)))
    return replace(first, others=tuple(others))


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
        "train again with --accuracy, --precision or --recall."
    )
