"""Boosted trees that turn features of a prediction into the chance that it is right."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from calibrant.arrays import Array, Floats, Ints
from calibrant.calibration.calibrators import Calibrator
from calibrant.calibration.tree_dumps import checked_width
from calibrant.store import fields, storable

if TYPE_CHECKING:
    import lightgbm

_VALIDATION_SHARE = 0.2
_PATIENCE = 20


@storable("boosted-calibrator")
@dataclass
class BoostedCalibrator(Calibrator):
    """A LightGBM model of correctness, whose number of trees is chosen on held-out rows.

    `monotone` has, per feature, 1 if confidence may only rise with it, -1 if only fall, else 0.
    `settings` are LightGBM parameters that replace ours.
    """

    monotone: list[int] | None = None
    max_trees: int = 500
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)

    stored = fields.declare(
        monotone=fields.list_of(int) | np.ndarray | None,
        max_trees=int,
        seed=int | None,
        settings=dict,
        dump_=str,
    )

    def fit(
        self, features: Array, correct: Array, groups: Ints | None = None, threads: int = 1
    ) -> Self:
        """Fit on (rows, features). Rows that share a group are held out together."""
        import lightgbm

        settings = {
            "objective": "binary",
            "learning_rate": 0.05,
            "num_leaves": 10,
            "min_data_in_leaf": 20,
            "monotone_constraints": self.monotone or [],
            "seed": self.seed,
            "num_threads": threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        } | self.settings
        data = lightgbm.Dataset(features, np.asarray(correct, np.float32), params=settings)
        held_out = self._hold_out(np.arange(len(correct)) if groups is None else groups)
        trees = 1
        if 0 < held_out.sum() < len(held_out):
            trees = lightgbm.train(
                settings,
                data.subset(np.flatnonzero(~held_out).tolist()),
                self.max_trees,
                valid_sets=[data.subset(np.flatnonzero(held_out).tolist())],
                callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
            ).best_iteration
            trees = trees or self.max_trees  # DART cannot stop early.
        dump = lightgbm.train(settings, data, trees).model_to_string()
        # The list of parameters names the thread count, which is no part of the model.
        self.dump_ = dump.partition("\nparameters:")[0]
        vars(self).pop("_booster", None)
        return self

    def predict(self, features: Array, threads: int = 1) -> Floats:
        """Return a confidence in [0, 1] for each row."""
        if not features.shape[0]:
            return np.empty(0)
        raw = np.asarray(self._booster.predict(features, num_threads=threads))
        return np.asarray(raw.clip(0.0, 1.0))

    def _hold_out(self, groups: Ints) -> Array:
        names, group = np.unique(groups, return_inverse=True)
        order = np.random.default_rng(self.seed).permutation(len(names))
        return order[group] < _VALIDATION_SHARE * len(names)

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        import lightgbm

        return lightgbm.Booster(model_str=self.dump_)

    def check_stored(self, sizes: fields.Sizes) -> None:
        sizes.match("features", checked_width(self.dump_))
