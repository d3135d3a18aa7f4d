"""One training loop for the three methods, which differ in `loss` and `infer` alone."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from calibrant.arrays import Floats
from calibrant.labels.baselines.neural.network import EnergyNetwork, View
from calibrant.labels.sets import Sets, label_shares
from calibrant.pretrained.devices import threads

_BATCH = 128
_LEAST_STEPS = 300
_RATES = 5e-3, 2e-3
_TORCH_STATE = threading.Lock()


def train(
    X: sparse.csr_array,
    Y: Sets,
    loss: Callable[[EnergyNetwork, View, Tensor], Tensor],
    hidden: int,
    epochs: int,
    seed: int,
) -> dict[str, Floats]:
    """Train the per-label scores for `epochs`, then all with `loss` as long. Return the weights."""
    with _isolated(seed):
        network = EnergyNetwork(X.shape[1], hidden, Y.shape[1])
        rate = label_shares(Y)
        network.labels.bias.data = torch.tensor(rate, dtype=torch.float32).logit()
        random, batches = np.random.default_rng(seed), math.ceil(X.shape[0] / _BATCH)
        for stage, learning_rate in zip((local_loss, loss), _RATES, strict=True):
            optimiser = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
            for _ in range(max(epochs, epochs * _LEAST_STEPS // 10 // batches)):
                for rows in np.array_split(random.permutation(X.shape[0]), batches):
                    truth = torch.tensor(Y[rows].toarray(), dtype=torch.float32)
                    optimiser.zero_grad()
                    stage(network, network(X[rows]), truth).mean().backward()
                    optimiser.step()
    return {name: weights.numpy() for name, weights in network.state_dict().items()}


def predict(
    weights: dict[str, Floats], X: sparse.csr_array, infer: Callable[[EnergyNetwork, View], Tensor]
) -> tuple[Floats, Floats]:
    """Return the relaxed label vectors, and the score's slope there."""
    with _isolated(0), torch.no_grad():
        features, hidden = weights["first"].shape
        with torch.device("meta"):
            network = EnergyNetwork(features, hidden, len(weights["labels.bias"])).eval()
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, assign=True)
        view = network(X)
        relaxed = infer(network, view)
        return relaxed.numpy(), network.slope(view.labels, relaxed).numpy()


def local_loss(_: EnergyNetwork, view: View, truth: Tensor) -> Tensor:
    sizes = truth.sum(1).long().clamp(max=view.sizes.shape[1] - 1)
    labels = functional.binary_cross_entropy_with_logits(view.labels, truth, reduction="none")
    return labels.sum(1) + functional.cross_entropy(view.sizes, sizes, reduction="none")


@contextmanager
def _isolated(seed: int) -> Iterator[None]:
    """Use one thread and our own seed, so that results repeat, and leave torch as it was."""
    with _TORCH_STATE, torch.random.fork_rng(devices=[]), threads(1):
        torch.default_generator.manual_seed(seed)
        yield
