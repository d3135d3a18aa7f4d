"""One feature map for each image of a data set, memory-mapped from disk."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Protocol

import numpy as np
from PIL import Image

from calibrant.arrays import Floats
from calibrant.errors import DataError, SettingError, located
from calibrant.files import StrPath
from calibrant.graphs.data.dataset import GraphDataset, is_file
from calibrant.graphs.vision.cache import Progress, fill_cache
from calibrant.store import storable

DEFAULT_BACKBONE = "facebook/dinov2-small"
OWN = "own"
MAX_SIDE = 2048


@storable("feature-spec")
@dataclass(frozen=True)
class FeatureSpec:
    """Where feature maps come from.

    `backbone` is a Hugging Face or timm name, a folder that holds such a model, "pixels" for
    colour histograms that need no download, or "own" for the user's maps. The spec of opened maps
    has a `fingerprint`, and so refuses other weights under the same name.
    """

    backbone: str = DEFAULT_BACKBONE
    side: int = 336
    fingerprint: str | None = None


class Backbone(Protocol):
    fingerprint: str

    def __call__(self, photo: Image.Image) -> Floats:
        """Return a map that covers the whole photo, as (rows, columns, channels) in float16."""


class FeatureMaps:
    """`maps[i]` is image i's map, in float16. Every map has the same shape."""

    def __init__(self, files: Sequence[Path], spec: FeatureSpec) -> None:
        self._files, self.spec = files, spec

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Floats:
        return np.asarray(np.load(self._files[index], mmap_mode="c"), np.float16)

    @property
    def channels(self) -> int:
        return int(self[0].shape[-1])

    @property
    def key(self) -> str:
        """A digest that changes when any map would."""
        # A cached map's name stands for its content. Users' own may change under one name.
        own = self.spec.backbone == OWN
        parts = [(file.name, file.stat().st_mtime_ns if own else 0) for file in self._files]
        return hashlib.sha256(repr((self.spec, parts)).encode()).hexdigest()[:16]

    def take(self, indices: Sequence[int]) -> "FeatureMaps":
        return FeatureMaps([self._files[index] for index in indices], self.spec)


def has_photos(data: GraphDataset) -> bool:
    """Whether any photo is on disk. If one is, `open_features` names those that are not."""
    return any(is_file(data.image_path(graph)) for graph in data)


def open_features(
    data: GraphDataset,
    spec: FeatureSpec,
    cache: StrPath | None = None,
    progress: Progress | None = None,
) -> FeatureMaps:
    """Check every photo, and run the backbone on those that the cache lacks.

    For "own" features, `cache` is the folder that holds `NAME.npy` for each photo `NAME.jpg`.
    """
    if spec.backbone == OWN:
        return _own_features(data, spec, cache)
    backbone = load_backbone(spec)
    files = fill_cache(data, backbone, f"features-{backbone.fingerprint}", cache, progress)
    return FeatureMaps(files, replace(spec, fingerprint=backbone.fingerprint))


def load_backbone(spec: FeatureSpec) -> Backbone:
    if not 32 <= spec.side <= MAX_SIDE:
        raise SettingError(f"The backbone's side must be 32 to {MAX_SIDE} pixels, not {spec.side}.")
    backbone: Backbone
    if spec.backbone == "pixels":
        backbone = _ColourHistograms(spec.side)
    else:
        from calibrant.graphs.vision.backbones import PretrainedBackbone

        backbone = PretrainedBackbone(spec.backbone, spec.side)
    if spec.fingerprint not in (None, backbone.fingerprint):
        raise SettingError(
            f"The backbone {spec.backbone} has other weights than the model was trained with. "
            "Restore those weights, or train again."
        )
    return backbone


class _ColourHistograms:
    """How much of each patch has each of 27 colours, as a square root so that a little shows."""

    _PATCH = 14

    def __init__(self, side: int) -> None:
        self._grid = side // self._PATCH
        self.fingerprint = f"pixels-{self._grid}"

    def __call__(self, photo: Image.Image) -> Floats:
        side = self._grid * self._PATCH
        levels = np.asarray(photo.resize((side, side), Image.Resampling.NEAREST)) // 86
        along = np.arange(side) // self._PATCH
        cells = (along[:, None] * self._grid + along) * 27 + levels @ (9, 3, 1)
        counts = np.bincount(cells.ravel(), minlength=self._grid**2 * 27)
        return (np.sqrt(counts) / self._PATCH).reshape(self._grid, -1, 27).astype(np.float16)


def _own_features(data: GraphDataset, spec: FeatureSpec, folder: StrPath | None) -> FeatureMaps:
    if folder is None:
        raise SettingError("This needs your own feature maps. Name their folder with --features.")
    owners: dict[Path, str] = {}
    files, expected = [], spec.fingerprint
    for index, graph in enumerate(data):
        with located(data.place(index)):
            if graph.image is None:
                raise DataError('it has no name to find its features by. Add its "image".')
            file = Path(folder, f"{PurePath(graph.image).stem}.npy")
            if owners.setdefault(file, graph.image) != graph.image:
                raise DataError(f"it would share {file} with {owners[file]}. Rename one photo.")
            shape = _checked_shape(file)
            if (expected := expected or shape) != shape:
                raise DataError(f"{file} has shape {shape}, but every map must have {expected}.")
        files.append(file)
    return FeatureMaps(files, replace(spec, fingerprint=expected))


def _checked_shape(file: Path) -> str:
    advice = "Save an array of (rows, columns, channels) there with numpy.save."
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {file} ({error}). {advice}") from error
    if array.ndim != 3 or array.dtype.kind not in "fiu" or not array.size:
        raise DataError(f"{file} holds {array.dtype} of shape {array.shape}. {advice}")
    if not np.abs(array).max() <= np.finfo(np.float16).max:
        raise DataError(f"{file} holds NaN, or numbers too large for float16. Scale them down.")
    return str(array.shape)
