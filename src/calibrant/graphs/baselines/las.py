"""Label-aware smoothing (Zhong et al. 2021): the commoner a class, the softer its target.

Its source retrains only a classifier, and has no background. Here it is the loss from the start,
and background is not smoothed: that would give every predicate a floor which drowns the rare ones.
"""

import torch
from torch import Tensor

from calibrant.graphs.learning.study import Method
from calibrant.graphs.nn.objective import Objective

HEAD_SMOOTHING = 0.3


class LabelAwareSmoothing(Objective):
    smoothing: Tensor

    def __init__(self, counts: Tensor) -> None:
        super().__init__()
        commonness = (counts - counts.min()) / (counts.max() - counts.min()).clamp(min=1)
        commonness = torch.cat([torch.zeros(1), commonness])
        self.register_buffer("smoothing", HEAD_SMOOTHING * (torch.pi / 2 * commonness).sin())

    def pair_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        uniform = -logits.log_softmax(1).mean(1)
        return super().pair_losses(logits, targets).lerp(uniform, self.smoothing[targets])


METHOD = Method(objective=lambda study: LabelAwareSmoothing(study.predicate_counts))
