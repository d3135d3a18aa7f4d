"""Hugging Face object detectors."""

from typing import Any

from calibrant.pretrained.sources import Role, Source

DETECTOR = Role("detector", "facebook/detr-resnet-50", "graphs")


class Detector:
    """Gives each photo rows of x1, y1, x2, y2 as shares of it, then the score and the class."""

    enough: int | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        with DETECTOR.loading(name):
            self._source = Source.find(name)
        facts = self._source.remembered("detector", self._describe)
        self.fingerprint: str = facts["fingerprint"]
        self.classes: list[str] = facts["classes"]
        self.section = f"detections-{self.fingerprint}"

    def load(self) -> Any:
        with DETECTOR.loading(self.name):
            from calibrant.pretrained.networks.detector import load_detector

            return load_detector(self._source)

    def _describe(self) -> dict[str, Any]:
        network = self.load()
        return {"fingerprint": network.fingerprint, "classes": network.classes}
