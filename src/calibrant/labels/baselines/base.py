"""What the comparison methods share: a small search on validation rows, and a confidence."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats
from calibrant.calibration import IsotonicCalibrator
from calibrant.errors import SettingError
from calibrant.labels.base import SetClassifier
from calibrant.labels.folds import assign_folds, seed_of
from calibrant.labels.metrics import exactly_right
from calibrant.labels.scorers.linear import LinearScorer, as_rows
from calibrant.labels.sets import Sets
from calibrant.labels.threads import single_threaded_blas
from calibrant.store import fields

TOLERANCE = 0.005
MAX_WEIGHTS = 1 << 25

# Kinds of stored field. "inputs" are the features that a method keeps.
SETTING = fields.POSITIVE | None
LABEL_SCORER = fields.nested(LinearScorer, "labels", features="inputs")

_BATCH_ROWS = 1024


def searched(*choices: float, refit: bool = True) -> Any:
    """Declare a setting that is chosen from `choices` unless the user gives it.

    One that matters only when predicting needs no `refit`.
    """
    return field(default=None, metadata={"choices": choices, "refit": refit})


@dataclass(eq=False, repr=False, kw_only=True)
class Baseline(SetClassifier):
    """A method implements `_learn` and `_decode`, and reads its settings from `settings_`.

    Searched settings are chosen by set accuracy on a fifth of the rows; then all rows are learned.
    A method without a probability for its set gives any score instead, and an isotonic map,
    fitted on that fifth, makes a confidence of it.
    """

    encoder: str | None = None
    random_state: Any = 0
    n_jobs: int | None = None

    min_rows: ClassVar[int] = 5
    gives_probability: ClassVar[bool] = True

    stored = fields.declare(
        encoder=str | None,
        random_state=int | None,
        n_jobs=int | None,
        features_=fields.indices("inputs", into="features", ascending=True) | None,
        seed_=int,
        settings_=fields.dict_of(fields.POSITIVE),
        calibrator_=fields.optional(IsotonicCalibrator),
    )

    def _learn(self, X: sparse.csr_array, Y: Sets) -> None:
        raise NotImplementedError

    def _decode(self, X: sparse.csr_array) -> tuple[Sets, Floats]:
        raise NotImplementedError

    def _most_features(self, Y: Sets) -> int:
        """How many features fit in memory and time. The rarest are left out beyond that."""
        return int(MAX_WEIGHTS // Y.shape[1])

    def _fit(self, X: Any, Y: Sets) -> None:
        X = as_rows(X)
        commonest = np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")
        most = self._most_features(Y)
        self.features_ = np.sort(commonest[:most]) if X.shape[1] > most else None
        self.seed_ = seed_of(self.random_state)
        X = self._narrow(X)
        grid = [slow | quick for slow in self._grid(True) for quick in self._grid(False)]
        with single_threaded_blas():
            searching = len(grid) > 1 or not self.gives_probability
            self.settings_ = self._search(X, Y) if searching else grid[0]
            self._learn(X, Y)

    def _predict(self, X: Any) -> tuple[Sets, Floats]:
        sets, score = self._decode(self._narrow(as_rows(X)))
        confidence = score if self.gives_probability else self.calibrator_.predict(score)
        return sets, np.clip(confidence.astype(float), 0, 1)

    def _search(self, X: sparse.csr_array, Y: Sets) -> dict[str, Any]:
        held_out = assign_folds(self.groups_, self.seed_) == 0
        groups, self.groups_ = self.groups_, self.groups_[~held_out]
        rows, trials = np.flatnonzero(held_out), []
        batches = [X[part] for part in np.array_split(rows, len(rows) // _BATCH_ROWS + 1)]
        for slow in self._grid(True):
            for position, quick in enumerate(self._grid(False)):
                self.settings_ = slow | quick
                if position == 0:
                    self._learn(X[~held_out], Y[~held_out])
                sets, scores = zip(*map(self._decode, batches), strict=True)
                correct = exactly_right(Y[held_out], sparse.vstack(sets, "csr"))
                trials.append((correct, np.hstack(scores), self.settings_))
        self.groups_ = groups
        correct, score, settings = max(trials, key=lambda trial: trial[0].sum())
        if not self.gives_probability:
            self.calibrator_ = IsotonicCalibrator().fit(score, correct)
        return settings

    def _grid(self, refit: bool) -> Iterator[dict[str, Any]]:
        choices = {}
        for setting in dataclasses.fields(self):
            if setting.metadata.get("refit") is refit:
                given = getattr(self, setting.name)
                if given is not None and not 0 < given < np.inf:
                    raise SettingError(f"{setting.name} is {given}, but must be positive.")
                choices[setting.name] = setting.metadata["choices"] if given is None else [given]
        return (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))

    def _narrow(self, X: sparse.csr_array) -> sparse.csr_array:
        if self.features_ is None:
            return X
        return as_rows(X[:, self.features_])

    def check_stored(self, sizes: fields.Sizes) -> None:
        super().check_stored(sizes)
        if self.features_ is None:
            sizes.match("features - inputs", 0, "the number of features left out")
        searched = {setting.name for setting in dataclasses.fields(self) if setting.metadata}
        fields.require(
            self.settings_.keys() == searched, f"its settings are not {sorted(searched)}"
        )
        fields.require(
            self.gives_probability or hasattr(self, "calibrator_"), "it has no calibrator"
        )
