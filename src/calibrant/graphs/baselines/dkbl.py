"""DKBL (Chen et al. 2023): balance the probability that goes to predicates other than the label.

Its source's floor of 100 annotations, and its ramp over steps 3,000 to 13,000 of 50,000, scale
with the data and the schedule. Its optional attention across pairs is left out.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from calibrant.graphs.learning.study import Method
from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.layers import mean
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.objective import Objective


class DarkKnowledgeLoss(Objective):
    wanted: Tensor

    def __init__(self, counts: Tensor) -> None:
        super().__init__()
        wanted = counts.clamp(min=max(float(counts.sum()) / 4000, 1)) ** -0.26
        self.register_buffer("wanted", wanted / wanted.sum())

    def forward(
        self, output: Output, batch: Batch, progress: float, network: RelationNetwork
    ) -> dict[str, Tensor]:
        weight = 0.1 + 0.6 * min(max((progress - 0.06) / 0.2, 0), 1)
        return {
            "predicates": (1 - weight) * mean(self.pair_losses(output.logits, batch.predicates)),
            "balance": 4 * weight * self.imbalance(output.logits, batch.predicates),
        }

    def imbalance(self, logits: Tensor, targets: Tensor) -> Tensor:
        """KL(t ‖ m), where m is the dark knowledge and t lies between it and the wanted shares."""
        others = 1 - one_hot(targets, logits.shape[1])[:, 1:]
        dark = (logits.softmax(1)[:, 1:] * others).sum(0) / others.sum(0).clamp(min=1) + 1e-12
        dark = dark / dark.sum()
        with torch.no_grad():
            gap = dark - self.wanted
            shrink = (2 * gap.std() / self.wanted.std().clamp(min=1e-12)).clamp(min=1.05)
            target = self.wanted + gap / shrink
        return (target * (target / dark).log()).sum()


METHOD = Method(
    objective=lambda study: DarkKnowledgeLoss(study.predicate_counts), fewest_predicates=2
)
