"""Muon (Jordan et al. 2024), with which the head's hidden layers learn in about half the steps.

PyTorch's own takes no convolutions, and timm's works in bfloat16 even where that is slow.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_POLYNOMIAL = 3.4445, -4.775, 2.0315  # which takes every singular value towards 1
_ROUNDS = 5
_ADAMS_STEP = 0.2  # its usual root mean square, which is matched so that rates compare


class Muon(torch.optim.Optimizer):
    """Momentum whose steps are made orthogonal, so that all directions of a matrix learn alike."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0})
        self._weight_decay, self._dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            momentum.lerp_(weights.grad, 1 - _MOMENTUM)
            step = orthogonal(weights.grad.lerp(momentum, _MOMENTUM).flatten(1).to(self._dtype))
            weights.mul_(1 - group["lr"] * self._weight_decay)
            weights.sub_(
                step.view_as(weights), alpha=group["lr"] * _ADAMS_STEP * max(step.shape) ** 0.5
            )


def orthogonal(matrix: Tensor) -> Tensor:
    """Keep the singular vectors, and bring their values near 1 by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    first, third, fifth = _POLYNOMIAL
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ROUNDS):
        square = matrix @ matrix.T
        matrix = first * matrix + (third * square + fifth * square @ square) @ matrix
    return matrix
