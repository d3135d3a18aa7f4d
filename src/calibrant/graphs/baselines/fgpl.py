"""FGPL (Lyu et al. 2022): push apart the predicates that a trained baseline confuses.

Where a row of the confusion matrix has fewer than five entries, its source fills the five with
arbitrary predicates. Here they are left out.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from calibrant.graphs.learning.study import Method, Study
from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.inference import pair_outputs
from calibrant.graphs.nn.layers import mean
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.objective import Objective

CONFUSABLE = 0.9
LARGEST_RATIO = 1000
RIVALS = 5
MARGIN = 0.6


class FineGrainedLoss(Objective):
    """`confusion[i, j]` is the share of predicate i's annotations that the baseline calls j."""

    confusion: Tensor

    def __init__(self, confusion: Tensor) -> None:
        super().__init__()
        self.register_buffer("confusion", confusion)

    def forward(
        self, output: Output, batch: Batch, progress: float, network: RelationNetwork
    ) -> dict[str, Tensor]:
        logits, targets = output.logits, batch.predicates
        counts = targets.bincount(minlength=logits.shape[1])
        ratios = counts / counts.clamp(min=1)[:, None]
        return {
            "predicates": self._category_loss(logits, targets, ratios.clamp(max=LARGEST_RATIO)),
            "entities": 0.1 * self._entity_loss(logits, targets, ratios),
        }

    def _category_loss(self, logits: Tensor, targets: Tensor, ratios: Tensor) -> Tensor:
        confusable = self.confusion > CONFUSABLE * self.confusion.diagonal()[:, None]
        omega = torch.where((ratios >= 1) & confusable, ratios**2, 1)
        omega = torch.where((ratios < 1) & ~confusable, ratios**1.5, omega)
        shifts = omega.log1p().clamp(min=1e-12).log()
        losses = cross_entropy(logits + shifts[targets], targets, reduction="none")
        return mean(losses + shifts.diagonal()[targets])

    def _entity_loss(self, logits: Tensor, targets: Tensor, ratios: Tensor) -> Tensor:
        shares, rivals = self.confusion.topk(min(RIVALS, len(ratios)), dim=1)
        weights = (ratios.gather(1, rivals) * (shares > 0))[targets]
        gaps = logits.gather(1, rivals[targets]) - logits.gather(1, targets[:, None])
        return (weights * (gaps + MARGIN).relu()).mean(1).sum() / weights.sum().clamp(min=1e-9)


def fine_grained_loss(study: Study) -> FineGrainedLoss:
    relations, size = study.scenes.relations, study.schema.predicates
    confusion = torch.zeros(size, size)
    confusion[0, 0] = 1
    for rows, output in pair_outputs(study.tutor(), study.scenes, relations[:, :2]):
        cells = torch.from_numpy(relations[rows, 2]), output.logits[:, 1:].argmax(1).cpu() + 1
        confusion.index_put_(cells, torch.ones(()), accumulate=True)
    return FineGrainedLoss(confusion / confusion.sum(1, keepdim=True).clamp(min=1))


METHOD = Method(objective=fine_grained_loss, fewest_predicates=2)
