"""How good the labels are when they are ranked by their chances."""

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints, kernel
from calibrant.labels.search import largest
from calibrant.labels.sets import Sets, sizes


def ranking_metrics(truth: Sets, chances: sparse.csr_array) -> dict[str, float]:
    """Return P@1, P@5 and R@5. `truth` may have more labels than `chances`, which count as missed.

    R@5 is the mean over the rows that have a label.
    """
    hits = _hits(truth.indptr, truth.indices, chances.indptr, chances.indices, chances.data, 5)
    found, wanted = hits.sum(axis=1), sizes(truth)
    return {
        "P@1": float(hits[:, 0].mean()),
        "P@5": float(hits.mean()),
        "R@5": float(np.mean(found[wanted > 0] / wanted[wanted > 0])) if truth.nnz else 1.0,
    }


@kernel
def _hits(ends: Ints, true: Ints, offsets: Ints, labels: Ints, chances: Floats, k: int) -> Ints:
    hits = np.zeros((len(ends) - 1, k), np.int64)
    for row in range(len(hits)):
        for rank, place in enumerate(largest(chances[offsets[row] : offsets[row + 1]], k)):
            hits[row, rank] = labels[offsets[row] + place] in true[ends[row] : ends[row + 1]]
    return hits
