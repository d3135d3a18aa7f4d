"""Accuracy and calibration of the default label-set model, as the mean of three seeds.

python benchmarks/labels_accuracy.py [NAME ...]
"""

import sys
import warnings

import numpy as np
from label_data import FILES, load, print_header, print_row

from calibrant.calibration import ece_noise, mse
from calibrant.labels import evaluate, train

SEEDS = (0, 1, 2)
CALIBRATED = ("bibtex", "ohsumed", "goemotions", "cooking")
CALIBRATORS = ("isotonic", "cardinality", "tree")


def accuracy(model, test):
    result = evaluate(model.set_params(decode="set"), test)
    f1 = evaluate(model.set_params(decode="f1"), test).metrics["instance_f1"]
    keys = ("set_accuracy", "coverage@80", "ece")
    noise = ece_noise(result.confidence).typical
    return [*(result.metrics[key] for key in keys), noise, result.metrics["instance_f1"], f1]


def calibrator_errors(model, training, test):
    """With one candidate, every calibrator of the poster's judges the same BR sets."""
    found = [evaluate(train(training, "poster", k=1, calibrator=c), test) for c in CALIBRATORS]
    ours = mse(model.confidence_in(test.X, found[0].sets), found[0].correct)
    return [*(result.metrics["mse"] for result in found), ours]


def main(names):
    errors = {}
    print_header(
        "Data", "Set accuracy", "coverage@80", "ECE", "ECE if perfect", "F1", "F1, decoded"
    )
    for name in names:
        training, test = load(name)
        models = [train(training, seed=seed) for seed in SEEDS]
        runs = 100 * np.array([accuracy(model, test) for model in models])
        mean, *others = runs.mean(axis=0)
        spread = f"{mean:.1f} ± {runs[:, 0].std(ddof=1):.1f}"
        print_row(name, spread, *(f"{value:.1f}" for value in others))
        if name in CALIBRATED:
            errors[name] = calibrator_errors(models[0], training, test)
    print_header("MSE on BR's own set", *CALIBRATORS, "default")
    for name, values in errors.items():
        print_row(name, *(f"{value:.4f}" for value in values))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:] or FILES)
