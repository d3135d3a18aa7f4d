"""Run a Hugging Face object detector."""

import numpy as np
from PIL import Image

from calibrant.arrays import Floats
from calibrant.graphs.vision.hub import DEVICE, fingerprint, loading, torch

_LOWEST_SCORE = 0.01


class PretrainedDetector:
    def __init__(self, name: str) -> None:
        with loading("detector", name, "facebook/detr-resnet-50"):
            from transformers import AutoImageProcessor, AutoModelForObjectDetection

            self._processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            network = AutoModelForObjectDetection.from_pretrained(name, trust_remote_code=False)
        self._network = network.eval().to(DEVICE)
        labels = network.config.id2label
        self.classes = [labels.get(index, f"class {index}") for index in range(max(labels) + 1)]
        self.fingerprint = fingerprint(network, self._processor.to_json_string(), _LOWEST_SCORE)

    def __call__(self, photo: Image.Image) -> Floats:
        """Return rows of x1, y1, x2, y2 as shares of the photo, then the score and the class."""
        inputs = self._processor(images=photo, return_tensors="pt").to(DEVICE)
        with torch.inference_mode():
            found = self._processor.post_process_object_detection(
                self._network(**inputs), _LOWEST_SCORE, [photo.size[::-1]]
            )[0]
        boxes, scores, labels = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        return np.column_stack([boxes / (photo.size * 2), scores, labels]).astype(np.float32)
