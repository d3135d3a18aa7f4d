"""The public scene-graph data that the training benchmarks share, from CALIBRANT_DATA."""

import os
from pathlib import Path

from calibrant.graphs import read_graphs
from calibrant.pretrained.cache import default_cache

DATA = Path(os.environ["CALIBRANT_DATA"]) / "graphs"
# The same folder as `calibrant graphs compare`, so that no run is trained twice.
RUNS = default_cache() / "runs"

FILES = {
    "vrd": ("annotations_train.json", "annotations_test.json", None),
    "gqa_split": ("train.jsonl.gz", "test.jsonl.gz", "val.jsonl.gz"),
    "vrd_photos": ("train.jsonl", "test.jsonl", None),
    "vcoco_photos": ("train.jsonl", "test.jsonl", None),
}


def load(name):
    """Return the training, test and validation images, of which the last may be None."""
    return [file and read_graphs(DATA / name / file) for file in FILES[name]]


def print_table(header, rows):
    print()
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
