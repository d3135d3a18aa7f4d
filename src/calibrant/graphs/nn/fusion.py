"""Join subject, object, union and geometry into one feature for each pair."""

import torch
from torch import Tensor, nn

from calibrant.graphs.nn.batch import PairParts
from calibrant.graphs.nn.layers import Dropout
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


class ProductFusion(nn.Module):
    """COC's Eq. 9: MLP((subject * object * union) ⊕ geometry)."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__()
        width = settings.pair_width
        self.layers = nn.Sequential(
            nn.Linear(width + schema.constants.geometry_width, width),
            nn.ReLU(),
            Dropout(settings.dropout),
            nn.Linear(width, width // 2),
        )

    def forward(self, parts: PairParts) -> Tensor:
        product = parts.subject * parts.object * parts.union
        features: Tensor = self.layers(torch.cat([product, parts.geometry], 1))
        return features
