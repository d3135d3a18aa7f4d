"""Time a photo's way to a drawn graph, by stage.

    python benchmarks/photo_overhead.py MODEL [PHOTOS]

All but the detector's own call counts as added: reading and checking the photo, the cache, the
network, calibration, the short list and the file. Loading the models is left out.
"""

import os
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

from calibrant import load
from calibrant.graphs.drawing import Drawer
from calibrant.graphs.predicting import predict_file
from calibrant.pretrained.networks.backbone import BackboneNetwork
from calibrant.pretrained.networks.detector import DetectorNetwork

DETECTOR = "facebook/detr-resnet-50"
SECONDS = Counter()


def time_calls(owner, method, stage):
    original = getattr(owner, method)

    def timed(*arguments):
        start = time.perf_counter()
        result = original(*arguments)
        SECONDS[stage] += time.perf_counter() - start
        return result

    setattr(owner, method, timed)


def main(model, photos, scratch):
    os.environ["CALIBRANT_CACHE"] = str(scratch)
    time_calls(DetectorNetwork, "__init__", "loading")
    time_calls(BackboneNetwork, "__init__", "loading")
    time_calls(DetectorNetwork, "__call__", "Detector")
    time_calls(Drawer, "draw", "Drawing")
    (scratch / "photos").mkdir()
    for photo in photos:
        (scratch / "photos" / photo.name).write_bytes(photo.read_bytes())

    start = time.perf_counter()
    written = predict_file(
        model, scratch / "photos", scratch / "out.jsonl", draw=scratch / "drawn", detector=DETECTOR
    )
    SECONDS["All else"] = time.perf_counter() - start - SECONDS.total()

    print("| Stage | ms a photo | Share of the detector's |\n|---|---|---|")
    for stage in ("Detector", "All else", "Drawing"):
        each, share = 1000 * SECONDS[stage] / written.images, SECONDS[stage] / SECONDS["Detector"]
        print(f"| {stage} | {each:.0f} | {share:.1%} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = sys.argv[2] if sys.argv[2:] else f"{os.environ['CALIBRANT_DATA']}/graphs/photos/images"
    with tempfile.TemporaryDirectory() as scratch:
        main(load(sys.argv[1]), sorted(Path(folder).glob("*.jpg"))[:20], Path(scratch))
