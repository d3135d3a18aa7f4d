"""The detector's training loop. Each step is seeded by its number, so a resumed run is the same."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from calibrant.arrays import Ints
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.learning.detection.loss import detection_loss
from calibrant.graphs.learning.detection.muon import Muon
from calibrant.graphs.learning.detection.views import Views, draw_views
from calibrant.graphs.settings import Settings
from calibrant.graphs.vision.head import DetectionHead
from calibrant.graphs.vision.learned_detector import LearnedDetector
from calibrant.learning.checkpoints import Checkpoint
from calibrant.learning.steps import adamw, set_rate
from calibrant.pretrained.batching import prefetched
from calibrant.pretrained.devices import best_device, deterministic, has_bfloat16, threads
from calibrant.progress import Progress

_VIEWS_FOR_ONE_PHOTO = 900
_BATCH = 8
_ADAMS_RATE, _MUONS_RATE = 0.005, 0.012
_WEIGHT_DECAY = 0.3
_CHECKPOINT_STEPS = 100
_MAPS_MEASURED = 64


def learn_detector(
    scenes: Scenes, settings: Settings, folder: Path | None, progress: Progress
) -> LearnedDetector:
    """Learn the objects of scenes that all have maps, or go on from a checkpoint in `folder`."""
    epochs = settings.detector_epochs or suited_epochs(len(scenes))
    run = epochs, settings.seed, settings.mixed_precision
    checkpoint = Checkpoint(folder, "detector", run, settings.threads, scenes.fingerprint())
    with threads(settings.threads), deterministic(best_device()):
        return _fit(scenes, *run, checkpoint, progress)


def suited_epochs(photos: int) -> int:
    """The work grows as the root of the photos: 127 epochs for 50 of them, and 4 for 50,000."""
    return max(round(_VIEWS_FOR_ONE_PHOTO / math.sqrt(photos)), 2)


def _fit(
    scenes: Scenes,
    epochs: int,
    seed: int,
    mixed_precision: bool,
    checkpoint: Checkpoint,
    progress: Progress,
) -> LearnedDetector:
    assert scenes.maps is not None
    detector, device = LearnedDetector(scenes.maps.channels, scenes.classes), best_device()
    in_bfloat16 = mixed_precision and has_bfloat16(device)
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(len(scenes)) for _ in range(epochs)])
    batches = np.split(order, range(_BATCH, len(order), _BATCH))

    def draw(step: int) -> tuple[int, Views]:
        rng = np.random.default_rng([seed, step])
        return int(rng.integers(2**31)), draw_views(scenes.take(batches[step]), rng)

    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        head = _started(detector.new_head(), scenes, order[:_MAPS_MEASURED]).to(device)
        adam, muon = _optimizers(head, torch.bfloat16 if in_bfloat16 else torch.float32)
        parts: dict[str, Any] = {"head": head, "adam": adam, "muon": muon}
        done = 0
        if state := checkpoint.read():
            done = state["done"]
            for name, part in parts.items():
                part.load_state_dict(state[name])
        steps = range(done, len(batches))
        for step, (step_seed, drawn) in zip(steps, prefetched(draw, steps, ahead=1), strict=True):
            torch.manual_seed(step_seed)
            views = Views(*(part.to(device) for part in drawn))
            with torch.autocast(device.type, torch.bfloat16, in_bfloat16):
                logits, boxes = head(views.maps)
            detection_loss(logits, boxes, views).backward()
            nn.utils.clip_grad_norm_(head.parameters(), 5.0)
            for optimizer, rate in ((adam, _ADAMS_RATE), (muon, _MUONS_RATE)):
                set_rate(optimizer, rate, (step + 0.5) / len(batches))
                optimizer.step()
                optimizer.zero_grad()
            done = step + 1
            if done % _CHECKPOINT_STEPS == 0 or done == len(batches):
                states = {name: part.state_dict() for name, part in parts.items()}
                checkpoint.write({"done": done, **states})
            progress(done, len(batches))
    return replace(detector, weights={k: v.cpu().numpy() for k, v in head.state_dict().items()})


def _optimizers(head: DetectionHead, dtype: torch.dtype) -> tuple[torch.optim.AdamW, Muon]:
    hidden = nn.ModuleList([head.narrow, head.alike, head.blocks]).parameters()
    matrices = dict.fromkeys(weights for weights in hidden if weights.ndim > 1)
    others = [weights for weights in head.parameters() if weights not in matrices]
    return adamw(others, _WEIGHT_DECAY), Muon(list(matrices), _WEIGHT_DECAY, dtype)


def _started(head: DetectionHead, scenes: Scenes, sample: Ints) -> DetectionHead:
    """Standardise the maps' channels, and start each class at about its share of proposals."""
    assert scenes.maps is not None
    maps = (
        torch.tensor(scenes.maps[row]).flatten(0, 1).double() for row in scenes.map_rows[sample]
    )
    mean, square = torch.stack([torch.stack([m.mean(0), (m**2).mean(0)]) for m in maps]).mean(0)
    variance = (square - mean**2).clamp(min=0)
    head.mean.copy_(mean)
    head.spread.copy_((variance + 0.1 * variance.mean() + 1e-12).sqrt())
    proposals = len(scenes) * math.prod(scenes.maps[scenes.map_rows[0]].shape[:2]) * head.slots
    shares = (np.bincount(scenes.labels, minlength=scenes.classes) + 0.1) / proposals
    head.classify.bias.data.copy_(torch.tensor(np.log(shares)).repeat(head.slots))
    return head
