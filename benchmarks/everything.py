"""Time every command, and the same work through Python, on generated data of three sizes.

    python benchmarks/everything.py

A command's time and peak memory are those of its whole process. Python's time is that of the
library calls alone, with the files read and written, once imports and compiling are done.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import pairwise
from pathlib import Path

SIZES = {"small": 0.1, "usual": 1, "ten times": 10}
DOCUMENTS, MARKED_ROWS, SCENES = 2000, 100_000, 200

COMMANDS = {
    "audit, with report": "audit marked.csv --confidence confidence --correct correct --report a",
    "labels train": "labels train train.csv --out labels.model",
    "labels predict": "labels predict labels.model test.csv --out out.csv",
    "labels evaluate, with report": "labels evaluate labels.model test.csv --report a.html",
    "labels certify": "labels certify labels.model test.csv --accuracy 0.8 --out sure.model",
    "labels compare, br and mlknn": "labels compare train.csv test.csv --methods br,mlknn",
    "graphs train, 1 epoch": "graphs train train.jsonl --out graphs.model --epochs 1",
    "graphs predict": "graphs predict graphs.model test.jsonl --out all.h5",
    "graphs evaluate, of predictions": "graphs evaluate all.h5 test.jsonl --train train.jsonl",
    "graphs calibrate": "graphs calibrate all.h5 test.jsonl --train train.jsonl --out a",
    "graphs certify": "graphs certify graphs.model test.jsonl --accuracy 0.5 --out sure.model",
    "graphs compare": "graphs compare train.jsonl test.jsonl --methods ce,la --epochs 1",
    "graphs convert, to COCO": "graphs convert train.jsonl --out coco.json",
}


def write_data(scale):
    import numpy as np

    from calibrant.datasets import make_documents, make_scenes
    from calibrant.graphs import write_graphs
    from calibrant.labels.targets import decode_names
    from calibrant.tables import write_table

    for seed, name in enumerate(["train", "test"], 100):
        data = make_documents(round(DOCUMENTS * scale), seed, labels=20, words=2000)
        with write_table(f"{name}.csv", ["text", "labels"]) as write:
            write({"text": data.X.values["text"], "labels": decode_names(data.Y, data.label_names)})
        write_graphs(f"{name}.jsonl", make_scenes(round(SCENES * scale), seed))
    confidence, chance = np.random.default_rng(0).random((2, round(MARKED_ROWS * scale)))
    with write_table("marked.csv", ["confidence", "correct"]) as write:
        write({"confidence": confidence, "correct": (chance < confidence).astype(int)})


def library_steps():
    """Do the work of `COMMANDS` in order, and pause after each."""
    from calibrant import graphs, labels, load, report
    from calibrant.graphs import comparison, training
    from calibrant.graphs.held_out.certifying import calibrate
    from calibrant.graphs.held_out.evaluating import evaluate_paired
    from calibrant.graphs.held_out.paired import PairedPredictions
    from calibrant.graphs.predicting import predict_file
    from calibrant.graphs.settings import Settings
    from calibrant.labels.comparison import compare
    from calibrant.report.label_sets import write_label_report

    def labelled():
        model = load("labels.model")
        return model, labels.read_dataset("test.csv", like=model)

    def scenes():
        return map(graphs.read_graphs, ["train.jsonl", "test.jsonl"])

    def saved():
        train, test = scenes()
        return PairedPredictions.of_file(graphs.read_predictions("all.h5"), test, train=train)

    yield report.write_report("a.html", report.read_audit("marked.csv"), "")
    yield labels.train(labels.read_dataset("train.csv")).save("labels.model")
    yield labels.predict_file(load("labels.model"), "test.csv", "out.csv")
    model, test = labelled()
    yield write_label_report("a.html", model, test, labels.evaluate(model, test), "")
    yield labels.certify(*labelled(), accuracy=0.8)
    train = labels.read_dataset("train.csv")
    yield compare(train, labels.read_dataset("test.csv", like=train), ["br", "mlknn"])
    yield training.train(graphs.read_graphs("train.jsonl"), epochs=1).save("graphs.model")
    yield predict_file(load("graphs.model"), "test.jsonl", "all.h5")
    yield evaluate_paired(saved())
    yield calibrate(saved())
    yield load("graphs.model").certify(graphs.read_graphs("test.jsonl"), 0.5)
    yield comparison.compare(*scenes(), comparison.by_method(Settings(epochs=1), ["ce", "la"]))
    yield graphs.write_graphs("coco.json", graphs.read_graphs("train.jsonl"))


def time_library(root):
    warnings.simplefilter("ignore")
    seconds = {}
    for size in ("small", *SIZES):  # The first round imports and compiles.
        (root / size).mkdir(exist_ok=True)
        os.chdir(root / size)
        write_data(SIZES[size])
        moments = [time.perf_counter(), *(time.perf_counter() for _ in library_steps())]
        seconds[size] = [end - start for start, end in pairwise(moments)]
    (root / "seconds.json").write_text(json.dumps(seconds))


def time_command(words, folder):
    """Return the seconds and the peak megabytes of the command's largest process."""
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "calibrant", *shlex.split(words)],
            cwd=folder,
            env=os.environ | {"CALIBRANT_CACHE": str(folder / "cache")},
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"calibrant {words} failed:\n{(folder / 'log').read_text()}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(root):
    # In a process of its own, since children would inherit this one's peak memory.
    subprocess.run([sys.executable, __file__, root], check=True)
    library = json.loads((root / "seconds.json").read_text())
    print("| Seconds in Python / seconds as a command / peak MB |", " | ".join(SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for step, (name, words) in enumerate(COMMANDS.items()):
        cells = [
            "{:.2f} / {:.1f} / {:.0f}".format(
                library[size][step], *time_command(words, root / size)
            )
            for size in SIZES
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    print(f"\n`calibrant --help` takes {time_command('--help', root)[0]:.2f} s.")


if __name__ == "__main__":
    if sys.argv[1:]:
        time_library(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
