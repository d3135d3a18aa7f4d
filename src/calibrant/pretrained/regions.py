"""A photo as a few dozen regions: patches that look alike are merged, and a small object stays.

That takes a sixth of a map's room, and of the time to learn from it.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from PIL import Image

from calibrant.arrays import Array, Floats
from calibrant.pretrained.backbone import find_backbone
from calibrant.pretrained.batching import LoadedNetwork


class RegionNetwork:
    """Gives float16 arrays of (1 + `count`, channels + 1): the whole photo, and then its regions.

    The last column is the share of the photo that a region covers.
    """

    def __init__(self, name: str, side: int, count: int) -> None:
        self._backbone, self._count = find_backbone(name, side), count
        self.name, self.fingerprint = name, self._backbone.fingerprint
        self.enough = self._backbone.enough
        recipe = repr((self._backbone.section, count)).encode()
        self.section = f"features-{hashlib.sha256(recipe).hexdigest()[:24]}"

    def load(self) -> LoadedNetwork:
        return _Merging(self._backbone.load(), self._count)


class _Merging:
    def __init__(self, backbone: Any, count: int) -> None:
        self._backbone, self._count = backbone, count
        self.fingerprint, self.batch_size = backbone.fingerprint, backbone.batch_size

    def prepare(self, photo: Image.Image) -> Any:
        return self._backbone.prepare(photo)

    def __call__(self, batch: Sequence[Any]) -> list[Array]:
        if hasattr(self._backbone, "with_class_tokens"):
            described = self._backbone.with_class_tokens(batch)
        else:
            described = [(patches, None) for patches in self._backbone(batch)]
        return [merge_patches(patches, token, self._count) for patches, token in described]


def merge_patches(patches: Floats, class_token: Floats | None, count: int) -> Array:
    """Cluster a map's patches by Ward's method. Without a class token, their mean stands in."""
    patches = patches.reshape(-1, patches.shape[-1]).astype(np.float32)
    region = _clusters(patches, count) if len(patches) > count else np.arange(len(patches))
    members = (region == np.arange(region.max() + 1)[:, None]).astype(np.float32)
    sizes = members.sum(axis=1, keepdims=True)
    whole = patches.mean(axis=0) if class_token is None else class_token
    regions = np.hstack([members @ patches / sizes, sizes / len(patches)])
    return np.vstack([np.append(whole, 1), regions]).astype(np.float16)


def _clusters(patches: Floats, count: int) -> Array:
    directions = patches / (np.linalg.norm(patches, axis=1, keepdims=True) + np.float32(1e-12))
    cosines = scipy.spatial.distance.squareform(directions @ directions.T, checks=False)
    merges = scipy.cluster.hierarchy.linkage(np.sqrt(np.maximum(1 - cosines, 0)), "ward")
    # SciPy's own cuts give fewer clusters where patches are equal, or are slow.
    owner = np.arange(2 * len(patches) - count)
    for step in reversed(range(len(patches) - count)):
        owner[merges[step, :2].astype(int)] = owner[len(patches) + step]
    return np.unique(owner[: len(patches)], return_inverse=True)[1]
