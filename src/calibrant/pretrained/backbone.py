"""Frozen networks that turn a photo into one map of (rows, columns, channels), in float16."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from calibrant.arrays import Array, Floats
from calibrant.errors import SettingError
from calibrant.pretrained.batching import LoadedNetwork, PhotoNetwork
from calibrant.pretrained.sources import Role, Source

BACKBONE = Role("backbone", "facebook/dinov2-small or timm/resnet18.a1_in1k", "graphs")
DEFAULT_BACKBONE = "facebook/dinov2-small"
MAX_SIDE = 2048


def find_backbone(name: str, side: int, full_precision: bool = False) -> PhotoNetwork:
    """`name` is a Hugging Face or timm name, a folder, or "pixels" for colour histograms.

    Each photo is squashed to a square of `side` pixels. Unless `full_precision` is asked for,
    the network runs in bfloat16 where that is quicker, and large JPEGs are decoded smaller.
    """
    if not 32 <= side <= MAX_SIDE:
        raise SettingError(f"The backbone's side must be 32 to {MAX_SIDE} pixels, not {side}.")
    return _ColourHistograms(side) if name == "pixels" else _Backbone(name, side, full_precision)


class _Backbone:
    def __init__(self, name: str, side: int, full_precision: bool) -> None:
        self.name, self._side, self._full_precision = name, side, full_precision
        with BACKBONE.loading(name):
            self._source = Source.find(_hub_name(name))
        self.fingerprint: str = self._source.remembered(
            ("backbone", side), lambda: self.load().fingerprint
        )
        self.section = f"features-{self.fingerprint}" + ("" if full_precision else "-fast")
        self.enough = None if full_precision else 2 * side

    def load(self) -> LoadedNetwork:
        with BACKBONE.loading(self.name):
            from calibrant.pretrained.networks.backbone import load_backbone

            return load_backbone(self._source, self._side, self._full_precision)


def _hub_name(name: str) -> str:
    """timm's names may lack the owner, and the tag that says which weights."""
    short = name.removeprefix("timm/")
    if "/" in short or Path(name).is_dir():
        return name
    if "." in short:
        return f"timm/{short}"
    from timm.models import get_pretrained_cfg

    config = get_pretrained_cfg(short, allow_unregistered=False)
    if not (config and config.hf_hub_id):
        raise LookupError("timm has no weights for it")
    return str(config.hf_hub_id)


class _ColourHistograms:
    """How much of each patch has each of 27 colours, as a square root so that a little shows."""

    _PATCH = 14
    name = "pixels"
    batch_size = 4
    enough: int | None = None

    def __init__(self, side: int) -> None:
        self._grid = side // self._PATCH
        self.fingerprint = f"pixels-{self._grid}"
        self.section = f"features-{self.fingerprint}"

    def load(self) -> LoadedNetwork:
        return self

    def prepare(self, photo: Image.Image) -> Floats:
        side = self._grid * self._PATCH
        levels = np.asarray(photo.resize((side, side), Image.Resampling.NEAREST)) // 86
        along = np.arange(side) // self._PATCH
        cells = (along[:, None] * self._grid + along) * 27 + levels @ (9, 3, 1)
        counts = np.bincount(cells.ravel(), minlength=self._grid**2 * 27)
        return (np.sqrt(counts) / self._PATCH).reshape(self._grid, -1, 27).astype(np.float16)

    def __call__(self, batch: Sequence[Array]) -> Sequence[Array]:
        return batch
