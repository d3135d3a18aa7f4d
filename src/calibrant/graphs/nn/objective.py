"""The loss of predicates, which is the part of a method that the training loop calls."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.coc import COCLoss
from calibrant.graphs.nn.layers import mean
from calibrant.graphs.nn.network import RelationNetwork


class Objective(nn.Module):
    """Cross-entropy. A subclass changes each pair's loss, or returns other named terms."""

    def forward(
        self, output: Output, batch: Batch, progress: float, network: RelationNetwork
    ) -> dict[str, Tensor]:
        return {"predicates": mean(self.pair_losses(output.logits, batch.predicates))}

    def pair_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits, targets, reduction="none")


class COCObjective(Objective):
    def __init__(self, loss: COCLoss) -> None:
        super().__init__()
        self.loss = loss

    def forward(
        self, output: Output, batch: Batch, progress: float, network: RelationNetwork
    ) -> dict[str, Tensor]:
        return self.loss.terms(
            output.logits,
            batch.predicates,
            batch.class_pairs(output.labels),
            output.features,
            output.class_weights,
            progress,
        )
