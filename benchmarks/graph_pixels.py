"""What pixels add to the default model in PredCls: `graph_pixels.py [DATA [SEEDS]]`."""

import sys

import numpy as np
from graph_data import RUNS, load, print_table

from calibrant.graphs.training import train

COLUMNS = ("R@100", "mR@100", "MR@100", "predicate_mAP", "P@5", "triplet_ece")


def figures(training, test, pixels, seed):
    metrics = train(training, pixels=pixels, seed=seed, checkpoints=RUNS).evaluate(test).metrics
    return [100 * metrics[key] for key in COLUMNS]


if __name__ == "__main__":
    seeds = int(sys.argv[2]) if sys.argv[2:] else 3
    for name in sys.argv[1:2] or ["vcoco_photos", "vrd_photos"]:
        training, test, _ = load(name)
        rows = []
        for label, pixels in (("no pixels", False), ("pixels", True)):
            found = np.array([figures(training, test, pixels, seed) for seed in range(seeds)])
            spreads = [f" ± {column.std(ddof=1):.1f}" if seeds > 1 else "" for column in found.T]
            rows.append([label, *map("{:.1f}{}".format, found.mean(0), spreads, strict=True)])
        print_table([name, *COLUMNS], rows)
