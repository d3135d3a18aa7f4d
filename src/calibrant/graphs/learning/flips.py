"""Horizontal flips that keep "left of" and "right of" true."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibrant.arrays import Ints
from calibrant.graphs.data.scenes import Scenes

_SIDE = re.compile("left|right")


def find_opposites(
    scenes: Scenes, classes: Sequence[str], predicates: Sequence[str]
) -> Ints | None:
    """Return what each predicate becomes in a mirror, or `None` if flips might not be safe.

    They are not with a name that has a side but no opposite, or with a predicate that keeps to one
    side although its name does not say so.
    """
    names = [name.lower() for name in predicates]
    swapped = [_SIDE.sub(lambda side: "left" if side[0] == "right" else "right", n) for n in names]
    sided_classes = any(re.search(r"(?<![a-z])(left|right)", name.lower()) for name in classes)
    if sided_classes or not set(swapped) <= set(names):
        return None
    ids = np.arange(len(names) + 1)
    opposites = ids.copy()
    for index, (name, other) in enumerate(zip(names, swapped, strict=True), 1):
        if other != name:
            opposites[index] = names.index(other) + 1
    centres = scenes.boxes[:, 0] + scenes.boxes[:, 2]
    sides = np.sign(centres[scenes.relations[:, 0]] - centres[scenes.relations[:, 1]])
    lean, total = (np.bincount(scenes.relations[:, 2], w, len(ids)) for w in (sides, abs(sides)))
    one_sided = abs(lean) > np.maximum(3.5 * np.sqrt(total), total / 2)
    return None if (one_sided & (opposites == ids)).any() else opposites


def mirrored(scenes: Scenes, opposites: Ints, rng: np.random.Generator) -> Scenes:
    """Mirror half of the images, giving each of their predicates its opposite."""
    flipped = rng.random(len(scenes)) < 0.5
    boxes, predicates = scenes.boxes.copy(), scenes.relations[:, 2].copy()
    objects = np.repeat(flipped, scenes.sizes)
    boxes[objects, ::2] = 1 - boxes[objects][:, [2, 0]]
    turned = flipped[scenes.relation_images] & (predicates > 0)
    predicates[turned] = opposites[predicates[turned]]
    return replace(scenes.with_predicates(predicates), boxes=boxes)
