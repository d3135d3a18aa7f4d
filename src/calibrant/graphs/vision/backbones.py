"""Frozen networks that turn a photo into one map of features."""

import inspect
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from calibrant.arrays import Floats
from calibrant.errors import SettingError
from calibrant.graphs.vision.hub import DEVICE, fingerprint, loading, torch

_EXAMPLE = "facebook/dinov2-small or timm/resnet18.a1_in1k"
_FLOAT16_MAX = float(np.finfo(np.float16).max)


class PretrainedBackbone:
    """A Hugging Face or timm model, which sees each photo squashed to a square of `side` pixels."""

    def __init__(self, name: str, side: int) -> None:
        self._side = side
        self._is_timm = name.startswith("timm/") or not ("/" in name or Path(name).is_dir())
        with loading("backbone", name, _EXAMPLE):
            network, mean, spread = (self._from_timm if self._is_timm else self._from_hub)(name)
        self._network = network.eval().to(DEVICE)
        self._mean, self._spread = np.array([mean, spread], np.float32) * 255
        self.fingerprint = fingerprint(network, self._side, list(mean), list(spread))

    def __call__(self, photo: Image.Image) -> Floats:
        """Return (rows, columns, channels) in float16."""
        square = photo.resize((self._side, self._side), Image.Resampling.BICUBIC)
        pixels = torch.from_numpy((np.asarray(square) - self._mean) / self._spread)
        try:
            with torch.inference_mode():
                features = self._forward(pixels.permute(2, 0, 1)[None].to(DEVICE))
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise SettingError(
                f"The backbone gives no map for a photo of {self._side} by {self._side} ({error}). "
                f"Set image_side to its own size, or use one such as {_EXAMPLE}."
            ) from error
        bounded = features.clamp(-_FLOAT16_MAX, _FLOAT16_MAX)
        return bounded.half().contiguous().cpu().numpy()

    def _from_timm(self, name: str) -> tuple[Any, Any, Any]:
        import timm

        network = timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=0)
        config: Any = network.pretrained_cfg
        if config.get("fixed_input_size"):
            self._side = config["input_size"][-1]
        return network, config["mean"], config["std"]

    def _from_hub(self, name: str) -> tuple[Any, Any, Any]:
        from transformers import AutoImageProcessor, AutoModel

        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        network = AutoModel.from_pretrained(name, trust_remote_code=False).float()
        # Models of both images and text keep their image half apart.
        network = getattr(network, "vision_model", network)
        return network, processor.image_mean, processor.image_std

    def _forward(self, pixels: torch.Tensor) -> torch.Tensor:
        if self._is_timm:
            maps: torch.Tensor = self._network.forward_intermediates(
                pixels, indices=1, norm=True, intermediates_only=True
            )[0][0]
            return maps.permute(1, 2, 0)
        accepted = inspect.signature(self._network.forward).parameters
        options = {name: True for name in ["interpolate_pos_encoding"] if name in accepted}
        states: torch.Tensor = self._network(pixel_values=pixels, **options).last_hidden_state[0]
        if states.ndim == 3:
            return states.permute(1, 2, 0)
        grid = math.isqrt(len(states))  # Class and register tokens come before the patches.
        return states[-grid * grid :].reshape(grid, grid, -1)
