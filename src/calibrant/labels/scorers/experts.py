"""What the reranker asks of a further scorer, which reads raw columns and is trained only once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from calibrant.arrays import Bools, Floats, Ints
from calibrant.labels.features import Preparer
from calibrant.labels.sets import Sets
from calibrant.progress import Stages


class Expert:
    """Gives each label's log-odds, which need not be calibrated, beside those of the `Scorer`.

    A row's result must not depend on its batch beyond rounding.
    """

    def __call__(self, X: Any, preparer: Preparer) -> Floats:
        """Return (rows, labels) for rows as the user gave them: `Columns`, or a matrix."""
        raise NotImplementedError

    def of_words(self, words: list[str], labels: Ints) -> Floats | None:
        """Return (labels, words): how much each word alone speaks for a label, if it can tell."""
        return None

    def fingerprints(self) -> dict[str, str]:
        """Return a digest of each network that it needs and the model file does not hold."""
        return {}


@dataclass
class Lesson:
    """What an expert learns from. The rows of a group share a fold, and are held out together.

    One that is cheap to fit again scores each of the `folds` by a fit on the others. One that
    is not learns from the rows that are not `held_out`, and scores those that are.
    """

    X: Any
    Y: Sets
    preparer: Preparer
    label_names: list[Any]
    folds: Ints
    held_out: Bools
    seed: int
    n_jobs: int | None
    stages: Stages | None


class Trained(NamedTuple):
    """`log_odds` has a row for every row of the lesson, or for just its `held_out` ones.

    Each comes from weights that had seen no label of that row's group.
    """

    expert: Expert
    log_odds: Floats
