"""The context models by name, and the networks that are built on them and stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from calibrant import plugins
from calibrant.graphs.nn.context import ContextModel, Frequency
from calibrant.graphs.nn.contexts.bgnn import BGNN
from calibrant.graphs.nn.contexts.motifs import Motifs
from calibrant.graphs.nn.contexts.penet import PENet
from calibrant.graphs.nn.contexts.runet import RUNet
from calibrant.graphs.nn.contexts.transformer import Transformer
from calibrant.graphs.nn.contexts.vctree import VCTree
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.predicate_sets import PredicateSets
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings
from calibrant.pretrained.devices import best_device
from calibrant.store import fields, storable
from calibrant.store.building import UnknownType

MODELS: dict[str, type[ContextModel]] = {
    "motifs": Motifs,
    "vctree": VCTree,
    "transformer": Transformer,
    "frequency": Frequency,
    "penet": PENet,
    "bgnn": BGNN,
    "runet": RUNet,
}


def model_named(name: str) -> type[ContextModel]:
    return plugins.find(MODELS, plugins.GRAPH_MODELS, name, "model")


def network_device() -> torch.device:
    """A CUDA GPU if there is one. Apple's lacks the double precision that BGNN needs."""
    device = best_device()
    return device if device.type == "cuda" else torch.device("cpu")


def build_network(
    settings: Settings, schema: Schema, weights: Mapping[str, Tensor] | None = None
) -> RelationNetwork:
    """Make a new network, or a trained one on the best device."""
    context = model_named(settings.model)
    if weights is None:
        return RelationNetwork(context, settings, schema)
    with torch.random.fork_rng([]):
        network = RelationNetwork(context, settings, schema)
    _check_weights(weights, network.state_dict())
    network.load_state_dict(weights)
    return network.eval().to(network_device())


@storable("graph-networks")
@dataclass(eq=False)
class Ensemble(Sequence[RelationNetwork]):
    """The networks of one model, whose probabilities are averaged."""

    settings: Settings
    members: list[RelationNetwork]
    sets: PredicateSets | None = None

    stored = fields.declare(
        settings=fields.dict_of(object),
        schema=fields.nested(Schema, "classes", "predicates"),
        sets=fields.nested(PredicateSets, "predicates") | None,
        weights=fields.list_of(fields.dict_of(np.ndarray)),  # as the settings and schema imply
    )

    def __getitem__(self, index: Any) -> Any:
        return self.members[index]

    def __len__(self) -> int:
        return len(self.members)

    @property
    def channels(self) -> int:
        """Of the feature maps that it looks at; 0 without pixels."""
        return len(self.sets.description.basis) if self.sets else self.members[0].schema.channels

    def __getstate__(self) -> dict[str, Any]:
        return {
            "settings": dict(sorted(self.settings.model_dump().items())),
            "schema": self[0].schema,
            "sets": self.sets,
            "weights": [{k: v.cpu().numpy() for k, v in one.state_dict().items()} for one in self],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings = Settings.of(state["settings"])
        schema, weights = state["schema"], state["weights"]
        # A default must never stand in for a stored setting, so a new setting needs a migration.
        fields.require(settings.model_dump() == state["settings"], "some settings are missing")
        if settings.model not in plugins.names_in(MODELS, plugins.GRAPH_MODELS):
            raise UnknownType(f"{settings.model} network")
        fields.require(len(weights) == settings.members, "its networks are not as many as it says")
        fields.require(settings.predicate_sets == bool(state["sets"]), "its second stage is amiss")
        channels = len(state["sets"].description.basis) if state["sets"] else schema.channels
        fields.require(schema.channels in (0, channels), "its two stages disagree about pixels")
        # A wrong size is refused before any memory is taken for it.
        longest = max(max(array.shape, default=0) for array in weights[0].values())
        sizes = (schema.classes, schema.predicates, schema.channels, settings.pair_width)
        fields.require(max(*sizes, settings.width) <= longest, "its sizes exceed its weights'")
        self.settings, self.sets = settings, state["sets"]
        self.members = [
            build_network(settings, schema, {k: torch.from_numpy(v) for k, v in one.items()})
            for one in weights
        ]


def _check_weights(weights: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    odd = sorted(weights.keys() ^ expected.keys())
    fields.require(not odd, f"a network's weights lack or add {', '.join(odd[:3])}")
    for name, values in weights.items():
        found, wanted = (f"{w.dtype} {tuple(w.shape)}" for w in (values, expected[name]))
        fields.require(found == wanted, f"the weight {name} is {found}, not {wanted}")
        fields.require(values.isfinite().all(), f"the weight {name} is not finite")
