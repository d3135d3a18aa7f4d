"""Where a relation's object lies from its subject, as coarse marks that can be counted."""

import numpy as np

from calibrant.arrays import Bools, Floats

# Across and down, 1 is where two boxes just touch. The last row is the log of their ratio in size.
LIMITS = np.array([[0.6, 1, 1.5, 2.5, 4], [0.6, 1, 1.5, 2.5, 4], [1, 1.5, 2, 3, 4]])


def layout_marks(subjects: Floats, objects: Floats, limits: Floats) -> Bools:
    """Mark the limits that each object passes: further right, left, down, up, larger, smaller."""
    first, second = (np.maximum(np.abs(b[:, 2:] - b[:, :2]), 1) for b in (subjects, objects))
    moved = objects - subjects
    offsets = (moved[:, :2] + moved[:, 2:]) / (first + second)
    measures = np.c_[offsets, np.log(second / first).mean(axis=1)][:, :, None]
    marks: Bools = np.concatenate([measures > limits, -measures > limits], axis=2)
    return marks.reshape(len(subjects), 2 * limits.size)
