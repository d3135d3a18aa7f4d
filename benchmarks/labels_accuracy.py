"""Accuracy and calibration of the default label-set model, as the mean of three seeds.

python benchmarks/labels_accuracy.py [NAME ...]
"""

import sys

import numpy as np
from label_data import FILES, load, print_header, print_row

from calibrant.calibration import ece_noise
from calibrant.labels import evaluate, train

SEEDS = (0, 1, 2)


def measure(training, test, seed):
    model = train(training, seed=seed)
    result = evaluate(model, test)
    f1 = evaluate(model.set_params(decode="f1"), test).metrics["instance_f1"]
    keys = ("set_accuracy", "coverage@80", "ece")
    noise = ece_noise(result.confidence).typical
    return [*(result.metrics[key] for key in keys), noise, result.metrics["instance_f1"], f1]


def main(names):
    print_header(
        "Data", "Set accuracy", "coverage@80", "ECE", "ECE if perfect", "F1", "F1, decoded"
    )
    for name in names:
        training, test = load(name)
        runs = 100 * np.array([measure(training, test, seed) for seed in SEEDS])
        accuracy, *others = runs.mean(axis=0)
        spread = f"{accuracy:.1f} ± {runs[:, 0].std(ddof=1):.1f}"
        print_row(name, spread, *(f"{value:.1f}" for value in others))


if __name__ == "__main__":
    main(sys.argv[1:] or FILES)
