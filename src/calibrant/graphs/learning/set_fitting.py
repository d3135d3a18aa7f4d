"""Fit the second stage on the annotated pairs, and keep as much of it as validation bears out."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from calibrant.arrays import Floats, Ints
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.scenes import IGNORED, Scenes
from calibrant.graphs.metrics.matching import PAIR, ROW, SAME_PAIR
from calibrant.graphs.metrics.triplets import find_links
from calibrant.graphs.nn.batching import groups_by_size, make_batch
from calibrant.graphs.nn.inference import on_device, run_networks
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.predicate_sets import (
    PairDescription,
    PredicateSets,
    log_odds,
    predicate_shares,
)

_MOST_RELATIONS = 40_000
_MOST_CLASSES = 256
_DIRECTIONS = 128
_MAPS_FOR_DIRECTIONS = 100
_PAIRS_AT_ONCE = 8192
_PENALTY = 1.0
_PIXEL_STRENGTHS = (1, 0.4)  # A weaker one suits predicates that pixels say little about.
_STEPS = 30
# The networks are too sure of the pairs that they learned from, and would leave nothing to learn.
_TRUST = 0.6
_SHARES = np.linspace(0, 1, 6).tolist()  # of each regression, that validation chooses from
# Where pairs seldom have several predicates, the regression without pixels knows nothing new. It
# then saves less than this share of the log loss, and only unsettles the networks' choices.
_LEAST_GAIN = 0.03


class _Examples(NamedTuple):
    columns: Tensor
    log_odds: Tensor  # the networks'
    annotated: Tensor


def fit_sets(
    networks: Sequence[RelationNetwork], scenes: Scenes, validation: Scenes
) -> PredicateSets:
    """Fit regressions without pixels and with them, and blend them with the networks.

    The blends include the networks alone, and every blend without pixels. So on the validation
    pairs, neither this stage nor its pixels can raise the log loss.
    """
    scenes = scenes.take(_some_images(scenes))
    commonest = np.argsort(-np.bincount(scenes.labels), kind="stable")[:_MOST_CLASSES]
    description = PairDescription(commonest, _main_directions(scenes))
    taught, held = (_examples(networks, part, description) for part in (scenes, validation))
    centre = taught.columns.nanmean(0).nan_to_num_()
    for examples in (taught, held):
        examples.columns.sub_(centre).nan_to_num_()

    plain, pixels = description.widths(taught.annotated.shape[1])
    scales = torch.cat([_scales(part) for part in taught.columns.split(plain + pixels, 1)])
    without = _regression(taught, scales[: sum(plain)])
    options = [torch.zeros_like(without)]  # of what pixels add
    for strength in _PIXEL_STRENGTHS if sum(pixels) else ():
        stronger = torch.cat([scales[: sum(plain)], strength * scales[sum(plain) :]])
        options.append(_regression(taught, stronger) - without)
    change, *further = (held.columns @ one[:-1] + one[-1] for one in (without, *options))
    change += (_TRUST - 1) * held.log_odds

    def loss(blend: tuple[int, float, float]) -> float:
        option, of_plain, of_pixels = blend
        logits = held.log_odds + of_plain * change + of_pixels * further[option]
        return float(_log_loss(logits, held.annotated))

    gain = 1 - min(loss((0, share, 0)) for share in _SHARES) / max(loss((0, 0, 0)), 1e-9)
    blends = product(range(len(options)), _SHARES if gain >= _LEAST_GAIN else [0.0], _SHARES)
    option, of_plain, of_pixels = min(blends, key=loss)
    weights = (of_plain * without + of_pixels * options[option]).numpy()
    trust = 1 + of_plain * (_TRUST - 1)
    return PredicateSets(description, centre.numpy(), weights[:-1], weights[-1], trust)


def with_matches(
    scenes: Scenes, truth: Sequence[SceneGraph], found: Iterable[GraphPrediction], task: str
) -> Scenes:
    """Give validation scenes, whose boxes may be a detector's, the annotations that they match."""
    relations = []
    for start, graph, prediction in zip(scenes.starts[:-1], truth, found, strict=True):
        links = find_links(graph, prediction, task)
        links = links[links[:, SAME_PAIR] > 0]
        predicates = graph.relations[links[:, ROW], 2] + 1
        relations.append(np.c_[prediction.pairs[links[:, PAIR]] + start, predicates])
    return scenes.with_relations(np.vstack(relations))


