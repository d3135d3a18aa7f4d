from collections import Counter

import numpy as np

from calibrant.datasets import make_scenes
from calibrant.graphs import TrainingCounts
from calibrant.store import read_model, write_model


def test_counts_agree_with_a_counter(tmp_path):
    data = make_scenes(30)
    counter = Counter((g.labels[s], g.labels[o], p) for g in data for s, o, p in g.relations)
    dense = np.zeros((12, 12, 12), int)
    for key, count in counter.items():
        dense[key] = count
    write_model(tmp_path / "counts", "graphs", TrainingCounts.of(data))
    counts = read_model(tmp_path / "counts")

    assert (counts.count(*np.indices(dense.shape).reshape(3, -1)) == dense.ravel()).all()
    pairs, table = np.indices((12, 12)).reshape(2, -1), dense.reshape(-1, 12)
    assert (counts.pair_counts(*pairs) == table).all()
    assert (counts.pair_totals(*pairs) == table.sum(axis=1)).all()
    assert (counts.head == (table.sum(axis=0) > table.sum() / 12)).all()
