"""Run trained networks over every pair of every image."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from calibrant.arrays import Floats, Ints
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph, all_pairs
from calibrant.graphs.data.scenes import Scenes, label_scores, spans
from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.batching import groups_by_size, make_batch
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.predicate_sets import PredicateSets

_PAIRS_HELD = 200_000
_PAIRS_AT_ONCE = 4096  # small enough to stay in a CPU's cache


class Answer(NamedTuple):
    """What networks make of one image."""

    labels: Ints
    label_scores: Floats | None  # outside PredCls
    probs: Floats  # (all pairs, predicates), background first
    set_sizes: Floats | None


def on_device(batch: Batch, network: RelationNetwork) -> Batch:
    device = network.head.seeds.device
    return batch._replace(**{k: v.to(device) for k, v in batch._asdict().items() if v is not None})


@torch.inference_mode()
def answer(
    networks: Sequence[RelationNetwork], scenes: Scenes, sets: PredicateSets | None = None
) -> list[Answer]:
    """Average the networks' probabilities, and pass them through the second stage, if any."""
    answers = {}
    for images in groups_by_size(scenes.sizes, _PAIRS_AT_ONCE):
        part = scenes.take(images)
        batch, probs, set_sizes = on_device(make_batch(part), networks[0]), [], []
        for some in _in_parts(batch, networks[0].schema.constants.most_pairs):
            labels, scores, found = run_networks(networks, some)
            if sets is not None:
                found, expected = sets(some, labels, found)
                set_sizes.append(expected)
            probs.append(found)
        cuts = np.cumsum(part.sizes * (part.sizes - 1))[:-1]
        by_image = np.split(torch.cat(probs).cpu().numpy(), cuts)
        sizes = np.split(torch.cat(set_sizes).cpu().numpy(), cuts) if set_sizes else None
        for row, (image, size) in enumerate(zip(images, part.sizes, strict=True)):
            sure = None if scores is None else scores[row, :size].cpu().numpy()
            named = labels[row, :size].cpu().numpy()
            answers[image] = Answer(named, sure, by_image[row], sizes[row] if sizes else None)
    return [answers[image] for image in range(len(scenes))]


def run_networks(
    networks: Sequence[RelationNetwork], batch: Batch
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Return labels, their scores, and mean probabilities. The first network decides the labels."""
    outputs = [network.eval()(batch) for network in networks]
    labels, scores = outputs[0].labels, None
    if outputs[0].object_logits is not None:
        beliefs = torch.stack([output.object_logits.softmax(-1) for output in outputs]).mean(0)
        scores = beliefs.gather(-1, labels[..., None])[..., 0]
    return labels, scores, torch.stack([output.logits.softmax(1) for output in outputs]).mean(0)


def _in_parts(batch: Batch, most: int) -> Iterator[Batch]:
    for rows in torch.arange(len(batch.pairs), device=batch.pairs.device).split(most):
        yield batch._replace(pairs=batch.pairs[rows], background_rates=batch.background_rates[rows])


@torch.no_grad()
def pair_outputs(
    network: RelationNetwork, scenes: Scenes, pairs: Ints
) -> Iterator[tuple[Ints, Output]]:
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
        set_sizes=found.set_sizes,
    )


def chunks(sizes: Sequence[int] | Ints) -> list[Ints]:
    """Split images of these sizes, in order, so that a chunk's predictions take little memory."""
    held = np.cumsum(np.square(sizes) + _PAIRS_HELD // 512) // _PAIRS_HELD
    return np.split(np.arange(len(held)), np.flatnonzero(np.diff(held)) + 1) if len(held) else []
