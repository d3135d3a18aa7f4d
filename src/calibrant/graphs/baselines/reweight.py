"""Class re-weighting by the effective number of samples (Cui et al. 2019), as in PE-Net-Rwt.

Its β = 0.99999 suits Visual Genome's 400,000 or so annotations, so 1 - β scales with their number.
The source gives no normalisation: here the average annotation weighs 1, as background does.
"""

import torch
from torch import Tensor

from calibrant.graphs.learning.study import Method
from calibrant.graphs.nn.objective import Objective


class ClassBalancedLoss(Objective):
    weights: Tensor

    def __init__(self, counts: Tensor) -> None:
        super().__init__()
        beta = max(1 - 4 / float(counts.sum()), 0)
        weights = 1 / (1 - beta ** counts.double().clamp(min=1))
        weights *= counts.sum() / (weights * counts).sum()
        self.register_buffer("weights", torch.cat([torch.ones(1), weights.float()]))

    def pair_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return super().pair_losses(logits, targets) * self.weights[targets]


METHOD = Method(objective=lambda study: ClassBalancedLoss(study.predicate_counts))
