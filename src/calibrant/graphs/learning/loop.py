"""The training loop. It knows no method by name, and runs alike in one process or several.

Every random draw is seeded by its epoch and step, so a resumed run needs no generator's state.
"""

import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from calibrant.arrays import Ints
from calibrant.errors import SettingError
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.learning.processes import is_first_process, rank_and_count, wait_for_everyone
from calibrant.graphs.learning.sampling import plan_epoch, training_batch
from calibrant.graphs.models import network_device
from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.inference import on_device
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.objective import Objective
from calibrant.graphs.settings import Settings
from calibrant.learning.checkpoints import Checkpoint
from calibrant.learning.steps import adamw, set_rate
from calibrant.pretrained.batching import prefetched
from calibrant.pretrained.devices import deterministic, threads, training_dtype
from calibrant.progress import Progress

_LARGEST_GRADIENT = 5.0
_PROGRESS_STEPS = 1000


@dataclass
class TrainingJob:
    """What the loop needs to train one network."""

    settings: Settings
    seed: tuple[int, ...]
    build: Callable[[], RelationNetwork]
    objective: Objective
    draw_epoch: Callable[[np.random.Generator], Scenes]
    # Higher is better. Without a judge, the last epoch wins.
    judge: Callable[[RelationNetwork], float] | None
    checkpoint: Checkpoint
    progress: Progress


@dataclass
class TrainedWeights:
    weights: dict[str, Tensor]
    epoch: int  # the one chosen, from 1
    seconds: float
    earlier_seconds: float = 0.0  # of those, how many a checkpoint has saved


