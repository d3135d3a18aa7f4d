"""Whole runs of fine-tuning, which go on from a checkpoint if they were stopped.

Every random draw follows from the seed and the run, so resuming changes nothing.
"""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from calibrant.arrays import Bools, Floats, Ints
from calibrant.errors import OutputError, warn
from calibrant.files import make_folder
from calibrant.learning.checkpoints import Checkpoint
from calibrant.pretrained.cache import Cache
from calibrant.pretrained.encoder import ENCODER, Encoder
from calibrant.pretrained.networks.encoder import EncoderNetwork
from calibrant.pretrained.recipes import TunedWeights
from calibrant.pretrained.sources import Source
from calibrant.pretrained.tuning.batches import TextBatch, plan_batches
from calibrant.pretrained.tuning.tuner import Tuner, first_heads
from calibrant.progress import Progress

_MOST_DETECTORS = 1024  # Each costs time for every token, so only the commonest labels get one.
_ROWS_FOR_HEADS = 1500
_SECONDS_BETWEEN_SAVES = 60
_SCORED_AT_ONCE = 256
_SCORING_COST = 0.35  # of training on as many tokens


class Tuned(NamedTuple):
    """The mean of the runs' weights, and log-odds for the rows that were left out, in order."""

    weights: TunedWeights
    by_text: Floats
    intercepts: Floats
    detected: Ints
    log_odds: Floats


class _Run(NamedTuple):
    """It starts from the makers' weights, and in the end scores the rows that it `left_out`."""

    left_out: Ints
    plan: list[TextBatch]


def tune(
    encoder: Encoder,
    texts: Sequence[str],
    Y: sparse.csr_array,
    left_out: Sequence[Bools],
    passes: int,
    seed: int,
    progress: Progress,
) -> Tuned:
    """Make a run without each of `left_out`, or go on from where the same job was stopped."""
    with ENCODER.loading(encoder.name):
        network = EncoderNetwork(Source.find(encoder.name), encoder.recipe)
    tokens = network.tokens(texts)
    arrays = [Y.indptr, Y.indices, *left_out]
    data = hashlib.sha256(repr(tokens).encode() + b"".join(a.tobytes() for a in arrays)).hexdigest()
    identity = network.fingerprint, astuple(encoder.recipe), data, Y.shape, passes, seed
    runs = [
        _Run(np.flatnonzero(rows), plan_batches(tokens, np.flatnonzero(~rows), passes, [seed, n]))
        for n, rows in enumerate(left_out)
    ]
    checkpoint = _checkpoint(encoder.name, network, identity)
    return _Training(network, tokens, Y, checkpoint).finish(runs, progress)


class _Training:
    """`place` has the finished runs' log-odds and sums of weights, and how far the next is."""

    def __init__(
        self,
        network: EncoderNetwork,
        tokens: list[list[int]],
        Y: sparse.csr_array,
        checkpoint: Checkpoint,
    ) -> None:
        self.network, self.tokens, self.Y, self.checkpoint = network, tokens, Y, checkpoint
        self.makers_weights = [p.clone() for p in network.tunable().values()]
        commonest = np.argsort(-Y.sum(axis=0, dtype=int), kind="stable")
        self.detected = np.sort(commonest[:_MOST_DETECTORS])
        self.place = checkpoint.read() or {"log_odds": [], "sums": None, "step": 0}
        self.saved = time.monotonic()

    def finish(self, runs: Sequence[_Run], progress: Progress) -> Tuned:
        lengths = np.array([len(ids) for ids in self.tokens])
        # Progress is counted in tokens, so that it tells the time that is left.
        costs = [
            [*(batch.lengths.sum() for batch in plan), _SCORING_COST * lengths[left_out].sum()]
            for left_out, plan in runs
        ]
        total = int(sum(map(sum, costs)))
        for number in range(len(self.place["log_odds"]), len(runs)):
            done = sum(map(sum, costs[:number])) + np.cumsum([0, *costs[number]])
            (rows, plan), scored = runs[number], []
            tuner = self._tuner(plan)
            for step in range(self.place["step"], len(plan)):
                progress(int(done[step]), total)
                truth = self.Y[plan[step].rows].toarray()
                tuner.step(plan[step].read(self.tokens), truth, (step + 0.5) / len(plan))
                self.place["step"] = step + 1
                if time.monotonic() > self.saved + _SECONDS_BETWEEN_SAVES:
                    self._save(tuner=tuner.state())
            for start in range(0, len(rows), _SCORED_AT_ONCE):
                progress(int(done[-2] + costs[number][-1] * start / len(rows)), total)
                some = rows[start : start + _SCORED_AT_ONCE]
                scored.append(tuner.score([self.tokens[row] for row in some]))
            self._end_run(tuner, np.vstack(scored))
        progress(total, total)
        return self._result(runs)

    def _tuner(self, plan: list[TextBatch]) -> Tuner:
        """Start a run, or go on with it. The texts that it opens with set its heads."""
        opening: dict[int, list[int]] = {}
        for batch in plan:
            for row, ids in zip(batch.rows.tolist(), batch.read(self.tokens), strict=True):
                opening.setdefault(row, ids)
            if len(opening) >= _ROWS_FOR_HEADS:
                break
        self.network.set_tunable(self.makers_weights)
        heads = first_heads(self.network, [*opening.values()], self.Y[[*opening]], self.detected)
        tuner = Tuner(self.network, heads)
        if "tuner" in self.place:
            tuner.restore(self.place.pop("tuner"))
        return tuner

    def _end_run(self, tuner: Tuner, log_odds: Floats) -> None:
        sums = [p.detach().cpu() for p in tuner.weights]
        if earlier := self.place["sums"]:
            sums = [own + other for own, other in zip(sums, earlier, strict=True)]
        self.place |= {"sums": sums, "step": 0}
        self.place["log_odds"].append(torch.tensor(log_odds))
        self._save()

    def _result(self, runs: Sequence[_Run]) -> Tuned:
        *body, by_text, intercepts, detectors = (p.numpy() / len(runs) for p in self.place["sums"])
        shapes = {name: p.shape for name, p in zip(self.network.tunable(), body, strict=True)}
        values = np.concatenate([p.ravel() for p in body]).astype(np.float16)
        order = np.argsort(np.concatenate([run.left_out for run in runs]))
        log_odds = torch.cat(self.place["log_odds"]).numpy()[order]
        weights = TunedWeights(shapes, values, detectors)
        return Tuned(weights, by_text, intercepts, self.detected, log_odds)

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
        return Checkpoint(make_folder(folder), "fine-tuning", identity)
    except OutputError as error:
        return _no_checkpoint(error)


def _no_checkpoint(error: OutputError) -> Checkpoint:
    warn(f"This fine-tuning could not be resumed if it stopped. {error}")
    return Checkpoint(None)
