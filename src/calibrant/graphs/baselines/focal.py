"""Focal loss (Lin et al. 2017), with Mukhoti et al. 2020's fixed γ = 3, not their adaptive one."""

from torch import Tensor

from calibrant.graphs.learning.study import Method
from calibrant.graphs.nn.objective import Objective

GAMMA = 3


class FocalLoss(Objective):
    def pair_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        losses = super().pair_losses(logits, targets)
        return (1 - (-losses).exp()) ** GAMMA * losses


METHOD = Method(objective=lambda study: FocalLoss())