class NetworkWithLosses(nn.Module):
    """A network with its losses: what is optimised, and what processes keep in step."""

    def __init__(self, network: RelationNetwork, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = network, objective

    def forward(self, batch: Batch, progress: float) -> Tensor:
        output = self.network(batch)
        losses = output.losses | self.objective(output, batch, progress, self.network)
        if output.object_logits is not None:
            losses["objects"] = cross_entropy(
                output.object_logits[batch.present], batch.labels[batch.present]
            )
        return torch.stack([loss.float() for loss in losses.values()]).sum()


def fit(job: TrainingJob) -> TrainedWeights:
    """Train, or go on from the run's checkpoint, and return the best epoch's weights."""
    state = job.checkpoint.read()
    earlier = 0.0 if state is None else (state.get("finished") or state["place"])["seconds"]
    if state is None or "finished" not in state:
        device = network_device()
        devices = [device] if device.type == "cuda" else []
        with threads(job.settings.threads), torch.random.fork_rng(devices), deterministic(device):
            state = {"finished": vars(_Loop(job, device, state).finish())}
        if is_first_process():
            job.checkpoint.write(state)
        wait_for_everyone()
    return TrainedWeights(**state["finished"] | {"earlier_seconds": earlier})


class _Loop:
    def __init__(
        self, job: TrainingJob, device: torch.device, state: dict[str, Any] | None
    ) -> None:
        self.job, self.settings, self.device = job, job.settings, device
        self.rank, self.processes = rank_and_count()
        self.dtype = training_dtype(device) if self.settings.mixed_precision else torch.float32
        self._seed_torch(0)
        self.learner = NetworkWithLosses(job.build(), job.objective).to(device)
        network = self.learner.network
        self.average = network
        if self.settings.averaging:  # Moving the copy packs its LSTMs' weights for cuDNN again.
            self.average = deepcopy(network).to(device)
        self.latest: list[Tensor] = list(network.parameters())
        self.averaged: list[Tensor] = list(self.average.parameters())
        self.parameters = parameters = list(self.learner.parameters())
        self.optimizer = adamw(parameters, self.settings.weight_decay)
        self.prepared: nn.Module = self.learner
        if self.processes > 1:
            self.prepared = DistributedDataParallel(
                self.learner, find_unused_parameters=True, broadcast_buffers=False
            )
        self.scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.stateful: dict[str, Any] = {"learner": self.learner, "average": self.average}
        self.stateful["adam"] = self.optimizer
        if self.scaler.is_enabled():
            self.stateful["scaler"] = self.scaler
        self.place: dict[str, Any] = {"epoch": 0, "step": 0, "seconds": 0.0, "best": None}
        if state is not None:
            self.place = state["place"]
            for name in self.stateful.keys() & state.keys():  # Only float16 runs save a scaler.
                self.stateful[name].load_state_dict(state[name])
        self.started = time.perf_counter() - self.place["seconds"]

    def finish(self) -> TrainedWeights:
        place, steps = self.place, 0
        while place["epoch"] < self.settings.epochs:
            rng = self._rng(1, place["epoch"])
            scenes = self.job.draw_epoch(rng)
            plan = plan_epoch(scenes, self.settings.batch_size, rng)
            self.learner.train()
            with closing(self._batches(scenes, plan)) as batches:
                for batch, weight in batches:
                    self._step(batch, weight, len(plan))
                    place["step"] += 1
                    steps += 1
                    if steps % self.settings.checkpoint_steps == 0:
                        self._save()
            place["epoch"], place["step"] = place["epoch"] + 1, 0
            self._keep_if_best()
        _, weights, epoch = place["best"]
        return TrainedWeights(weights, epoch, time.perf_counter() - self.started)

    def _batches(self, scenes: Scenes, plan: list[Ints]) -> Generator[tuple[Batch, float]]:
        """Draw the rest of an epoch. Where maps are read from disk, a thread keeps a step ahead."""
        epoch, steps = self.place["epoch"], range(self.place["step"], len(plan))

        def draw(step: int) -> tuple[Batch, float]:
            some, rng = scenes.take(plan[step]), self._rng(2, epoch, step)
            return training_batch(some, self.settings, rng, self.rank, self.processes)

        yield from map(draw, steps) if scenes.maps is None else prefetched(draw, steps, ahead=1)

    def _step(self, batch: Batch, weight: float, epoch_steps: int) -> None:
        settings, epoch, step = self.settings, self.place["epoch"], self.place["step"]
        progress = (epoch + (step + 0.5) / epoch_steps) / settings.epochs
        self._seed_torch(3, epoch, step, self.rank)
        set_rate(self.optimizer, settings.learning_rate, progress)
        with self._autocast():
            loss = self.prepared(on_device(batch, self.learner.network), progress)
        if not loss.isfinite():
            raise SettingError(
                f"Training diverged in epoch {epoch + 1}: the loss is {loss.item()}. "
                f"Set a learning_rate below {settings.learning_rate}."
            )
        self.scaler.scale(loss * weight).backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.parameters, _LARGEST_GRADIENT, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if settings.averaging:
            memory = epoch_steps * settings.epochs * min(settings.averaging, progress / 2)
            # This is `AveragedModel`'s update, without its walk through the modules at each step.
            get_ema_multi_avg_fn(1 - 1 / max(memory, 1))(self.averaged, self.latest, step)
        self.job.progress(round(progress * _PROGRESS_STEPS), _PROGRESS_STEPS)

    def _autocast(self) -> AbstractContextManager[Any]:
        full = self.dtype == torch.float32
        return nullcontext() if full else torch.autocast(self.device.type, self.dtype)

    def _keep_if_best(self) -> None:
        """Judge every eighth of the run, but not its first few epochs, which win only by luck."""
        epoch, epochs, judge = self.place["epoch"], self.settings.epochs, self.job.judge
        due = judge and epoch > min(epochs / 2, 8) and (epochs - epoch) % -(-epochs // 8) == 0
        if due or epoch == epochs:
            score, best = judge(self.average) if judge else 0.0, self.place["best"]
            if best is None or score >= best[0]:
                weights = {k: v.to("cpu", copy=True) for k, v in self.average.state_dict().items()}
                self.place["best"] = (score, weights, epoch)

    def _save(self) -> None:
        if is_first_process():
            self.place["seconds"] = time.perf_counter() - self.started
            parts = {name: part.state_dict() for name, part in self.stateful.items()}
            self.job.checkpoint.write({"place": self.place, **parts})

    def _rng(self, *place: int) -> np.random.Generator:
        return np.random.default_rng([*self.job.seed, *place])

    def _seed_torch(self, *place: int) -> None:
        seed = int(self._rng(*place).integers(2**31))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
