"""Run a Hugging Face or timm model on square photos, for its last map of features."""

import inspect
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import AutoImageProcessor, AutoModel

from calibrant.arrays import Floats
from calibrant.errors import SettingError
from calibrant.pretrained.networks.attention import use_patch_attention
from calibrant.pretrained.networks.loading import Frozen, fingerprint, load_part, load_weights
from calibrant.pretrained.sources import Source

_FLOAT16_MAX = float(np.finfo(np.float16).max)
_PIXELS_ON_A_CPU = 2 * 336**2  # in one batch
_PIXELS_ON_A_GPU = 32 * 336**2


class BackboneNetwork:
    def __init__(self, source: Source, side: int, full_precision: bool) -> None:
        self._name, self._side = source.name, side
        self._is_timm = "architecture" in source.settings("config.json")
        network, mean, spread = (self._from_timm if self._is_timm else self._from_hub)(source)
        self._mean, self._spread = np.array([mean, spread], np.float32) * 255
        self.fingerprint = fingerprint(network, self._side, list(mean), list(spread))
        self._frozen = Frozen(network, full_precision)
        on_a_cpu = self._frozen.device.type == "cpu"
        if on_a_cpu and self._frozen.in_bfloat16:
            use_patch_attention(network)
        pixels = _PIXELS_ON_A_CPU if on_a_cpu else _PIXELS_ON_A_GPU
        self.batch_size = max(pixels // self._side**2, 1)

    def prepare(self, photo: Image.Image) -> Floats:
        square = photo.resize((self._side, self._side), Image.Resampling.BICUBIC)
        return np.asarray((np.asarray(square) - self._mean) / self._spread)

    def __call__(self, batch: Sequence[Floats]) -> list[Floats]:
        return [patches for patches, _ in self.with_class_tokens(batch)]

    def with_class_tokens(self, batch: Sequence[Floats]) -> list[tuple[Floats, Floats | None]]:
        """Return each photo's map, and what the network makes of it as a whole, if anything."""
        pixels = torch.from_numpy(np.stack(batch)).to(self._frozen.device).permute(0, 3, 1, 2)
        try:
            with self._frozen.running() as network:
                maps, tokens = (_timm_maps if self._is_timm else _hub_maps)(network, pixels)
        except torch.OutOfMemoryError:
            raise
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise SettingError(
                f"The backbone {self._name} gives no map for a photo of {self._side} by "
                f"{self._side} ({error}). Set image_side to its own size, or use another."
            ) from error
        wholes = [None] * len(batch) if tokens is None else _in_float16(tokens)
        return list(zip(_in_float16(maps), wholes, strict=True))

    def _from_timm(self, source: Source) -> tuple[Any, Any, Any]:
        import timm

        if not (source.file("model.safetensors") or source.file("pytorch_model.bin")):
            raise FileNotFoundError("it has no model.safetensors")
        with torch.random.fork_rng([]):
            network = timm.create_model(f"local-dir:{source.folder}", True, num_classes=0)
        config: Any = network.pretrained_cfg
        if config.get("fixed_input_size"):
            self._side = config["input_size"][-1]
        return network, config["mean"], config["std"]

    def _from_hub(self, source: Source) -> tuple[Any, Any, Any]:
        with source.completed("backbone") as files:
            processor = load_part(AutoImageProcessor, files)
            network = load_weights(AutoModel, files)
        # Models of both images and text keep their image half apart.
        network = getattr(network, "vision_model", network)
        if hasattr(network.config, "mask_ratio"):
            network.config.mask_ratio = 0.0
        return network, processor.image_mean, processor.image_std


load_backbone = lru_cache(maxsize=1)(BackboneNetwork)


def _in_float16(values: Tensor) -> list[Floats]:
    bounded = values.float().clamp(-_FLOAT16_MAX, _FLOAT16_MAX)
    return list(bounded.half().contiguous().cpu().numpy())


def _timm_maps(network: Any, pixels: Tensor) -> tuple[Tensor, None]:
    maps: Tensor = network.forward_intermediates(
        pixels, indices=1, norm=True, intermediates_only=True
    )[0]
    return maps.permute(0, 2, 3, 1), None


def _hub_maps(network: Any, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
    accepted = inspect.signature(network.forward).parameters
    options: dict[str, Any] = {}
    if "interpolate_pos_encoding" in accepted:
        options["interpolate_pos_encoding"] = True
    if "noise" in accepted:  # A masked autoencoder sorts its patches by this.
        patches = (pixels.shape[-1] // network.config.patch_size) ** 2
        options["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
    states: Tensor = network(pixel_values=pixels, **options).last_hidden_state
    if states.ndim == 4:
        return states.permute(0, 2, 3, 1), None
    grid = math.isqrt(states.shape[1])  # Class and register tokens come before the patches.
    maps = states[:, -grid * grid :].reshape(len(states), grid, grid, -1)
    return maps, states[:, 0] if states.shape[1] > grid * grid else None
