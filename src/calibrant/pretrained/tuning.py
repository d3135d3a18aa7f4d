"""Train an encoder and a linear head on texts with 0/1 targets.

Every random draw follows from the seed and the run, so resuming changes nothing.
"""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from calibrant.arrays import Bools, Floats
from calibrant.errors import OutputError, SettingError, warn
from calibrant.files import make_folder
from calibrant.learning.checkpoints import Checkpoint
from calibrant.learning.steps import adamw, set_rate
from calibrant.pretrained.cache import Cache
from calibrant.pretrained.encoder import ENCODER, Encoder
from calibrant.pretrained.networks.encoder import EncoderNetwork
from calibrant.pretrained.recipes import TunedWeights
from calibrant.pretrained.sources import Source
from calibrant.pretrained.text_batches import Batch, plan_batches
from calibrant.progress import Progress

# Over the root of the number of weights: 1.5e-4 for MiniLM, and 5e-5 for BERT's base size.
_RATE, _HIGHEST_RATE = 0.5, 3e-3
_HEAD_RATE = 1e-2  # It weighs a vector of unit length, so its weights are large.
_DECAY, _LARGEST_GRADIENT = 0.01, 1.0
_SECONDS_BETWEEN_SAVES = 60
_SCORED_AT_ONCE = 256
_SCORING_COST = 0.35  # of training on as many tokens


class Run(NamedTuple):
    """It starts from the makers' weights and this head, and in the end scores what it left out."""

    left_out: Bools
    head: Floats  # (width, targets)
    intercepts: Floats


class Tuned(NamedTuple):
    """The mean of the runs' weights, and log-odds for the rows that were left out, in order."""

    weights: TunedWeights
    head: Floats
    intercepts: Floats
    log_odds: Floats


def tune(
    encoder: Encoder,
    texts: Sequence[str],
    Y: sparse.csr_array,
    runs: Sequence[Run],
    passes: int,
    seed: int,
    progress: Progress,
) -> Tuned:
    """Train, or go on from the checkpoint that the same job has left in the cache."""
    with ENCODER.loading(encoder.name):
        network = EncoderNetwork(Source.find(encoder.name), encoder.recipe)
    tokens = network.tokens(texts)
    arrays = [Y.indptr, Y.indices, *(run.left_out for run in runs)]
    data = hashlib.sha256(repr(tokens).encode() + b"".join(a.tobytes() for a in arrays)).hexdigest()
    identity = network.fingerprint, astuple(encoder.recipe), data, Y.shape, passes, seed
    training = _Training(network, tokens, Y, _checkpoint(encoder.name, network, identity))
    plans = [
        plan_batches(tokens, np.flatnonzero(~run.left_out), passes, [seed, number])
        for number, run in enumerate(runs)
    ]
    return training.finish(runs, plans, progress)


class Learner:
    """The network computes in its own precision, and float32 `weights` add up the small steps."""

    def __init__(self, network: EncoderNetwork, start: Sequence[Tensor], run: Run) -> None:
        self.network = network
        self.working = [p.requires_grad_() for p in network.tunable().values()]
        self.body = [p.detach().to(network.device, torch.float32, copy=True) for p in start]
        self.head = [
            torch.tensor(a, dtype=torch.float32, device=network.device, requires_grad=True)
            for a in (run.head, run.intercepts)
        ]
        self.weights = [*self.body, *self.head]
        self.gradients = [torch.zeros_like(p) for p in self.body]
        for weights, gradient in zip(self.body, self.gradients, strict=True):
            weights.grad = gradient
        self.optimizers = adamw(self.body, _DECAY), adamw(self.head, 0.0)
        self.rates = min(_RATE / math.sqrt(sum(map(torch.numel, start))), _HIGHEST_RATE), _HEAD_RATE
        self._update_network()

    def step(self, texts: Sequence[list[int]], truth: Floats, progress: float) -> None:
        """Learn from a batch, whose texts come longest first."""
        start, targets = 0, torch.as_tensor(truth, dtype=torch.float32, device=self.network.device)
        while start < len(texts):
            # In pieces, so that memory does not grow with the texts' length.
            width, left = len(texts[start]), len(texts) - start
            count = math.ceil(left / math.ceil(left * width / (2 * self.network.tokens_at_once)))
            rows = slice(start, start := start + count)
            logits = self.network.forward(texts[rows], width) @ self.head[0] + self.head[1]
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
        self.optimizers[1].zero_grad()
        self._update_network()

    def score(self, texts: Sequence[list[int]]) -> Tensor:
        head, intercepts = (p.detach().cpu() for p in self.head)
        return torch.tensor(self.network.embed(texts)) @ head + intercepts

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights, "adam": [o.state_dict() for o in self.optimizers]}

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        for weights, saved in zip(self.weights, state["weights"], strict=True):
            weights.copy_(saved)
        for optimizer, saved in zip(self.optimizers, state["adam"], strict=True):
            optimizer.load_state_dict(saved)
        self._update_network()

    @torch.no_grad()
    def _update_network(self) -> None:
        for working, weights in zip(self.working, self.body, strict=True):
            working.copy_(weights)


