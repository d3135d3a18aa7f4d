"""Run trained networks over every pair of every image."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from calibrant.arrays import Floats, Ints
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph, all_pairs
from calibrant.graphs.data.scenes import Scenes, label_scores, spans
from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.batching import groups_by_size, make_batch
from calibrant.graphs.nn.network import Network

_PAIRS_HELD = 200_000
_PAIRS_AT_ONCE = 4096  # small enough to stay in a CPU's cache


class Answer(NamedTuple):
    """What networks make of one image."""

    labels: Ints
    label_scores: Floats | None  # outside PredCls
    probs: Floats  # (all pairs, predicates), background first


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def on_device(batch: Batch, network: Network) -> Batch:
    device = network.head.seeds.device
    return batch._replace(**{k: v.to(device) for k, v in batch._asdict().items() if v is not None})


@torch.inference_mode()
def answer(networks: Sequence[Network], scenes: Scenes) -> list[Answer]:
    """Average the networks' probabilities. The first decides the labels of objects for all."""
    answers = {}
    for images in groups_by_size(scenes.sizes, _PAIRS_AT_ONCE):
        part = scenes.take(images)
        labels, scores, probs = _run(networks, on_device(make_batch(part), networks[0]))
        by_image = np.split(probs, np.cumsum(part.sizes * (part.sizes - 1))[:-1])
        for row, (image, size) in enumerate(zip(images, part.sizes, strict=True)):
            sure = None if scores is None else scores[row, :size]
            answers[image] = Answer(labels[row, :size], sure, by_image[row])
    return [answers[image] for image in range(len(scenes))]


def _run(networks: Sequence[Network], batch: Batch) -> tuple[Ints, Floats | None, Floats]:
    probs, most = [], networks[0].schema.constants.most_pairs
    for rows in torch.arange(len(batch.pairs), device=batch.pairs.device).split(most):
        some = batch._replace(
            pairs=batch.pairs[rows], background_rates=batch.background_rates[rows]
        )
        outputs = [network.eval()(some) for network in networks]
        probs.append(torch.stack([output.logits.softmax(1) for output in outputs]).mean(0))
    labels, scores = outputs[0].labels, None
    if outputs[0].object_logits is not None:
        beliefs = torch.stack([output.object_logits.softmax(-1) for output in outputs]).mean(0)
        scores = beliefs.gather(-1, labels[..., None])[..., 0].cpu().numpy()
    return labels.cpu().numpy(), scores, torch.cat(probs).cpu().numpy()


@torch.no_grad()
def pair_outputs(network: Network, scenes: Scenes, pairs: Ints) -> Iterator[tuple[Ints, Output]]:
    """Yield rows of `pairs`, which are in order of image, with the network's output for them."""
    starts = np.searchsorted(scenes.images_of(pairs[:, 0]), np.arange(len(scenes) + 1))
    for images in groups_by_size(scenes.sizes, _PAIRS_AT_ONCE):
        rows, owners = spans(starts, images)
        if len(rows):
            output = network.eval()(on_device(make_batch(scenes.take(images)), network))
            sizes = scenes.sizes[images]
            first, second = (pairs[rows] - scenes.starts[images][owners, None]).T
            before = np.cumsum(sizes * (sizes - 1)) - sizes * (sizes - 1)
            at = before[owners] + first * (sizes[owners] - 1) + second - (second > first)
            picked = {name: getattr(output, name)[at] for name in ("logits", "features", "bias")}
            yield rows, output._replace(**picked)


def as_prediction(graph: SceneGraph, found: Answer) -> GraphPrediction:
    labels_given = found.label_scores is None
    return GraphPrediction(
        boxes=graph.boxes,
        labels=graph.labels if labels_given else found.labels,
        label_scores=label_scores(graph) if found.label_scores is None else found.label_scores,
        pairs=all_pairs(len(graph.boxes)),
        predicate_probs=found.probs[:, 1:],
        image=graph.image,
        size=graph.size,
    )


def chunks(sizes: Sequence[int] | Ints) -> list[Ints]:
    """Split images of these sizes, in order, so that a chunk's predictions take little memory."""
    held = np.cumsum(np.square(sizes) + _PAIRS_HELD // 512) // _PAIRS_HELD
    return np.split(np.arange(len(held)), np.flatnonzero(np.diff(held)) + 1) if len(held) else []
