"""Neural Motifs (Zellers et al. 2018): LSTMs that read the objects from right to left and back."""

import torch
from torch import Tensor, nn

from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.context import Context, ContextModel
from calibrant.graphs.nn.layers import LSTM, reorder
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


class Motifs(ContextModel):
    """Departs from its source in having residual links where that has highway gates."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema, sequential=True)
        self.object_context = BothWays(settings.width)
        self.edge_context = BothWays(settings.width)

    def forward(self, objects: Tensor, union: Tensor, batch: Batch) -> Context:
        centres = batch.boxes[..., 0] + batch.boxes[..., 2]
        orders = [
            (sign * centres).masked_fill(~batch.present, torch.inf).argsort(dim=1, stable=True)
            for sign in (-1, 1)
        ]
        decoded = self.decoder(self.object_context(objects, orders), batch, orders[0])
        return Context(self.edge_context(decoded.objects, orders), union, decoded, {})


class BothWays(nn.Module):
    """A bidirectional LSTM as two plain ones that meet padding last, which beats packing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ways = nn.ModuleList(LSTM(width, width // 2, batch_first=True) for _ in range(2))

    def forward(self, objects: Tensor, orders: list[Tensor]) -> Tensor:
        read = [
            reorder(lstm(reorder(objects, order))[0], order.argsort(1))
            for lstm, order in zip(self.ways, orders, strict=True)
        ]
        return objects + torch.cat(read, -1)
