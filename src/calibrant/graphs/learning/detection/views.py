"""Cropped, stretched and mirrored views of feature maps, which cost no pass of the backbone."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from calibrant.arrays import Floats, Ints
from calibrant.graphs.data.scenes import Scenes

_SIDES = (0.75, 0.875, 1.0)  # as shares of the map's; few, since each shape is compiled
_STRETCH = 1.3
_LEAST_VISIBLE = 0.4


class Views(NamedTuple):
    maps: Tensor  # (images, rows, columns, channels)
    boxes: Tensor  # (images, objects, 4), in cells; padding has no size
    labels: Tensor  # (images, objects)


def draw_views(scenes: Scenes, rng: np.random.Generator) -> Views:
    """Return a random view of each image, all of one shape."""
    assert scenes.maps is not None
    side, maps, boxes, labels = rng.choice(_SIDES), [], [], []
    for image, row in enumerate(scenes.map_rows):
        whole, own = scenes.maps[row], slice(*scenes.starts[image : image + 2])
        true = scenes.boxes[own]
        (rows, ys, down), (columns, xs, across) = (
            _resampled(length, side, edges, rng)
            for length, edges in zip(whole.shape, (true[:, 1::2], true[:, ::2]), strict=False)
        )
        if rng.random() < 0.5:
            columns, xs = columns[::-1], len(columns) - xs[:, ::-1]
        moved = np.stack([xs, ys], 2).reshape(-1, 4) * (down * across >= _LEAST_VISIBLE)[:, None]
        maps.append(whole[rows[:, None], columns])
        boxes.append(torch.tensor(moved, dtype=torch.float32))
        labels.append(torch.tensor(scenes.labels[own]))
    padded = (pad_sequence(part, batch_first=True) for part in (boxes, labels))
    return Views(torch.from_numpy(np.stack(maps)), *padded)


def _resampled(
    length: int, side: float, edges: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats, Floats]:
    """Choose a view's cells along one axis. Also return the boxes' new edges, and visible shares.

    Cells are dropped or repeated, never blended, so that each stays a feature of a real patch.
    """
    wanted = round(side * length)
    window = int(np.clip(round(wanted * _STRETCH ** rng.uniform(-1, 1)), 1, length))
    start = rng.integers(length - window + 1)
    cells = start + ((np.arange(wanted) + rng.random()) * window / wanted).astype(np.int64)
    edges = edges * length
    moved = np.interp(edges, np.arange(length + 1), np.searchsorted(cells, np.arange(length + 1)))
    return cells, moved, (np.diff(edges.clip(start, start + window)) / np.diff(edges))[:, 0]
