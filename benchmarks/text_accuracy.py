"""Label sets of texts with words alone, a frozen encoder, and a fine-tuned one.

python benchmarks/text_accuracy.py [NAME:ROWS:WAY ...]

ROWS is a number or `all`, and WAY is `words`, `frozen` or `tuned`. With no arguments it runs them
all, in about an hour on one core. A stopped run goes on where it was, and a finished fine-tuning
stays in the cache: clear that before you trust the seconds.
"""

import sys
import time

import numpy as np
from label_data import load, print_header, print_row

from calibrant.labels import BRRerank
from calibrant.labels.metrics import set_metrics
from calibrant.pretrained.encoder import ENCODER

WAYS = {"words": {}, "frozen": {"encoder": ENCODER.example}, "tuned": {"finetune": True}}
KEYS = ("set_accuracy", "instance_f1", "coverage@80", "ece")
FEW_TEST_ROWS = {"ohsumed": 1500}  # For models of a few hundred rows
SAMPLES = 5  # of so few rows, where nothing is fine-tuned
CASES = [
    *(f"{name}:200:{way}" for name in ("ohsumed", "cooking", "goemotions") for way in WAYS),
    *(
        f"{name}:{n}:{way}"
        for n in (500, "all")
        for name in ("goemotions", "ohsumed")
        for way in WAYS
    ),
]


def measure(train, test, way):
    """The model knows only the labels of its own rows, as if they were a file."""
    used = np.asarray(train.Y.sum(axis=0)) > 0
    order = np.r_[np.argsort(~used, kind="stable"), len(used) : test.Y.shape[1]]
    known = order[: used.sum()]
    names = [train.label_names[label] for label in known]
    model = BRRerank(**WAYS[way]).fit(train.X, train.Y[:, known], names)
    metrics = set_metrics(test.Y[:, order].sorted_indices(), *model.predict_sets(test.X))
    return [100 * metrics[key] for key in KEYS]


def main(cases):
    print_header("Data", "Rows", "Way", "Samples", *KEYS, "CPU seconds")
    loaded = {}
    for name, rows, way in (case.split(":") for case in cases):
        train, test = loaded[name] = loaded.get(name) or load(name)
        samples = [train]
        if rows != "all":
            order, test = (
                np.random.default_rng(0).permutation(len(train)),
                test[: FEW_TEST_ROWS.get(name)],
            )
            count = SAMPLES if int(rows) < 500 and way != "tuned" else 1
            samples = [train[part] for part in order[: count * int(rows)].reshape(count, -1)]
        started = time.process_time()
        means = np.mean([measure(sample, test, way) for sample in samples], axis=0)
        seconds = (time.process_time() - started) / len(samples)
        print_row(
            name, rows, way, len(samples), *(f"{mean:.1f}" for mean in means), f"{seconds:.0f}"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
