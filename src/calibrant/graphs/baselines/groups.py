"""Groups of predicates and of annotations that several comparison methods use."""

import numpy as np

from calibrant.arrays import Bools, Ints

HEAD, BODY, TAIL = range(3)


def commonest(counts: Ints, share: float) -> Bools:
    """Mark that share of the predicates, and at least one."""
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.asarray(ranks < max(round(share * len(counts)), 1))


def frequency_groups(counts: Ints) -> Ints:
    """Head, body or tail, in the proportions 7 : 21 : 22 that are usual for Visual Genome."""
    return np.asarray(
        TAIL - commonest(counts, 7 / 50) - commonest(counts, 28 / 50).astype(np.int64)
    )


def rows_by_class_pair(triplets: Ints) -> list[Ints]:
    """Split the rows by their first two columns."""
    order = np.lexsort((triplets[:, 1], triplets[:, 0]))
    return np.split(order, np.flatnonzero(np.diff(triplets[order, :2], axis=0).any(1)) + 1)
