"""The default model on the test files, at three settings of the balance, over three seeds."""

import sys

import numpy as np
from graph_data import RUNS, load, print_table

from calibrant.calibration import ece
from calibrant.graphs.comparison import compare, tabulate
from calibrant.graphs.settings import Settings

VARIANTS = {
    "balance 0": Settings(balance=0),
    "default": Settings(),
    "balance 1": Settings(balance=1),
}


def tail_errors(result):
    """ECE where a tail predicate is predicted, and what it would be were the confidences true."""
    samples, counts = result.samples, result.training_counts
    tail = (counts <= counts.mean())[samples.predicted]
    confidence, rng = samples.confidence[tail], np.random.default_rng(0)
    ideal = [ece(confidence, rng.random(len(confidence)) < confidence) for _ in range(200)]
    return ece(confidence, samples.correct[tail]), np.mean(ideal)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["vrd", "gqa_split"]:
        training, test, val = load(name)
        results = compare(training, test, VARIANTS, val, seeds=3, runs=RUNS)
        header, rows = tabulate(results, ("R@100", "mR@100", "MR@100", "sgece", "ece"))
        for row, runs in zip(rows, results.values(), strict=True):
            row += [f"{100 * error:.1f}" for error in np.mean([tail_errors(r) for r in runs], 0)]
        print_table([name, *header[1:], "tail ECE", "if calibrated"], rows)
