"""The context models, by name."""

from collections.abc import Mapping

import torch
from torch import Tensor

from calibrant.errors import choose
from calibrant.graphs.nn.batch import Schema
from calibrant.graphs.nn.context import ContextModel, Frequency
from calibrant.graphs.nn.contexts.bgnn import BGNN
from calibrant.graphs.nn.contexts.motifs import Motifs
from calibrant.graphs.nn.contexts.penet import PENet
from calibrant.graphs.nn.contexts.runet import RUNet
from calibrant.graphs.nn.contexts.transformer import Transformer
from calibrant.graphs.nn.contexts.vctree import VCTree
from calibrant.graphs.nn.network import Network
from calibrant.graphs.settings import Settings

MODELS: dict[str, type[ContextModel]] = {
    "motifs": Motifs,
    "vctree": VCTree,
    "transformer": Transformer,
    "frequency": Frequency,
    "penet": PENet,
    "bgnn": BGNN,
    "runet": RUNet,
}


def build_network(
    settings: Settings, schema: Schema, weights: Mapping[str, Tensor] | None = None
) -> Network:
    """Make a new network, or a trained one on the best device."""
    context = choose(MODELS, settings.model, "model")
    if weights is None:
        return Network(context, settings, schema)
    with torch.random.fork_rng([]):
        network = Network(context, settings, schema)
    network.load_state_dict(weights)
    return network.eval().to("cuda" if torch.cuda.is_available() else "cpu")
