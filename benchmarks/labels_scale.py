"""Time and peak memory of the default fit on large data, on all cores, each in its own process.

python benchmarks/labels_scale.py [CASE ...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from label_data import folder, print_header, print_row

from calibrant.datasets import make_documents
from calibrant.labels import read_dataset, train


def imdb(share):
    data = read_dataset(folder("imdb") / "Imdb.arff.bz2")
    return data[np.random.default_rng(0).random(len(data)) < share]


def wide(rows):
    return make_documents(rows, labels=200, words=300_000, length=250, text=False)


CASES = {
    "imdb-tenth": lambda: imdb(0.1),
    "imdb": lambda: imdb(1),
    "generated-tenth": lambda: wide(4900),
    "generated": lambda: wide(49_000),
}


def measure(case):
    train(make_documents(100, text=False))
    data = CASES[case]()
    started = time.perf_counter()
    train(data)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return (
        *(f"{count:,}" for count in (*data.X.shape, data.Y.shape[1])),
        f"{seconds:.1f}",
        f"{peak:.1f}",
    )


if __name__ == "__main__":
    print_header("Data", "Rows", "Features", "Labels", "Seconds", "Peak GB")
    for case in sys.argv[1:] or CASES:
        with ProcessPoolExecutor(1) as pool:
            print_row(case, *pool.submit(measure, case).result())
