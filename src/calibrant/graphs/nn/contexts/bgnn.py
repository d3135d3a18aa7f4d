"""BGNN (Li et al. 2021): messages between objects and pairs, weighted by confidence in each pair.

Its source has 3 stages of 3 iterations at width 512; narrower networks get fewer of both. The
confidence is not pretrained, and its resampling is the separate method `resample`.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.constants import Constants
from calibrant.graphs.nn.context import Context, ContextModel
from calibrant.graphs.nn.layers import mlp
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


class BGNN(ContextModel):
    # Were only a few background pairs drawn, the graph itself would tell which pairs are related.
    defaults: ClassVar = {"background_pairs": 1024}

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        width, constants = settings.width, schema.constants
        rounds = constants.wide_rounds if width >= constants.wide_from else constants.narrow_rounds
        self.constants, (self.stages, self.iterations) = constants, rounds
        self.narrow = nn.Linear(settings.pair_width + 2 * width, width)
        self.widen = nn.Linear(width, settings.pair_width)
        self.confidence = mlp(3 * width, 64, 1)
        self.sharpness = nn.Parameter(torch.tensor(3.12))
        self.to_objects = nn.ModuleList(Message(width) for _ in range(2))
        self.to_pairs = nn.ModuleList(Message(width) for _ in range(2))
        self.update_objects, self.update_pairs = Update(width), Update(width)

    def forward(self, objects: Tensor, union: Tensor, batch: Batch) -> Context:
        given = batch.ends(objects.to(union.dtype))
        pairs, losses = self.narrow(torch.cat([union, *given], 1)), {}
        for stage in range(self.stages):
            logits = self.confidence(torch.cat([pairs.detach(), *given], 1))[:, 0].float()
            if self.training:
                losses[f"confidence {stage}"] = confidence_loss(logits, batch.predicates > 0)
            weights = sending_weights(
                logits.sigmoid(), batch.images, self.sharpness, self.constants
            )
            for _ in range(self.iterations):
                objects, pairs = self._exchange(objects, pairs, weights, batch)
        decoded = self.decoder(objects, batch)
        return Context(decoded.objects, union + self.widen(pairs), decoded, losses)

    def _exchange(
        self, objects: Tensor, pairs: Tensor, weights: Tensor, batch: Batch
    ) -> tuple[Tensor, Tensor]:
        ends, heard = batch.ends(objects.to(pairs.dtype)), torch.zeros_like(objects).flatten(0, 1)
        for role, receivers in enumerate(batch.pairs.T):
            senders = weights.new_zeros(len(heard)).index_add(0, receivers, (weights > 0).float())
            shares = weights / senders[receivers].clamp(min=1) / 2
            sent = self.to_objects[role](ends[role], pairs) * shares[:, None]
            heard = heard.index_add(0, receivers, sent.to(heard.dtype))
        told = (self.to_pairs[0](pairs, ends[0]) + self.to_pairs[1](pairs, ends[1])) / 2
        return self.update_objects(objects, heard.view_as(objects)), self.update_pairs(pairs, told)


def confidence_loss(logits: Tensor, related: Tensor) -> Tensor:
    """Focal loss with α = 0.2 and γ = 2, for each related pair."""
    wrong = torch.where(related, -logits, logits)
    losses = torch.where(related, 0.2, 0.8) * wrong.sigmoid() ** 2 * nn.functional.softplus(wrong)
    return losses.sum() / related.sum().clamp(min=1)


def sending_weights(
    confidence: Tensor, images: Tensor, sharpness: Tensor, constants: Constants
) -> Tensor:
    """clip(a · (q - doubt), 0, 1) for each image's surest pairs, and 0 for the others."""
    places = (2 * images - confidence.double()).argsort(stable=True).argsort()
    among_surest = places - torch.searchsorted(images, images) < constants.senders
    return (sharpness * (confidence - constants.doubt)).clamp(0, 1) * among_surest


class Message(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.LayerNorm(2 * width), nn.ReLU(), nn.Linear(2 * width, width // 4)
        )

    def forward(self, target: Tensor, source: Tensor) -> Tensor:
        gates = torch.sigmoid(self.gate(torch.cat([target, source], 1)))
        return source * gates.mean(1, keepdim=True)


class Update(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_message, self.from_state = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, state: Tensor, message: Tensor) -> Tensor:
        updated: Tensor = state + self.from_message(message.relu()) + self.from_state(state.relu())
        return updated
