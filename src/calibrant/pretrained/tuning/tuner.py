"""The heads that are put on an encoder, and one step of training all of it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.special import logit, logsumexp
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from calibrant.arrays import Floats, Ints
from calibrant.errors import SettingError
from calibrant.learning.steps import adamw, set_rate
from calibrant.pretrained.networks.encoder import EncoderNetwork

# Over the root of the number of weights: 1.5e-4 for MiniLM, and 5e-5 for BERT's base size.
_RATE, _HIGHEST_RATE = 0.5, 3e-3
_HEAD_RATE = 1e-2  # It weighs a vector of unit length, so its weights are large.
_DETECTOR_RATE = 3e-3  # times a detector's length at the start
_HIGHEST_SCORE = 5.0  # at the start, for a token of usual length that points a detector's way
_DECAY, _LARGEST_GRADIENT = 0.01, 1.0
_ROWS_FOR_INTERCEPTS = 200


class Heads(NamedTuple):
    """A label's log-odds are linear in the text's embedding, plus its detector's score.

    A detector looks for its label in each token, so that one telling word is not drowned by the
    others. That learns from far fewer rows than the embedding alone.
    """

    by_text: Floats  # (width, labels)
    intercepts: Floats
    detectors: Floats  # (the tokens' width, detected)
    detected: Ints  # the labels that have one


def first_heads(
    network: EncoderNetwork, texts: Sequence[list[int]], Y: sparse.csr_array, detected: Ints
) -> Heads:
    """Point each detector at the mean of its label's texts, and give each label its frequency.

    The errors of random heads would undo the pretraining.
    """

    def survey(batch: Sequence[list[int]], width: int) -> Tensor:
        states, pooled = network.states(batch, width)
        both = torch.cat([states.norm(dim=-1, keepdim=True), states], -1)
        return (both * pooled[..., None]).sum(1) / pooled.sum(1, keepdim=True)

    found = network.embed(texts, survey)
    means = normalize(torch.tensor(found[:, 1:])).numpy()
    directions = normalize(torch.tensor(Y[:, detected].T @ (means - means.mean(axis=0))))
    detectors = _HIGHEST_SCORE / float(found[:, 0].mean()) * directions.T.contiguous()
    network.detectors = detectors.to(network.device)
    embeddings, scores = np.split(network.embed(texts[:_ROWS_FOR_INTERCEPTS]), [-len(detected)], 1)
    intercepts = logit((Y.sum(axis=0, dtype=int) + 0.5) / (Y.shape[0] + 1))
    intercepts[detected] -= logsumexp(scores, axis=0, b=1 / len(scores))
    by_text = np.zeros((embeddings.shape[1], Y.shape[1]), np.float32)
    return Heads(by_text, intercepts, detectors.numpy(), detected)


class Tuner:
    """The network computes in its own precision, and float32 `weights` add up the small steps."""

    def __init__(self, network: EncoderNetwork, heads: Heads) -> None:
        self.network, self.detected = network, torch.as_tensor(heads.detected).to(network.device)
        self.working = [p.requires_grad_() for p in network.tunable().values()]
        self.body = [p.detach().to(torch.float32, copy=True) for p in self.working]
        self.by_text, self.intercepts, network.detectors = own = [
            torch.tensor(array, dtype=torch.float32, device=network.device, requires_grad=True)
            for array in (heads.by_text, heads.intercepts, heads.detectors)
        ]
        self.weights = [*self.body, *own]
        self.gradients = [torch.zeros_like(p) for p in self.body]
        for weights, gradient in zip(self.body, self.gradients, strict=True):
            weights.grad = gradient
        self.optimizers = adamw(self.body, _DECAY), adamw(own[:2], 0.0), adamw(own[2:], 0.0)
        self.rates = (
            min(_RATE / math.sqrt(sum(map(torch.numel, self.body))), _HIGHEST_RATE),
            _HEAD_RATE,
            _DETECTOR_RATE * float(np.linalg.norm(heads.detectors, axis=0).max()),
        )

    def step(self, texts: Sequence[list[int]], truth: Floats, progress: float) -> None:
        """Learn from a batch, whose texts come longest first."""
        start, targets = 0, torch.as_tensor(truth, dtype=torch.float32, device=self.network.device)
        while start < len(texts):
            # In pieces, so that memory does not grow with the texts' length.
            width, left = len(texts[start]), len(texts) - start
            count = math.ceil(left / math.ceil(left * width / (2 * self.network.tokens_at_once)))
            rows = slice(start, start := start + count)
            logits = self._log_odds(texts[rows], width)
            loss = binary_cross_entropy_with_logits(logits, targets[rows], reduction="sum")
            if not loss.isfinite():
                raise SettingError("Fine-tuning has diverged. Use the encoder frozen, or another.")
            torch.autograd.backward(loss / len(texts))
        for gradient, weights in zip(self.gradients, self.working, strict=True):
            if weights.grad is not None:
                gradient.copy_(weights.grad)
            weights.grad = None
        torch.nn.utils.clip_grad_norm_(self.body, _LARGEST_GRADIENT, foreach=True)
        for optimizer, rate in zip(self.optimizers, self.rates, strict=True):
            set_rate(optimizer, rate, progress)
            optimizer.step()
        for optimizer in self.optimizers[1:]:
            optimizer.zero_grad()
        self.network.set_tunable(self.body)

    def score(self, texts: Sequence[list[int]]) -> Floats:
        return self.network.embed(texts, self._log_odds)

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights, "adam": [o.state_dict() for o in self.optimizers]}

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        for weights, saved in zip(self.weights, state["weights"], strict=True):
            weights.copy_(saved)
        for optimizer, saved in zip(self.optimizers, state["adam"], strict=True):
            optimizer.load_state_dict(saved)
        self.network.set_tunable(self.body)

    def _log_odds(self, texts: Sequence[list[int]], width: int) -> Tensor:
        embeddings, scores = self.network.forward(texts, width).tensor_split([len(self.by_text)], 1)
        return (embeddings @ self.by_text + self.intercepts).index_add(1, self.detected, scores)