class _Training:
    """`place` has the finished runs' log-odds and sum of weights, and how far the next has come."""

    def __init__(
        self,
        network: EncoderNetwork,
        tokens: list[list[int]],
        Y: sparse.csr_array,
        checkpoint: Checkpoint,
    ) -> None:
        self.network, self.tokens, self.Y, self.checkpoint = network, tokens, Y, checkpoint
        self.start = [p.clone() for p in network.tunable().values()]
        self.place = checkpoint.read() or {"log_odds": [], "sum": None, "step": 0}
        self.saved = time.monotonic()

    def finish(self, runs: Sequence[Run], plans: list[list[Batch]], progress: Progress) -> Tuned:
        lengths = np.array([len(ids) for ids in self.tokens])
        # Progress is counted in tokens, so that it tells the time that is left.
        costs = [
            [*(batch.lengths.sum() for batch in plan), _SCORING_COST * lengths[run.left_out].sum()]
            for run, plan in zip(runs, plans, strict=True)
        ]
        total = int(sum(map(sum, costs)))
        for number in range(len(self.place["log_odds"]), len(runs)):
            done = sum(map(sum, costs[:number])) + np.cumsum([0, *costs[number]])
            learner = Learner(self.network, self.start, runs[number])
            if "learner" in self.place:
                learner.restore(self.place.pop("learner"))
            plan = plans[number]
            for step in range(self.place["step"], len(plan)):
                progress(int(done[step]), total)
                truth = self.Y[plan[step].rows].toarray()
                learner.step(plan[step].read(self.tokens), truth, (step + 0.5) / len(plan))
                self.place["step"] = step + 1
                if time.monotonic() > self.saved + _SECONDS_BETWEEN_SAVES:
                    self._save(learner=learner.state())
            rows, scored = np.flatnonzero(runs[number].left_out), []
            for start in range(0, len(rows), _SCORED_AT_ONCE):
                progress(int(done[-2] + costs[number][-1] * start / len(rows)), total)
                some = rows[start : start + _SCORED_AT_ONCE]
                scored.append(learner.score([self.tokens[row] for row in some]))
            self._end_run(learner, torch.cat(scored))
        progress(total, total)
        return self._result(runs)

    def _end_run(self, learner: Learner, log_odds: Tensor) -> None:
        weights = torch.cat([p.detach().flatten().cpu() for p in learner.weights])
        earlier = self.place["sum"]
        self.place |= {"sum": weights if earlier is None else earlier + weights, "step": 0}
        self.place["log_odds"].append(log_odds)
        self._save()

    def _result(self, runs: Sequence[Run]) -> Tuned:
        shapes = {name: tuple(p.shape) for name, p in self.network.tunable().items()}
        width, targets = runs[0].head.shape
        mean = (self.place["sum"] / len(runs)).numpy()
        body, head, intercepts = np.split(mean, [-(width + 1) * targets, -targets])
        order = np.argsort(np.concatenate([np.flatnonzero(run.left_out) for run in runs]))
        return Tuned(
            TunedWeights(shapes, body.astype(np.float16)),
            head.reshape(width, targets).copy(),
            intercepts.copy(),
            torch.cat(self.place["log_odds"]).numpy()[order],
        )

    def _save(self, **more: Any) -> None:
        try:
            self.checkpoint.write(self.place | more)
        except OutputError as error:
            self.checkpoint = _no_checkpoint(error)
        self.saved = time.monotonic()


def _checkpoint(name: str, network: EncoderNetwork, identity: object) -> Checkpoint:
    """It lies among the cache's entries, so it is counted, trimmed and cleared with them."""
    cache, section = Cache(), f"tuning-{network.fingerprint}"
    folder = cache.entry(section, network.fingerprint).parent
    weights = np.empty(sum(map(torch.numel, network.tunable().values())), np.float32)
    try:
        cache.make_room(section, name, 4, weights)  # Weights, their sum, and Adam's two moments
        return Checkpoint(make_folder(folder), identity)
    except OutputError as error:
        return _no_checkpoint(error)


def _no_checkpoint(error: OutputError) -> Checkpoint:
    warn(f"This fine-tuning could not be resumed if it stopped. {error}")
    return Checkpoint(None)
