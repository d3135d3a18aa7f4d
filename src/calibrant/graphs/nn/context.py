"""The base of all context models, which let an image's objects inform each other."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.fusion import ProductFusion
from calibrant.graphs.nn.objects import Decoded, ObjectDecoder
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


class Context(NamedTuple):
    objects: Tensor  # (images, objects, width), ready to be paired
    union: Tensor  # (pairs, pair_width)
    decoded: Decoded
    losses: dict[str, Tensor]


class ContextModel(nn.Module):
    """Labels each object on its own. Subclasses add context before the labels and after them."""

    fusion: ClassVar[type[nn.Module]] = ProductFusion
    defaults: ClassVar[dict[str, object]] = {}  # settings that differ for this model

    def __init__(self, settings: Settings, schema: Schema, sequential: bool = False) -> None:
        super().__init__()
        self.decoder = ObjectDecoder(settings, schema, sequential)

    def forward(self, objects: Tensor, union: Tensor, batch: Batch) -> Context:
        decoded = self.decoder(objects, batch)
        return Context(decoded.objects, union, decoded, {})

    def penalties(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        """Losses of the model's own that need the network's output."""
        return {}


class Frequency(ContextModel):
    """The frequency baseline: predicates come from the table of training counts alone."""

    defaults: ClassVar = {"method": "ce", "head": "none", "frequency_bias": "table"}
