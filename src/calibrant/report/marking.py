"""Mark another model's predictions right or wrong, from whichever columns its table has."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.arrays import Bools, Floats
from calibrant.errors import DataError, SettingError, note, warn
from calibrant.tables import Table
from calibrant.tables.cells import FLAGS
from calibrant.tables.names import read_names
from calibrant.tables.table import loose

_TRUTHS = ("y_true", "truth", "true", "true_label", "true_labels", "ground_truth", "gold", "actual")
_MAYBE_TRUTHS = ("target", "y", "label", "labels")
_PREDICTIONS = ("y_pred", "predicted", "prediction", "pred", "predicted_label", "predicted_labels")


@dataclass
class Marking:
    """The columns that say whether a row is right: `correct`, or `truth` and perhaps `predicted`.

    With `chance_of_yes`, the score is not the confidence in the prediction but the chance of a 1.
    """

    correct: str | None
    truth: str | None
    predicted: str | None
    blank: str | None
    chance_of_yes: bool = False

    def __post_init__(self) -> None:
        if self.correct and (self.truth or self.predicted):
            raise SettingError("Give either --correct, or --truth with or without --predicted.")
        if self.blank not in (None, "none", "skip"):
            raise SettingError(f"--blank cannot be {self.blank!r}. Give none or skip.")

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.correct, self.truth, self.predicted) if name]

    def settled(self, table: Table, scores: Floats) -> Self:
        """Fill in, from the first rows, what the user left open."""
        correct, truth, predicted = self.correct, self.truth, self.predicted
        if correct and loose(correct) in map(loose, _TRUTHS + _MAYBE_TRUTHS):
            warn(
                f"{table.path}: by its name, {correct!r} holds the true class, so it is read as "
                "--truth. If it says whether the model was right, rename it to 'correct'."
            )
            correct, truth = None, correct
        if correct or (table.find("correct") and not truth and not predicted):
            return type(self)(table.require(correct or "correct", "--correct"), None, None, None)
        predicted = predicted or _first(table, _PREDICTIONS, truth)
        truth = truth or _first(table, _TRUTHS + _MAYBE_TRUTHS * bool(predicted), predicted)
        if not truth:
            fix = "Name it with --correct, or the true labels with --truth and the model's with"
            table.require("truth" if self.predicted else "correct", fix=f"{fix} --predicted.")
        truth = table.require(truth or "truth", "--truth")
        predicted = predicted and table.require(predicted, "--predicted")
        if predicted:
            chance_of_yes = _holds_flags(table, truth) and _follows(table, predicted, scores)
        elif not (chance_of_yes := _holds_flags(table, truth)):
            raise DataError(
                f"{table.path}: column {truth!r} is not 1/0, so the scores cannot be the chance "
                "of a 1. Name the model's answers with --predicted."
            )
        answers = repr(predicted) if predicted else "whether the score is 0.5 or more"
        meaning = " The score is the chance of a 1." if chance_of_yes else ""
        note(f"{table.path}: a row is right if {truth!r} agrees with {answers}.{meaning}")
        return type(self)(None, truth, predicted, self.blank, chance_of_yes)

    def mark(self, table: Table, scores: Floats) -> tuple[Floats, Bools, Bools]:
        """Return each row's confidence, whether it is right, and whether that is known."""
        if not self.truth:
            return scores, table.flags(self.correct or "correct"), np.ones(len(table), bool)
        found = read_names(table, [self.truth, self.predicted or self.truth], ask=False)
        null, blank = found.null[: len(table)], found.blank[: len(table)]
        if blank.any() and not self.blank:
            raise DataError(
                f"{table.place(int(blank.argmax()), self.truth)}: the truth is blank. Give --blank "
                "none if no label applies to such rows, or --blank skip if they are not labelled."
            )
        known = ~(null | blank) if self.blank == "skip" else ~null
        if self.chance_of_yes:
            yes = table.flags(self.predicted) if self.predicted else scores >= 0.5
            right = yes == table.flags(self.truth, blank=False)
            return np.where(yes, scores, (1 - scores).round(15)), right, known
        distinct: dict[frozenset[object], int] = {}
        sets = [frozenset(map(_meaning, names)) for names in found.sets]
        numbers = np.array([distinct.setdefault(names, len(distinct)) for names in sets])
        truth, predicted = numbers[found.codes].reshape(2, -1)
        return scores, truth == predicted, known


def _first(table: Table, names: tuple[str, ...], taken: str | None) -> str | None:
    other = table.find(taken) if taken else None
    return next((found for name in names if (found := table.find(name)) and found != other), None)


def _holds_flags(table: Table, column: str) -> bool:
    return {text.lower() for text in set(table.texts(column)) if text} <= FLAGS.keys()


def _follows(table: Table, predicted: str, scores: Floats) -> bool:
    """Whether a 0 is predicted just where the score is low, as no confidence in it would be."""
    if not _holds_flags(table, predicted):
        return False
    yes = table.flags(predicted)
    low = scores[~yes]
    return bool(len(low) and low.min() < 0.5 and low.max() <= scores[yes].min(initial=1))


def _meaning(name: str) -> object:
    """One column may say 1.0 or True where the other says 1."""
    return FLAGS.get(name.lower(), name.removesuffix(".0"))
