"""The parts of a report that are about single labels."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from calibrant.calibration import Certificate, binomial_interval, coverage_curve, plots
from calibrant.calibration.certify import percent
from calibrant.labels.dataset import Dataset
from calibrant.labels.metrics import Evaluation
from calibrant.promises.tags import TagCheck
from calibrant.report.page import Section
from calibrant.report.sections import cut

_LABELS_SHOWN = 500
_LABELS_NAMED = 3
_LEGEND_CHARACTERS = 20
_HEADINGS = {
    "label": "Label",
    "support": "True in",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "accepted": "Accepted rows",
    "accepted_accuracy": "Right, of those",
    "sure_precision": "Precision if sure",
    "possible_recall": "Recall if possible",
    "confused_with": "Confused with",
}


def precision_and_recall(data: Dataset, result: Evaluation) -> Iterator[Section]:
    chances = result.decisions.chances if result.decisions else None
    if chances is None or not data.Y.nnz:
        return
    # Each true tag that is listed is marked by its sign.
    marked = (chances - 2 * chances.multiply(data.Y[:, : chances.shape[1]])).tocsr()
    curves = {"All labels": (coverage_curve(abs(marked.data), marked.data < 0), data.Y.nnz)}
    points = {}
    for check in result.checks:
        if not (isinstance(check, TagCheck) and check.tags):
            continue
        promise, about = check.certificate, ""
        if promise.column is not None and (own := marked[:, [promise.column]].data).size:
            name = f"Only {promise.label:.{_LEGEND_CHARACTERS}}"
            curves[name] = coverage_curve(abs(own), own < 0), check.true_tags
            about = f" of {promise.label:.{_LEGEND_CHARACTERS}}"
        kind = "Sure" if promise.measure == "precision" else "Possible"
        name = f"{kind}: {percent(promise.accuracy)} {promise.measure}{about} promised"
        points[name] = check.right / max(check.true_tags, 1), check.right / check.tags
    yield Section(
        "How many tags can be found, and how surely?",
        "Going right, ever less likely tags are given: more of the true ones are found, and more "
        "wrong ones get in. "
        + (
            "The marks show how the certified thresholds fared on these rows."
            if points
            else "For a promise, certify with --precision or --recall."
        ),
        lambda ax: plots.plot_precision_recall(ax, curves, points),
    )


def label_table(figures: Mapping[str, list[Any]]) -> Section:
    columns = [name for name in _HEADINGS if name in figures]
    count = len(figures["label"])
    shown = np.sort(np.argsort(np.negative(figures["support"]), kind="stable")[:_LABELS_SHOWN])
    text = (
        "Worst first; click a heading to sort. Precision is how often the label is right when it "
        "is given, recall how often it is given when it is true, and F1 a mean of the two."
    )
    if "accepted" in figures:
        text += " Accepted rows count if they have the label or were given it."
    if count > len(shown):
        text += f" These are the {len(shown)} commonest of {count:,}; --by-label writes all."
    return Section(
        "Label by label",
        text,
        header=[_HEADINGS[name] for name in columns],
        rows=[[_cell(figures[name][row]) for name in columns] for row in shown],
        sortable=True,
    )


def weak_labels(figures: Mapping[str, list[Any]], promise: Certificate | None) -> Iterator[str]:
    """Name the labels whose accepted rows fall short of the promise, by more than chance."""
    if promise is None or "accepted" not in figures:
        return
    rows, share = np.array(figures["accepted"]), np.array(figures["accepted_accuracy"], float)
    share = np.nan_to_num(share, nan=1)
    weak = np.flatnonzero(binomial_interval(share * rows, rows)[1] < promise.accuracy)
    weak = weak[np.argsort(((share - promise.accuracy) * rows)[weak])]
    named = [
        f"{share[at]:.0%} of the {rows[at]:,} with {cut(figures['label'][at])!r}"
        for at in weak[:_LABELS_NAMED]
    ]
    if named:
        more = f", and so on for {len(weak) - len(named):,} more" * (len(weak) > len(named))
        yield (
            "The promise is about all accepted rows together. Those with some labels are less "
            f"often right: {', '.join(named)}{more}."
        )


def _cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.1%}"
        case list():
            return cut(", ".join(value))
    return cut(value)
