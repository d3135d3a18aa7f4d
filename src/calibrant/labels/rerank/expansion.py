"""Let linear models draw curved boundaries on dense features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse

from calibrant.arrays import Floats
from calibrant.labels.scorers.linear import filled_rows
from calibrant.store import fields, storable

_MAX_LANDMARKS = 1500
_MAX_ENTRIES = 30_000_000
_SHARPNESS = 2.0
_CHUNK = 1024


@storable("kernel-expansion")
@dataclass
class KernelExpansion:
    """Nyström features of a Gaussian kernel, beside the features themselves."""

    stored = fields.declare(
        landmarks=fields.array("float32", "landmarks", "features"),
        gamma=fields.number(0, 1e15),
        whitening=fields.array("float64", "landmarks", "landmarks"),
        linear_weight=float,
    )

    landmarks: Floats
    gamma: float
    whitening: Floats
    linear_weight: float = 0.3

    @classmethod
    def fit(cls, X: sparse.csr_array) -> Self:
        count = landmark_count(X.shape[0])
        landmarks = X[np.random.default_rng(0).permutation(X.shape[0])[:count]].toarray()
        gamma = _SHARPNESS / (2 * float(landmarks.var(axis=0).sum()) + 1e-12)
        similarity = _gaussian(landmarks, landmarks, gamma) + 1e-3 * np.eye(len(landmarks))
        inverse, _ = linalg.lapack.dtrtri(linalg.cholesky(similarity))
        return cls(landmarks, gamma, np.ascontiguousarray(inverse))

    def __call__(self, X: sparse.csr_array) -> sparse.csr_array:
        rows, width = X.shape
        expanded = np.empty((rows, width + len(self.landmarks)), np.float32)
        for start in range(0, rows, _CHUNK):
            dense, own = X[start : start + _CHUNK].toarray(), expanded[start : start + _CHUNK]
            similarity = _gaussian(dense, self.landmarks, self.gamma)
            # The whitening is triangular, which halves the work.
            own[:, width:] = linalg.blas.dtrmm(1, self.whitening.T, similarity.T, lower=True).T
            own[:, :width] = self.linear_weight * dense
        return filled_rows(expanded)


def landmark_count(rows: int) -> int:
    return min(rows, _MAX_LANDMARKS, max(_MAX_ENTRIES // rows, 64))


def _gaussian(rows: Floats, landmarks: Floats, gamma: float) -> Floats:
    rows, landmarks = rows.astype(np.float64), landmarks.astype(np.float64)
    squares = (rows**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1)
    return np.asarray(np.exp(gamma * (2 * rows @ landmarks.T - squares)))
