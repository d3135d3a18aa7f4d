"""Pad scenes into batches."""

from collections.abc import Iterator

import numpy as np
import torch

from calibrant.arrays import Array, Bools, Ints
from calibrant.graphs.data.scenes import IGNORED, Scenes
from calibrant.graphs.nn.batch import Batch


def make_batch(scenes: Scenes, grid: Ints | None = None, rates: Array | None = None) -> Batch:
    """Pad scenes into a batch of the pairs that `grid` does not ignore, or else of all pairs."""
    present = padded(scenes, np.ones(len(scenes.boxes), bool), False)
    width = present.shape[1]
    if grid is None or rates is None:
        grid, rates = np.where(distinct_pairs(present), 0, IGNORED), np.ones(len(scenes))
    images, subjects, objects = np.nonzero(grid != IGNORED)
    relations = scenes.relations.copy()
    relations[:, :2] = np.flatnonzero(present)[relations[:, :2]]
    maps = scenes.maps
    tensor = torch.from_numpy
    return Batch(
        boxes=tensor(padded(scenes, scenes.boxes, (0, 0, 1, 1))),
        present=tensor(present),
        labels=tensor(padded(scenes, scenes.labels, scenes.classes)),
        hints=tensor(padded(scenes, scenes.hints, scenes.classes)),
        hint_scores=tensor(padded(scenes, scenes.hint_scores, 0)),
        pairs=tensor(np.column_stack([subjects, objects]) + (images * width)[:, None]),
        predicates=tensor(grid[images, subjects, objects]),
        background_rates=tensor(rates[images].astype(np.float32)),
        relations=tensor(relations[relations[:, 2] > 0]),
        maps=None if maps is None else tensor(np.stack([maps[row] for row in scenes.map_rows])),
    )


def groups_by_size(sizes: Ints, cells: int) -> Iterator[Ints]:
    """Yield groups of like-sized images with at most `cells` padded pairs, or else of one image."""
    order, start = np.argsort(sizes, kind="stable"), 0
    for end, image in enumerate(order):
        if end > start and (end + 1 - start) * max(sizes[image], 6) ** 2 > cells:
            yield order[start:end]
            start = end
    yield order[start:]


def padded(scenes: Scenes, values: Array, filler: object) -> Array:
    present = np.arange(scenes.sizes.max(initial=1)) < scenes.sizes[:, None]
    padded = np.empty(present.shape + values.shape[1:], values.dtype)
    padded[...] = filler
    padded[present] = values
    return padded


def distinct_pairs(usable: Bools) -> Bools:
    """Mark the pairs of two usable objects, in an (images, objects, objects) grid."""
    return np.asarray(usable[:, :, None] & usable[:, None] & ~np.eye(usable.shape[1], dtype=bool))