def _some_images(scenes: Scenes) -> Ints:
    """Draw images up to a limit of relations, those with photos first."""
    order = np.random.default_rng(0).permutation(len(scenes))
    if scenes.maps is not None:
        order = order[np.argsort(~scenes.maps.present[scenes.map_rows[order]], kind="stable")]
    relations = np.diff(scenes.relation_starts)[order]
    return np.sort(order[relations.cumsum() - relations < _MOST_RELATIONS])


def _main_directions(scenes: Scenes) -> Floats:
    """The principal components of some maps' cells."""
    if (maps := scenes.maps) is None:
        return np.empty((0, 0), np.float32)
    rows = np.random.default_rng(0).permutation(scenes.map_rows[maps.present[scenes.map_rows]])
    spread = torch.zeros(maps.channels, maps.channels)
    total, count = torch.zeros(maps.channels), 0
    for row in rows[:_MAPS_FOR_DIRECTIONS]:
        cells = torch.from_numpy(maps[row].astype(np.float32)).flatten(0, 1)
        spread, total, count = spread + cells.T @ cells, total + cells.sum(0), count + len(cells)
    directions = torch.linalg.eigh(spread - total.outer(total) / max(count, 1)).eigenvectors
    return np.ascontiguousarray(directions[:, -_DIRECTIONS:].numpy())


@torch.no_grad()
def _examples(
    networks: Sequence[RelationNetwork], scenes: Scenes, description: PairDescription
) -> _Examples:
    parts, predicates = [], networks[0].schema.predicates
    for images in groups_by_size(scenes.sizes, _PAIRS_AT_ONCE):
        some = scenes.take(images)
        ends = some.relations[:, :2] - some.starts[some.relation_images, None]
        cells, width = (some.relation_images, *ends.T), int(some.sizes.max(initial=1))
        grid = np.full((len(some), width, width), IGNORED)
        grid[cells] = 0
        batch = on_device(make_batch(some, grid, np.ones(len(some))), networks[0])
        labels, _, probs = run_networks(networks, batch)
        shares = predicate_shares(probs)
        pairs = np.unique(np.ravel_multi_index(cells, grid.shape), return_inverse=True)[1]
        known = some.relations[:, 2] < predicates
        annotated = torch.zeros(shares.shape)
        annotated[pairs[known], some.relations[known, 2] - 1] = 1
        parts.append((description(batch, labels, shares), log_odds(shares), annotated))
    return _Examples(*(torch.cat(tables).cpu() for tables in zip(*parts, strict=True)))


def _scales(group: Tensor) -> Tensor:
    """Give a group of centred columns a variance of 1 in all, and even it out a little."""
    spread = group.square().sum(0).div(group.any(1).sum().clamp(min=1)).sqrt()
    scales = (spread + spread.mean()).rsqrt()
    return torch.nan_to_num(scales / (scales * spread).norm(), 0, 0)


def _regression(examples: _Examples, scales: Tensor) -> Tensor:
    """Fit on as many columns as have scales. Return each column's weights, and last the biases."""
    columns, annotated = examples.columns[:, : len(scales)], examples.annotated
    start = _TRUST * examples.log_odds
    # A common predicate's loss curves far more than a rare one's, so each has its own step.
    steps = (_PENALTY + 0.3 * annotated.sum(0)).rsqrt()
    scales = torch.cat([scales, torch.ones(1)])[:, None]
    free = torch.zeros(len(scales), len(steps), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [free], max_iter=_STEPS, history_size=8, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        weights = free * steps * scales
        total = _log_loss(start + columns @ weights[:-1] + weights[-1], annotated)
        total = total + _PENALTY * (free * steps).square().sum() / 2
        (free.grad,) = torch.autograd.grad(total, free)
        return total.detach()

    optimizer.step(loss)
    weights = free.detach() * steps * scales
    unused = torch.zeros(examples.columns.shape[1] - columns.shape[1], len(steps))
    return torch.cat([weights[:-1], unused, weights[-1:]])


def _log_loss(logits: Tensor, annotated: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, annotated, reduction="sum")
