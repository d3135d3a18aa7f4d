"""Whether a photo looks like the training photos."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats
from calibrant.labels.features.photos import PhotoFeatures
from calibrant.store import fields, storable

_LOST_TO_DISTANCE, _LOST_TO_DETAIL = 0.01, 0.005  # Shares of ordinary photos.


@storable("looks")
@dataclass
class Looks:
    """Another kind of picture is far from the mean photo. A blurred one has little detail."""

    stored = fields.declare(most_distance=fields.number(0), least_detail=float)

    most_distance: float
    least_detail: float

    @classmethod
    def fit(cls, column: Array, features: PhotoFeatures) -> Self:
        distance, detail = features.measure(column, _distance_and_detail).T
        return cls(
            float(np.quantile(distance, 1 - _LOST_TO_DISTANCE, method="higher")),
            float(np.quantile(detail, _LOST_TO_DETAIL, method="lower")),
        )

    def unlike(self, column: Array, features: PhotoFeatures) -> Bools:
        distance, detail = features.measure(column, _distance_and_detail).T
        return np.asarray((distance > self.most_distance) | (detail < self.least_detail))


def _distance_and_detail(scores: Floats) -> Floats:
    """The more the regions differ, the higher are their maxima: the last third of the scores."""
    maxima = np.split(scores, 3, axis=1)[-1]
    return np.column_stack([np.sqrt(np.square(scores).mean(axis=1)), maxima.mean(axis=1)])
