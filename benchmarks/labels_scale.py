"""Time and peak memory of the default fit on large data, on all cores, each in its own process.

python benchmarks/labels_scale.py [CASE ...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from label_data import folder, print_header, print_row
from scipy import sparse

from calibrant.datasets import make_documents
from calibrant.labels import read_dataset, train
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.features import Columns
from calibrant.labels.sets import as_sets


def imdb(share):
    data = read_dataset(folder("imdb") / "Imdb.arff.bz2")
    return data[np.random.default_rng(0).random(len(data)) < share]


def wide(rows):
    return make_documents(rows, labels=200, words=300_000, length=250, text=False)


def long_tailed(rows, labels):
    """Texts of 60 words with up to four labels. Every label occurs, and has 12 words of its own."""
    random, words = np.random.default_rng(0), 200_000

    def zipf(count, shape):
        weights = 1 / np.arange(10, count + 10)
        return random.choice(count, shape, p=weights / weights.sum())

    tags = np.column_stack([random.permutation(rows) % labels, zipf(labels, (rows, 3))])
    topics = random.integers(words, size=(labels, 12))
    own = topics[tags.repeat(5, axis=1), random.integers(12, size=(rows, 20))]
    drawn = random.permuted(np.hstack([own, zipf(words, (rows, 40))]), axis=1)
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (words, 7))
    spelled = np.array(["".join(word) for word in letters], object)
    texts = np.array([" ".join(row) for row in spelled[drawn]], object)
    cells = np.ones(tags.size), (np.arange(rows).repeat(4), tags.ravel())
    Y = as_sets(sparse.csr_array(cells, (rows, labels)))
    layout = Layout([f"tag{label}" for label in range(labels)], 1, ["text"], [])
    return Dataset(Columns({"text": texts}), Y, np.arange(rows), layout)


CASES = {
    "imdb-tenth": lambda: imdb(0.1),
    "imdb": lambda: imdb(1),
    "generated-tenth": lambda: wide(4900),
    "generated": lambda: wide(49_000),
    "many-labels-quarter": lambda: long_tailed(50_000, 25_000),
    "many-labels": lambda: long_tailed(200_000, 100_000),
}


def measure(case):
    train(make_documents(100, text=False))
    data = CASES[case]()
    started, processor = time.perf_counter(), time.process_time()
    model = train(data, n_jobs=-1)
    seconds = time.perf_counter() - started, time.process_time() - processor
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    counts = len(data), model.prepare(data[:1].X).shape[1], data.Y.shape[1]
    return *(f"{n:,}" for n in counts), *(f"{value:.1f}" for value in (*seconds, peak))


if __name__ == "__main__":
    print_header("Data", "Rows", "Features", "Labels", "Seconds", "CPU seconds", "Peak GB")
    for case in sys.argv[1:] or CASES:
        with ProcessPoolExecutor(1) as pool:
            print_row(case, *pool.submit(measure, case).result())
