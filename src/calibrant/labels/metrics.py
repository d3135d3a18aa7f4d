"""How good predicted label sets are, and how good their confidences."""

from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Bools, Floats
from calibrant.calibration import coverage_at, summarize
from calibrant.labels.sets import Sets, keys, sizes
from calibrant.promises import Check


@dataclass
class Evaluation:
    """A model's predictions for labelled rows, and how good they are.

    For a certified model, `check` is how its promise fared.
    """

    sets: Sets
    confidence: Floats
    correct: Bools
    metrics: dict[str, float]
    check: Check | None = None


def exactly_right(truth: Sets, predicted: Sets) -> Bools:
    return np.asarray(keys(truth) == keys(predicted))


def set_metrics(truth: Sets, predicted: Sets, confidence: Floats) -> dict[str, float]:
    """Return the keys of `labels evaluate`. `truth` may have more labels, after the model's own.

    Two empty sets have an instance F1 of 1. Macro F1 leaves out labels that neither side has.
    """
    rows, labels = truth.shape
    predicted = predicted.copy()
    predicted.resize(truth.shape)
    hits, either = truth.multiply(predicted).tocsr(), truth + predicted
    by_row = sizes(truth) + sizes(predicted)
    by_label = either.sum(axis=0, dtype=int)
    present = by_label > 0
    label_f1 = 2 * hits.sum(axis=0, dtype=int)[present] / by_label[present]
    correct = exactly_right(truth, predicted)
    return {
        "rows": rows,
        "set_accuracy": float(correct.mean()),
        "instance_f1": float(np.where(by_row, 2 * sizes(hits) / by_row.clip(1), 1).mean()),
        "micro_f1": float(2 * hits.nnz / by_row.sum()) if present.any() else 1.0,
        "macro_f1": float(label_f1.mean()) if present.any() else 1.0,
        "hamming_loss": float((either.nnz - hits.nnz) / (rows * labels)),
        **summarize(confidence, correct),
        "coverage@80": coverage_at(confidence, correct, 0.8),
    }
