"""Damaged files may raise our own errors only. Raise CALIBRANT_FUZZ_ROUNDS for a longer search."""

import json
import os
import random
from contextlib import suppress

import pytest

from calibrant.errors import CalibrantError
from calibrant.graphs import read_graphs, read_predictions, write_graphs, write_predictions
from calibrant.graphs.data.checks import check_training_data
from calibrant.graphs.formats.reading import holds_predictions
from calibrant.graphs.held_out.evaluating import evaluate_paired
from calibrant.graphs.held_out.paired import PairedPredictions

ROUNDS = int(os.environ.get("CALIBRANT_FUZZ_ROUNDS", 60))
ANNOTATIONS = [
    "jsonl",
    "vrd",
    "gqa200",
    "gqa",
    "vg_graphs",
    "vg_relationships",
    "psg",
    "coco",
    "vg150",
]
ANNOTATIONS += [
    "vg150_floats",
    "jsonl_relationships",
    "list_relationships",
    "coco_relations",
    "gqa_relationships",
]
PREDICTIONS = ["custom", "dump", "legacy_dump", "dictionaries", ".jsonl", ".h5"]
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    0.5,
    10**30,
    1e308,
    -1e308,
    float("nan"),
    float("inf"),
    "",
    " ",
]
ODD_VALUES += ["1", "man", "\0", "\ud800", "x" * 5000, [], {}, [[]], [1], {"0": {}}]


def with_one_change(node, draw):
    if not isinstance(node, list | dict) or not node or draw.random() < 0.08:
        return draw.choice(ODD_VALUES)
    key = draw.choice(range(len(node)) if isinstance(node, list) else list(node))
    if draw.random() < 0.08:
        del node[key]
    elif isinstance(node, list) and draw.random() < 0.1:
        node.append(node[key])
    else:
        node[key] = with_one_change(node[key], draw)
    return node


def damaged(file, content, draw):
    if "json" in file.suffix and draw.random() < 0.85:
        return json.dumps(with_one_change(json.loads(content), draw)).encode()
    at = draw.randrange(len(content))
    return content[:at] + draw.randbytes(1) + content[at + 1 :] * (draw.random() < 0.9)


@pytest.mark.filterwarnings("ignore::calibrant.errors.CalibrantWarning")
@pytest.mark.parametrize("name", ANNOTATIONS + PREDICTIONS)
def test_damaged_files(sample, tmp_path, name):
    draw, truth = random.Random(0), read_graphs(sample("psg"))
    if name.startswith("."):
        (path := tmp_path / "ours" / f"a{name}").parent.mkdir()
        write_predictions(path, read_predictions(sample("custom")))
    else:
        path = sample(name)
    files = {file: file.read_bytes() for file in sorted(path.parent.iterdir())}
    for _ in range(ROUNDS):
        file = draw.choice([path, path, *files])
        file.write_bytes(damaged(file, files[file], draw))
        with suppress(CalibrantError):
            if holds_predictions(path):
                write_predictions(tmp_path / "out.jsonl", read_predictions(path))
                write_predictions(tmp_path / "out.json", read_predictions(path), as_coco=True)
                evaluate_paired(
                    PairedPredictions.of_file(read_predictions(path), truth, train=truth),
                    0.5,
                )
        with suppress(CalibrantError):
            write_graphs(tmp_path / "out.json", data := read_graphs(path))
            check_training_data(data)
        file.write_bytes(files[file])
