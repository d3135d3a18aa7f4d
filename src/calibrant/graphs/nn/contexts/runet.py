"""RU-Net (Lin et al. 2022): attention that is pruned by feature distance, and a diversity loss.

The attention sees each pair's geometry, where its source uses union pixels, and the distance is
between unit features. The frequency bias is not gated, and RelNms is a separate option.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.constants import Constants
from calibrant.graphs.nn.context import Context, ContextModel
from calibrant.graphs.nn.geometry import PAIR_NUMBERS, describe_pairs
from calibrant.graphs.nn.layers import mean, mlp
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.nn.tables import PairTable
from calibrant.graphs.settings import Settings


class RUNet(ContextModel):
    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.geometry = mlp(PAIR_NUMBERS, 32, settings.width // 4)
        self.layers = nn.ModuleList(
            UnrolledLayer(settings.width, schema.constants) for _ in range(2)
        )

    def forward(self, objects: Tensor, union: Tensor, batch: Batch) -> Context:
        boxes, count = batch.boxes, objects.shape[1]
        between = describe_pairs(*torch.broadcast_tensors(boxes[:, :, None], boxes[:, None]))
        others = batch.present[:, None] & ~torch.eye(count, dtype=torch.bool, device=boxes.device)
        edges = self.geometry(between)
        for layer in self.layers:
            objects = layer(objects, edges, others)
        decoded = self.decoder(objects, batch)
        return Context(decoded.objects, union, decoded, {})

    def penalties(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        groups = PairTable.key(batch.class_pairs(output.labels))
        return {"diversity": -0.1 * group_diversity(output.logits.softmax(1), groups)}


class UnrolledLayer(nn.Module):
    def __init__(self, width: int, constants: Constants) -> None:
        super().__init__()
        self.constants = constants
        self.roles = nn.Linear(width, width // 2)
        self.score = nn.Linear(width // 4, 1)
        self.message = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU())

    def forward(self, objects: Tensor, edges: Tensor, others: Tensor) -> Tensor:
        first, second = self.roles(objects).chunk(2, -1)
        scores = self.score(first[:, :, None] * second[:, None] * edges)[..., 0].float()
        attention = scores.masked_fill(~others, -1e9).softmax(2) * others
        unit = normalize(objects.detach().float(), dim=2)
        weights = attention * distance_weights(torch.cdist(unit, unit), self.constants)
        updated: Tensor = objects + self.message(weights @ objects)
        return updated


def distance_weights(distances: Tensor, constants: Constants) -> Tensor:
    """The inverse square of the distance, but level below `near`, and 0 from `far` on."""
    return distances.clamp(min=constants.near) ** -2 * (distances < constants.far)


def group_diversity(probs: Tensor, groups: Tensor) -> Tensor:
    """The mean of Σ_c √(Σ_i p_ic²) over groups of two or more pairs, divided by their size."""
    _, places, sizes = groups.unique(return_inverse=True, return_counts=True)
    squares = probs.new_zeros(len(sizes), probs.shape[1]).index_add(0, places, probs.square())
    return mean(((squares + 1e-12).sqrt().sum(1) / sizes)[sizes > 1])
