"""Let linear models draw curved boundaries on dense features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse

from calibrant.arrays import Floats
from calibrant.labels.scorers.linear import as_rows
from calibrant.store import storable

_MAX_LANDMARKS = 1500
_MAX_ENTRIES = 30_000_000
_SHARPNESS = 2.0
_LINEAR_WEIGHT = 0.3


@storable("kernel-expansion")
@dataclass
class KernelExpansion:
    """Nyström features of a Gaussian kernel, beside the features themselves."""

    landmarks: Floats
    gamma: float
    whitening: Floats

    @classmethod
    def fit(cls, X: sparse.csr_array) -> Self:
        count = min(_MAX_LANDMARKS, max(_MAX_ENTRIES // X.shape[0], 64))
        landmarks = X[np.random.default_rng(0).permutation(X.shape[0])[:count]].toarray()
        gamma = _SHARPNESS / (2 * float(landmarks.var(axis=0).sum()) + 1e-12)
        similarity = _gaussian(landmarks, landmarks, gamma) + 1e-3 * np.eye(len(landmarks))
        inverse, _ = linalg.lapack.dtrtri(linalg.cholesky(similarity))
        return cls(landmarks, gamma, np.ascontiguousarray(inverse))

    def __call__(self, X: sparse.csr_array) -> sparse.csr_array:
        dense = X.toarray()
        curved = _gaussian(dense, self.landmarks, self.gamma) @ self.whitening
        return as_rows(np.hstack([_LINEAR_WEIGHT * dense, curved], dtype=np.float32))


def expansion_for(X: sparse.csr_array) -> KernelExpansion | None:
    """Sparse features, such as words, are so many that straight boundaries do as well."""
    return KernelExpansion.fit(X) if X.nnz > 0.5 * X.shape[0] * X.shape[1] else None


def _gaussian(rows: Floats, landmarks: Floats, gamma: float) -> Floats:
    rows, landmarks = rows.astype(np.float64), landmarks.astype(np.float64)
    squares = (rows**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1)
    return np.asarray(np.exp(gamma * (2 * rows @ landmarks.T - squares)))
