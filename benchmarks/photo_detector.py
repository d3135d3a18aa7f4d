"""SGDet with a learned detector on VRD's photos: how right it is, and what it costs.

    python benchmarks/photo_detector.py                     accuracy; runs are kept in the cache
    python benchmarks/photo_detector.py cold                the README's training, from no cache
    python benchmarks/photo_detector.py speed [OTHER_PYTHON]  a new photo, beside DETR

OTHER_PYTHON is another installation, such as release 0.1.0, in which to run DETR. After `cold`,
`speed` may be given in the same command, which then times the model that was just trained.
"""

import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from graph_data import DATA, RUNS, load, print_table

COLUMNS = ("mAP@50", "R@50", "R@100", "mR@100", "P@5", "predicate_mAP", "triplet_ece")
FILES = DATA / "vrd_photos/train.jsonl", DATA / "vrd/annotations_train.json"
DETR = "facebook/detr-resnet-50"
PHOTOS = 10

# Predicts each folder in one process. The first loads the networks, and the last is timed.
TIMED_PREDICTING = """
import sys, time
from calibrant.cli.app import main
for folder in ("first", "timed"):
    started = time.process_time(), time.perf_counter()
    try:
        main(["graphs", "predict", sys.argv[1], folder, "--out", "out.jsonl", *sys.argv[2:]])
    except SystemExit as end:
        assert not end.code
print(time.process_time() - started[0], time.perf_counter() - started[1])
"""


def kept_model(data):
    from calibrant.graphs.training import train

    return train(data, task="sgdet", checkpoints=RUNS)


def accuracy():
    (training, test, _), (without_photos, _, _) = load("vrd_photos"), load("vrd")
    rows = []
    for name, data in (("Photos", training), ("And annotations", [training, without_photos])):
        model = kept_model(data)
        for balance in (model.settings.balance, 0):
            metrics = model.evaluate(test, balance).metrics
            rows.append([name, balance, *(f"{100 * metrics[key]:.1f}" for key in COLUMNS)])
    print_table(["Trained on", "Balance", *COLUMNS], rows)


def run(command, folder):
    """Run in `folder` with an empty cache, and return what was printed."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"CALIBRANT_CACHE": cache}
        options = {"cwd": folder, "env": environment, "check": True, "text": True}
        return subprocess.run(command, stdout=subprocess.PIPE, **options).stdout


def train_command(python, *words):
    return [*python, "-m", "calibrant", "graphs", "train", *words]


def cold(folder):
    started = time.perf_counter()
    run(train_command([sys.executable], *FILES, "--task", "sgdet", "--out", "own"), folder)
    minutes, used = (
        (time.perf_counter() - started) / 60,
        resource.getrusage(resource.RUSAGE_CHILDREN),
    )
    figures = minutes, (used.ru_utime + used.ru_stime) / 60, used.ru_maxrss / 1e6
    print_table(["Minutes", "CPU minutes", "Peak GB"], [[f"{one:.1f}" for one in figures]])


def speed(folder, other):
    training, test, _ = load("vrd_photos")
    if not (folder / "own").exists():
        kept_model(training).save(folder / "own")
    # DETR's relation model has the usual size. How well it has learned does not change its speed.
    run(train_command(other, FILES[0], "--no-pixels", "--epochs", "1", "--out", "other"), folder)
    for name, graphs in (("first", test.graphs[:1]), ("timed", test.graphs[1 : PHOTOS + 1])):
        (folder / name).mkdir()
        for photo in map(test.image_path, graphs):
            (folder / name / photo.name).write_bytes(photo.read_bytes())
    sides = {
        "Its own": [sys.executable, "-c", TIMED_PREDICTING, "own"],
        DETR: [*other, "-c", TIMED_PREDICTING, "other", "--detector", DETR],
    }
    seconds = {
        name: [float(word) / PHOTOS for word in run(command, folder).split()[-2:]]
        for name, command in sides.items()
    }
    seconds["Ratio"] = [theirs / ours for ours, theirs in zip(*seconds.values(), strict=True)]
    rows = [[name, *(f"{one:.2f}" for one in times)] for name, times in seconds.items()]
    print_table(["Detector", "CPU seconds a photo", "By the clock"], rows)


def main(words, folder):
    if not words:
        accuracy()
    if "cold" in words:
        cold(folder)
    if "speed" in words:
        speed(folder, [sys.executable] if words[-1] == "speed" else shlex.split(words[-1]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1:], Path(temporary))
