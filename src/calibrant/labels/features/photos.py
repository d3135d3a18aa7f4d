"""What a frozen backbone sees in a column of photos: regions, and a few features pooled of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from calibrant.arrays import Array, Floats, Ints
from calibrant.errors import DataError
from calibrant.labels.features.photo_cells import Photo, check_photos
from calibrant.labels.scikit import randomized_svd
from calibrant.labels.threads import single_threaded_blas
from calibrant.pretrained.backbone import BACKBONE, DEFAULT_BACKBONE
from calibrant.pretrained.batching import run_in_memory, run_on_photos
from calibrant.pretrained.regions import RegionNetwork
from calibrant.progress import side_job
from calibrant.store import fields, storable

_MOST_UNREADABLE = 0.1  # More than this is a wrong folder, not a few damaged files.
_MOST_ROWS = 5000
_DIRECTIONS = 256
_CHUNK = 256


@storable("photo-backbone")
@dataclass(frozen=True)
class PhotoBackbone:
    """What a model keeps of its backbone: enough to see as in training, or else to refuse."""

    stored = fields.declare(
        name=str, fingerprint=str, side=fields.integer(32, 2048), regions=fields.integer(1, 4096)
    )

    name: str
    fingerprint: str = ""
    side: int = 280
    regions: int = 64

    @classmethod
    def named(cls, name: str | None) -> Self:
        name = name or DEFAULT_BACKBONE
        return cls(name, cls(name).current_fingerprint())

    def current_fingerprint(self) -> str:
        return self._network().fingerprint

    def look_at(self, column: Array) -> PhotoRegions:
        """Run the backbone on those photos that it has not seen."""
        network, readable = self._network(), check_photos(column)
        BACKBONE.check(self.name, self.fingerprint, network.fingerprint)
        new = [photo for photo in column[readable] if network.section not in photo.regions]
        # What was never in a file, such as an upload, leaves no trace in the cache.
        if others := [photo for photo in new if not isinstance(photo.source, Path)]:
            found = run_in_memory(network, [photo.source for photo in others], others.__getitem__)
            _remember(others, network.section, found.__getitem__)
        if files := [photo for photo in new if isinstance(photo.source, Path)]:
            paths = [photo.source for photo in files]
            with side_job("Looking at the photos") as progress:
                cached = run_on_photos(network, paths, files.__getitem__, progress=progress)
            _remember(files, network.section, cached.__getitem__)
        return PhotoRegions(column, network.section, np.flatnonzero(readable))

    def _network(self) -> RegionNetwork:
        return RegionNetwork(self.name, self.side, self.regions)


@dataclass
class PhotoRegions:
    """The regions of a column's photos, read only as they are needed. `rows` have a photo."""

    column: Array
    section: str
    rows: Ints

    def __getitem__(self, rows: Ints) -> Array:
        """Return (rows, the whole photo and its regions, channels and the share of the area)."""
        # Each is copied at once, since a mapped array keeps its file open.
        return np.stack([p.regions[self.section]().astype(np.float32) for p in self.column[rows]])

    def chunks(self, rows: Ints | None = None) -> Iterator[tuple[Ints, Array]]:
        rows = self.rows if rows is None else rows
        for start in range(0, len(rows), _CHUNK):
            yield rows[start : start + _CHUNK], self[rows[start : start + _CHUNK]]


@storable("photo-features")
@dataclass
class PhotoFeatures:
    """A photo is pooled into its class token, and its regions' mean and maximum.

    The features are the main `directions` of those, which have these `spreads`.
    """

    stored = fields.declare(
        backbone=PhotoBackbone,
        means=fields.array("float32", "pooled"),
        deviations=fields.array("float32", "pooled", low=1e-30),
        directions=fields.array("float32", "directions", "pooled"),
        spreads=fields.array("float32", "directions", low=1e-30),
    )

    backbone: PhotoBackbone
    means: Floats
    deviations: Floats
    directions: Floats
    spreads: Floats

    @classmethod
    def fit(cls, column: Array, backbone: PhotoBackbone) -> Self:
        if not check_photos(column, _MOST_UNREADABLE).any():
            raise DataError("A column of photos is empty. Fill it in, or leave it out.")
        regions = backbone.look_at(column)
        sample = np.random.default_rng(0).permutation(regions.rows)[:_MOST_ROWS]
        pooled = np.vstack([_pooled(arrays) for _, arrays in regions.chunks(sample)])
        means, deviations = pooled.mean(axis=0), pooled.std(axis=0)
        deviations += 0.1 * deviations.mean() + np.float32(1e-6)  # Idle channels stay quiet.
        count = min(_DIRECTIONS, max(min(pooled.shape) // 2, 1))
        with single_threaded_blas():
            scores = (pooled - means) / deviations
            _, sizes, directions = randomized_svd(scores, count, n_iter=3, random_state=0)
        spreads = np.maximum(sizes / np.sqrt(len(pooled)), 1e-3).astype(np.float32)
        return cls(backbone, means, deviations, np.ascontiguousarray(directions), spreads)

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(len(self.spreads) and len(self.means) % 3 == 0, "it pools in another way")

    def __call__(self, column: Array) -> Floats:
        """Return rows of about unit length, and zeros where there is no photo."""
        length = np.linalg.norm(self.spreads)
        return self.measure(column, lambda scores: scores @ self.directions.T / length)

    def measure(self, column: Array, function: Callable[[Floats], Array]) -> Array:
        """Return `function` of the photos' pooled standard scores, and zeros for other rows."""
        like = function(np.zeros((1, len(self.means)), np.float32))
        found = np.zeros((len(column), *like.shape[1:]), like.dtype)
        for rows, arrays in self.backbone.look_at(column).chunks():
            with single_threaded_blas():
                found[rows] = function((_pooled(arrays) - self.means) / self.deviations)
        return found


def _remember(photos: Sequence[Photo], section: str, array_at: Callable[[int], Array]) -> None:
    for index, photo in enumerate(photos):
        photo.regions[section] = partial(array_at, index)


def _pooled(arrays: Array) -> Floats:
    whole, regions, areas = arrays[:, 0, :-1], arrays[:, 1:, :-1], arrays[:, 1:, -1]
    return np.hstack([whole, np.einsum("prc,pr->pc", regions, areas), regions.max(axis=1)])
