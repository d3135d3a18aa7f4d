"""Newton's method on a block of labels, for features so badly scaled that the dual stalls."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from calibrant.arrays import Floats
from calibrant.errors import warn

_MAX_STEPS = 200
_MAX_INNER_STEPS = 200
_MAX_HALVINGS = 40
# Up to here, decorrelating the features costs less than the inner steps that it saves.
_MAX_ROTATED_FEATURES = 1500


def is_dense(X: sparse.csr_array) -> bool:
    """Whether BLAS on the filled-in matrix is the faster way to multiply."""
    return bool(X.nnz > 0.2 * X.shape[0] * X.shape[1])


def descend(
    X: sparse.csr_array,
    signs: Floats,
    costs: Floats,
    variances: Floats | None,
    intercepts: Floats,
    hinge: bool,
    tol: float,
) -> tuple[Floats, Floats]:
    """Return weights and intercepts, once the Newton decrement is below `tol` of the objective."""
    features: Any = X.astype(np.float64)
    rotation = None
    if is_dense(X):
        features = features.toarray()
        if variances is None and X.shape[1] <= _MAX_ROTATED_FEATURES:
            # The penalty is the same along any axes, and along these the Hessian is near diagonal.
            rotation = np.linalg.eigh(features.T @ features).eigenvectors
            features = features @ rotation
    stack = sparse.hstack if sparse.issparse(features) else np.hstack
    features = stack([features, np.ones((X.shape[0], 1))])
    penalty = np.ones((features.shape[1], signs.shape[1]))
    penalty[-1] = 0
    if variances is not None:
        penalty[:-1] /= np.maximum(variances, 1e-12)
    weights = np.zeros_like(penalty)
    weights[-1] = intercepts
    squares, left = features * features, np.arange(signs.shape[1])
    for _ in range(_MAX_STEPS):
        problem = (signs[:, left], costs[:, left], penalty[:, left], hinge)
        weights[:, left], decrement = _improve(features, squares, weights[:, left], *problem)
        # The inner solve is inexact, so the decrement understates what is left.
        left = left[decrement > 0.1 * tol]
        if not len(left):
            break
    else:
        warn("Some labels did not converge. Scale the features.")
    return (weights[:-1] if rotation is None else rotation @ weights[:-1]), weights[-1]


def _improve(
    X: Any,
    squares: Any,
    weights: Floats,
    signs: Floats,
    costs: Floats,
    penalty: Floats,
    hinge: bool,
) -> tuple[Floats, Floats]:
    """Take one damped step. Return the new weights, and the decrement over the objective."""

    def objective(margins: Floats, weights: Floats) -> Any:
        losses = np.maximum(1 - margins, 0) ** 2 if hinge else np.logaddexp(0, -margins)
        return _dot(costs, losses) + _dot(weights, penalty * weights) / 2

    margins = signs * (X @ weights)
    value = objective(margins, weights)
    pull = 2 * np.maximum(1 - margins, 0) if hinge else expit(-margins)
    curvature = costs * (2.0 * (margins < 1) if hinge else pull * (1 - pull))
    gradient = penalty * weights - X.T @ (costs * signs * pull)
    step = _newton_step(X, squares, curvature, penalty, gradient)
    promised = -_dot(gradient, step)
    shift, length = signs * (X @ step), np.ones(len(value))
    for _ in range(_MAX_HALVINGS):
        reached = objective(margins + length * shift, weights + length * step)
        too_long = reached > value - 1e-4 * length * promised
        if not too_long.any():
            break
        length[too_long] /= 2
    return weights + length * step, promised / value


def _newton_step(
    X: Any, squares: Any, curvature: Floats, penalty: Floats, gradient: Floats
) -> Floats:
    """Conjugate gradients for every label at once, preconditioned by the Hessian's diagonal."""
    # Without the rotation, the whole diagonal misleads on correlated features such as words.
    diagonal = (0.01 if sparse.issparse(X) else 1) * (squares.T @ curvature) + penalty + 1e-12
    step, residual = np.zeros_like(gradient), -gradient
    direction = residual / diagonal
    size = _dot(residual, direction)
    enough = 1e-2 * size
    for _ in range(_MAX_INNER_STEPS):
        active = size > enough
        if not active.any():
            break
        image = X.T @ (curvature * (X @ direction)) + penalty * direction
        length = active * size / (_dot(direction, image) + 1e-300)
        step += length * direction
        residual -= length * image
        scaled = residual / diagonal
        size, before = _dot(residual, scaled), size
        direction = scaled + active * size / (before + 1e-300) * direction
    return step


def _dot(left: Floats, right: Floats) -> Any:
    return np.einsum("ij,ij->j", left, right)
