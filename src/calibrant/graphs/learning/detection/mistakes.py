"""Make true boxes as poor as a detector's on new photos, for the relation networks to learn from.

The detector fits its own training photos too well to show its mistakes there, and images without
photos have no detections at all. So its mistakes on the validation photos are dealt out to all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibrant.arrays import Floats
from calibrant.graphs.data.boxes import box_iou
from calibrant.graphs.data.containers import SceneGraph
from calibrant.graphs.data.scenes import Scenes, with_some_size


@dataclass(frozen=True)
class Mistakes:
    shifts: Floats  # (found objects, 4): how far each edge was off, as a share of the box's side

    @classmethod
    def of(cls, truth: Sequence[SceneGraph], detected: Sequence[SceneGraph]) -> Self:
        """Compare each true object with the best detection that finds it."""
        shifts: list[Floats] = [np.zeros((1, 4), np.float32)]
        for true, found in zip(truth, detected, strict=True):
            finds = box_iou(true.boxes, found.boxes) >= 0.5
            finds &= true.labels[:, None] == found.labels
            if (hit := finds.any(axis=1)).any():
                boxes, best = true.boxes[hit], found.boxes[finds[hit].argmax(axis=1)]
                shifts.append((best - boxes) / (_sides(boxes) + 1))
        return cls(np.vstack(shifts))

    def __call__(self, scenes: Scenes, rng: np.random.Generator) -> Scenes:
        moved = scenes.boxes + rng.choice(self.shifts, len(scenes.boxes)) * _sides(scenes.boxes)
        return replace(scenes, boxes=with_some_size(moved.clip(0, 1)))


def _sides(boxes: Floats) -> Floats:
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)
