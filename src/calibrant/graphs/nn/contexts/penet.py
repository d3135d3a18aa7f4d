"""PE-Net (Zheng et al. 2023): no context, but entities and predicates as prototypes plus detail.

Word embeddings are learned, where its source starts from GloVe, and box geometry joins the union
feature, so that it works without photos.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from calibrant.graphs.nn.batch import Batch, Output, PairParts
from calibrant.graphs.nn.coc import separation_loss
from calibrant.graphs.nn.context import Context, ContextModel
from calibrant.graphs.nn.layers import Dropout, Residual, mean, mlp
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings

PROTOTYPE_GAP = 7
MARGIN = 1
RIVALS = 10


class GatedDetail(nn.Module):
    """σ(Linear[base, detail]) ⊙ detail: what an instance adds to its prototype."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(2 * width, width)

    def forward(self, base: Tensor, detail: Tensor) -> Tensor:
        return torch.sigmoid(self.gate(torch.cat([base, detail], -1))) * detail


class PrototypeFusion(nn.Module):
    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__()
        width = settings.pair_width
        self.detail = GatedDetail(width)
        self.project = nn.Sequential(
            Residual(width, settings.dropout),
            nn.ReLU(),
            Dropout(settings.dropout),
            nn.Linear(width, width // 2),
        )

    def forward(self, parts: PairParts) -> Tensor:
        fused = (parts.subject + parts.object).relu() - (parts.subject - parts.object).square()
        features: Tensor = self.project(fused - self.detail(fused, parts.union))
        return features


class PENet(ContextModel):
    fusion = PrototypeFusion
    defaults: ClassVar = {
        "head": "hyperspherical",
        "generated_weights": True,
        "frequency_bias": "none",
    }

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        width = settings.width
        self.prototype, self.instance = mlp(width, width, width), mlp(width, width, width)
        self.detail = GatedDetail(width)
        self.refine = Residual(width, settings.dropout)

    def forward(self, objects: Tensor, union: Tensor, batch: Batch) -> Context:
        decoded = self.decoder(objects, batch)
        prototypes = self.prototype(self.decoder.label(decoded.labels))
        entities = prototypes + self.detail(prototypes, self.instance(objects))
        return Context(self.refine(entities), union, decoded, {})

    def penalties(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        return prototype_losses(output.features, output.class_weights, batch.predicates)


def prototype_losses(features: Tensor, prototypes: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Keep prototypes apart, and each pair nearer to its own than to its closest rivals."""
    between = _squared_distances(prototypes, prototypes.detach())
    nearest = between.diagonal_scatter(torch.full_like(between[0], torch.inf)).amin(1)
    distances = _squared_distances(features, prototypes)
    others = distances.scatter(1, targets[:, None], torch.inf)
    rivals = others.topk(min(RIVALS, len(prototypes) - 1), largest=False).values.mean(1)
    return {
        "separation": separation_loss(prototypes),
        "prototype gap": (PROTOTYPE_GAP - nearest).relu().mean(),
        "margin": mean((distances.gather(1, targets[:, None])[:, 0] - rivals + MARGIN).relu()),
    }


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """In float32, since the difference is small beside its terms."""
    with torch.autocast(first.device.type, enabled=False):
        first, second = first.float(), second.float()
        return first.square().sum(1)[:, None] + second.square().sum(1) - 2 * first @ second.T
