"""SGDet with a learned detector on VRD's photos: how right it is, and how quick beside DETR.

    python benchmarks/photo_detector.py

Runs are kept in the cache. Speed is CPU time on one thread, for photos that are not cached.
"""

import time

import torch
from graph_data import RUNS, load, print_table

from calibrant.graphs.training import train

COLUMNS = ("mAP@50", "R@50", "R@100", "mR@100", "P@5", "triplet_ece")
DETECTORS = {"Its own": None, "facebook/detr-resnet-50": "facebook/detr-resnet-50"}


def milliseconds(model, photos, detector):
    list(model.predict_photos(photos[:1], detector=detector))  # This loads the networks.
    start = time.process_time()
    list(model.predict_photos(photos, detector=detector))
    return 1000 * (time.process_time() - start) / len(photos)


def main():
    (training, test, _), (without_photos, _, _) = load("vrd_photos"), load("vrd")
    rows = []
    for name, data in (("Photos", training), ("And annotations", [training, without_photos])):
        model = train(data, task="sgdet", checkpoints=RUNS)
        for balance in (model.settings.balance, 0):
            metrics = model.evaluate(test, balance).metrics
            rows.append([name, balance, *(f"{100 * metrics[key]:.1f}" for key in COLUMNS)])
    print_table(["Trained on", "Balance", *COLUMNS], rows)
    photos = [test.image_path(graph) for graph in test.graphs[:8]]
    rows = [[name, f"{milliseconds(model, photos, one):.0f}"] for name, one in DETECTORS.items()]
    print_table(["Detector", "ms a photo"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
