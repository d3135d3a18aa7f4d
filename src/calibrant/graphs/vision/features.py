"""One feature map for each image of a data set, memory-mapped from disk."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.errors import DataError, SettingError, located
from calibrant.files import StrPath
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.vision.photo_sets import Outputs, network_outputs
from calibrant.pretrained.backbone import BACKBONE, DEFAULT_BACKBONE, find_backbone
from calibrant.pretrained.batching import CachedArrays
from calibrant.progress import Progress
from calibrant.store import fields, storable

OWN = "own"


@storable("feature-spec")
@dataclass(frozen=True)
class FeatureSpec:
    """Where feature maps come from.

    `backbone` is a Hugging Face or timm name, a folder that holds such a model, "pixels" for
    colour histograms that need no download, or "own" for the user's maps. The spec of opened maps
    has a `fingerprint`, and so refuses other weights under the same name. `full_precision` gives
    up bfloat16 and the quick decoding of large JPEGs.
    """

    stored = fields.declare(
        backbone=str, side=fields.integer(1), fingerprint=str | None, full_precision=bool
    )

    backbone: str = DEFAULT_BACKBONE
    side: int = 336
    fingerprint: str | None = None
    full_precision: bool = False


class FeatureMaps:
    """`maps[i]` is image i's map, in float16, or zeros if it has no photo. All have one shape."""

    def __init__(self, arrays: Outputs, spec: FeatureSpec, rows: Ints | None = None) -> None:
        self._arrays, self.spec = arrays, spec
        self._rows = np.arange(len(arrays)) if rows is None else rows  # of `arrays`, or -1

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Floats:
        row = self._rows[index]
        return self._blank if row < 0 else np.asarray(self._arrays[row], np.float16)

    @cached_property
    def _blank(self) -> Floats:
        return np.zeros(self._arrays[0].shape, np.float16)

    @property
    def present(self) -> Bools:
        """Which images have a photo."""
        return self._rows >= 0

    @property
    def channels(self) -> int:
        return int(self[0].shape[-1])

    @property
    def key(self) -> str:
        """A digest that changes when any map would."""
        # A cached map's name stands for its content. Users' own may change under one name.
        assert isinstance(self._arrays, CachedArrays)
        own = self.spec.backbone == OWN
        parts = [(file.name, file.stat().st_mtime_ns if own else 0) for file in self._arrays.files]
        described = repr((self.spec, parts, self._rows.tolist()))
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    def take(self, indices: Sequence[int] | Ints) -> FeatureMaps:
        return FeatureMaps(self._arrays, self.spec, self._rows[list(indices)])

    def among(self, present: Bools) -> FeatureMaps:
        """Return maps for more images, of which these are the `present` ones."""
        rows = np.full(len(present), -1)
        rows[present] = self._rows
        return FeatureMaps(self._arrays, self.spec, rows)


def has_photos(data: GraphDataset) -> Bools:
    """Mark the images whose photo is on disk."""
    return np.array([bool(path and path.is_file()) for path in map(data.image_path, data)], bool)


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
    backbone = find_backbone(spec.backbone, spec.side, spec.full_precision)
    BACKBONE.check(spec.backbone, spec.fingerprint, backbone.fingerprint)
    spec = replace(spec, fingerprint=spec.fingerprint or backbone.fingerprint)
    return FeatureMaps(network_outputs(backbone, data, cache, progress), spec)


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
    return FeatureMaps(CachedArrays(files), replace(spec, fingerprint=expected))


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
