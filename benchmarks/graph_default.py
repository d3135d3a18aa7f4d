"""The default model on the test files, at three settings of the balance, over three seeds."""

import sys

import numpy as np
from graph_data import RUNS, load, print_table

from calibrant.calibration import ece
from calibrant.graphs.training import train

BALANCES = {"balance 0": 0, "default": None, "balance 1": 1}
COLUMNS = ("R@100", "mR@100", "MR@100", "sgece", "ece", "triplet_ece")


def tail_errors(samples, counts):
    """ECE where a tail predicate is predicted, and what it would be were the confidences true."""
    tail = ~counts.head[samples.predicted]
    confidence, rng = samples.confidence[tail], np.random.default_rng(0)
    ideal = [ece(confidence, rng.random(len(confidence)) < confidence) for _ in range(200)]
    return ece(confidence, samples.correct[tail]), np.mean(ideal)


def figures(model, test):
    """Return a row of figures for each balance."""
    evaluators = [model.evaluate(test, balance).evaluator for balance in BALANCES.values()]
    return [
        [*map(evaluator.metrics().get, COLUMNS), *tail_errors(evaluator.samples(), model.counts)]
        for evaluator in evaluators
    ]


if __name__ == "__main__":
    for name in sys.argv[1:] or ["vrd", "gqa_split"]:
        training, test, val = load(name)
        models = (train(training, val, seed=seed, checkpoints=RUNS) for seed in range(3))
        found = 100 * np.array([figures(model, test) for model in models])
        rows = [
            [label, *(f"{mean:.1f} ± {sd:.1f}" for mean, sd in zip(means, sds, strict=True))]
            for label, means, sds in zip(BALANCES, found.mean(0), found.std(0, ddof=1), strict=True)
        ]
        print_table(
            [name, *COLUMNS[:3], "SGECE", "ECE", "triplet ECE", "tail ECE", "if calibrated"], rows
        )
