"""Predict one row as a whole process, in turns with another installation, such as release 0.1.0.

    python benchmarks/startup.py [OTHER_PYTHON]

Each side trains its own models on the same generated data. Times are medians, of CPU and clock.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from label_data import print_header, print_row

from calibrant.datasets import make_documents, make_scenes
from calibrant.graphs import write_graphs
from calibrant.labels.targets import decode_names
from calibrant.tables import write_table

REPEATS = int(os.environ.get("REPEATS", 7))
KINDS = {
    "Label sets": (
        "labels train train.csv --out {model}",
        "labels predict {model} one.csv --out out.csv",
    ),
    "Scene graphs": (
        "graphs train train.jsonl --out {model} --epochs 1",
        "graphs predict {model} one.jsonl --out out.jsonl",
    ),
}


def write_data(folder):
    for name, documents, scenes in (("train", 2000, 200), ("one", 1, 1)):
        data = make_documents(documents, documents, labels=20, words=2000)
        with write_table(folder / f"{name}.csv", ["text", "labels"]) as write:
            write({"text": data.X.values["text"], "labels": decode_names(data.Y, data.label_names)})
        write_graphs(folder / f"{name}.jsonl", make_scenes(scenes, scenes))


def run(python, words, model, folder):
    """Return the seconds of CPU and of the clock."""
    command = [*python, "-m", "calibrant", *words.format(model=model).split()]
    before, started = os.times(), time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4]), time.perf_counter() - started


def main(folder):
    sides = {"ours": [sys.executable]}
    if sys.argv[1:]:
        sides["other"] = shlex.split(sys.argv[1])
    write_data(folder)
    print_header("CPU seconds (by the clock)", *sides, *["Ratio"] * (len(sides) - 1))
    for kind, (train, predict) in KINDS.items():
        for side, python in sides.items():
            run(python, train, side, folder)
            run(python, predict, side, folder)  # It may have to compile.
        turns = [[run(sides[s], predict, s, folder) for s in sides] for _ in range(REPEATS)]
        times = [
            [statistics.median(clock) for clock in zip(*side, strict=True)]
            for side in zip(*turns, strict=True)
        ]
        if len(times) > 1:
            times.append([ours / other for ours, other in zip(*times, strict=True)])
        print_row(kind, *(f"{cpu:.2f} ({clock:.2f})" for cpu, clock in times))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
