"""Run a Hugging Face object detector."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from calibrant.arrays import Floats
from calibrant.pretrained.networks.loading import Frozen, fingerprint, load_part, load_weights
from calibrant.pretrained.sources import Source

_LOWEST_SCORE = 0.01
_PREPARATION = ("size", "image_mean", "image_std", "do_resize", "do_rescale", "do_normalize")


class DetectorNetwork:
    batch_size = 1  # Photos of other shapes would be padded, which moves their boxes.

    def __init__(self, source: Source) -> None:
        with source.completed("detector") as files:
            self._processor = load_part(AutoImageProcessor, files)
            network = load_weights(AutoModelForObjectDetection, files)
        labels = network.config.id2label
        self.classes = [labels.get(index, f"class {index}") for index in range(max(labels) + 1)]
        settings = json.loads(self._processor.to_json_string())
        preparation = [settings.get(name) for name in _PREPARATION]
        self.fingerprint = fingerprint(network, preparation, self.classes, _LOWEST_SCORE)
        # bfloat16 has only 256 steps across a photo, too few for a box.
        self._frozen = Frozen(network, full_precision=True)

    def prepare(self, photo: Image.Image) -> tuple[Any, tuple[int, int]]:
        return self._processor(images=photo, return_tensors="pt"), photo.size

    def __call__(self, batch: Sequence[tuple[Any, tuple[int, int]]]) -> list[Floats]:
        return [self._detect(inputs, size) for inputs, size in batch]

    def _detect(self, inputs: Any, size: tuple[int, int]) -> Floats:
        with self._frozen.running() as network:
            output = network(**inputs.to(self._frozen.device))
            (found,) = self._processor.post_process_object_detection(
                output, _LOWEST_SCORE, [size[::-1]]
            )
        boxes, scores, labels = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        return np.column_stack([boxes / (size * 2), scores, labels]).astype(np.float32)


load_detector = lru_cache(maxsize=1)(DetectorNetwork)
