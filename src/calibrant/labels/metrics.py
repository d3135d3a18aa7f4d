"""How good predicted label sets are, and how good their confidences."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from calibrant.arrays import Bools, Floats
from calibrant.calibration import coverage_at, summarize
from calibrant.labels.decisions import Decisions
from calibrant.labels.sets import Sets, keys, label_counts, sizes, with_unused_labels
from calibrant.promises import Check
from calibrant.promises.tags import TagCheck


@dataclass
class Evaluation:
    """A model's predictions for labelled rows, and how good they are.

    For a certified model, `checks` has how each of its promises fared.
    """

    sets: Sets
    confidence: Floats
    correct: Bools
    metrics: dict[str, float]
    decisions: Decisions | None = None
    checks: list[Check] = field(default_factory=list)

    @property
    def check(self) -> Check | None:
        """How the promise about whole sets fared."""
        return next((check for check in self.checks if not isinstance(check, TagCheck)), None)


def exactly_right(truth: Sets, predicted: Sets) -> Bools:
    return np.asarray(keys(truth) == keys(predicted))


def set_metrics(truth: Sets, predicted: Sets, confidence: Floats) -> dict[str, float]:
    """Return the keys of `labels evaluate`. `truth` may have more labels, after the model's own.

    Two empty sets have an instance F1 of 1. Macro F1 leaves out labels that neither side has.
    """
    rows, labels = truth.shape
    predicted = as_wide_as(predicted, truth)
    hits, either = truth.multiply(predicted).tocsr(), truth + predicted
    by_row = sizes(truth) + sizes(predicted)
    by_label = label_counts(either)
    present = by_label > 0
    label_f1 = 2 * label_counts(hits)[present] / by_label[present]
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


def promise_metrics(truth: Sets, found: Decisions, checks: Sequence[Check]) -> dict[str, float]:
    """Return the keys that promises add. Tags count for the labels that were promised."""
    metrics = {name: value for check in checks for name, value in check.metrics.items()}
    of_tags = [check.certificate for check in checks if isinstance(check, TagCheck)]
    for kind, measure, listed in (
        ("sure", "precision", found.sure),
        ("possible", "recall", found.possible),
    ):
        if listed is None:
            continue
        promised = [c for c in of_tags if c.measure == measure]
        columns = [c.column for c in promised if c.certified] or [c.column for c in promised]
        counted = slice(None) if None in columns else columns
        true = truth[:, counted]
        hits = true.multiply(as_wide_as(listed, truth)[:, counted]).count_nonzero()
        if kind == "sure" and listed.nnz:
            metrics["sure_precision"] = float(hits / listed.nnz)
        if true.nnz:
            metrics[f"{kind}_recall"] = float(hits / true.nnz)
        if kind == "possible":
            metrics["possible_per_row"] = listed.nnz / truth.shape[0]
    del metrics["promise_broken"]
    return metrics | {"promise_broken": int(any(check.broken for check in checks))}


def as_wide_as(sets: Sets, truth: Sets) -> Sets:
    return with_unused_labels(sets, truth.shape[1] - sets.shape[1])
