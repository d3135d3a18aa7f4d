"""The figures of a comparison: the BR-rerank poster's, and the COC paper's 1, 2, 3a and 6."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.calibration.plots import (
    BLUE,
    GREY,
    ORANGE,
    legend_above,
    plot_class_reliability,
    plot_reliabilities,
)
from calibrant.comparison import ByPredicate, Comparison, Result
from calibrant.report.page import Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POSTER_METHODS = ("br", "cbm", "poster", "rerank")


def figures(comparison: Comparison) -> list[Section]:
    of_sets = comparison.presentation.headline.key == "set_accuracy"
    return _set_figures(comparison) if of_sets else _graph_figures(comparison)


def _set_figures(comparison: Comparison) -> list[Section]:
    shown = {name: comparison[name] for name in _POSTER_METHODS if name in comparison}
    sections = [
        Section(
            "How often is the whole set right?",
            "Whiskers show the margin of error (95%).",
            partial(_plot_accuracies, means=comparison.metrics()),
        ),
        _reliabilities("Do the methods' confidences mean what they say?", shown or comparison),
    ]
    if comparison.calibrators:
        title = "Which calibrator repairs BR's confidence best?"
        sections.append(_reliabilities(title, comparison.calibrators))
    return sections


def _graph_figures(comparison: Comparison) -> list[Section]:
    recalls = Section(
        "Recall against mean recall",
        "Up and to the right is better. Methods on one dotted line have the same MR@100.",
        partial(_plot_recalls, means=comparison.metrics()),
    )
    reliability, confidence, classifiers = [], [], []
    for name, (result, *_) in comparison.items():
        predicates, metrics = result.by_predicate, result.metrics
        assert predicates is not None
        text = "A linear head can favour a predicate by either. A hyperspherical one cannot."
        draw = partial(_plot_weights, predicates=predicates)
        classifiers.append(Section(f"Classifier: {name}", text, draw))
        if "ece" not in metrics:  # No annotated pair was predicted.
            continue
        text = f"SGECE {metrics['sgece']:.1%}, ECE {metrics['ece']:.1%}."
        draw = partial(
            plot_class_reliability,
            confidence=result.confidence,
            correct=result.correct,
            classes=predicates.true,
        )
        reliability.append(Section(f"Reliability: {name}", text, draw))
        text = " ".join(
            f"{part} recall {metrics[key]:.1%}."
            for part, key in (("Head", "hR@100"), ("Tail", "tR@100"))
            if key in metrics
        )
        draw = partial(_plot_confidence, confidence=result.confidence, predicates=predicates)
        confidence.append(Section(f"Confidence by frequency: {name}", text, draw))
    return [recalls, *reliability, *confidence, *classifiers]


def _reliabilities(title: str, methods: Mapping[str, list[Result]]) -> Section:
    rows = {name: (first.confidence, first.correct) for name, (first, *_) in methods.items()}
    return Section(
        title,
        "Each dot stands for a hundred predictions or more. Dots below the dashed line are too "
        "sure, and dots above it too modest.",
        lambda ax: plot_reliabilities(ax, rows),
    )


def _plot_accuracies(ax: Axes, means: Mapping[str, Mapping[str, float]]) -> None:
    value, low, high = (
        np.array([row[f"set_accuracy{end}"] for row in means.values()])
        for end in ("", "_low", "_high")
    )
    ax.barh(list(means), value, xerr=[value - low, high - value], color=BLUE)
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.spines[["top", "right"]].set_visible(False)


def _plot_recalls(ax: Axes, means: Mapping[str, Mapping[str, float]]) -> None:
    points = np.array([(mean["R@100"], mean["mR@100"]) for mean in means.values()])
    ax.plot(*points.T, "o", color=BLUE)
    for name, point in zip(means, points, strict=True):
        ax.annotate(name, point, xytext=(4, 3), textcoords="offset points", fontsize=8)
    recall_frame(ax)
    for total in np.arange(0, 2, 0.05):
        ax.plot([0, total], [total, 0], ":", color=GREY, linewidth=0.5)


def recall_frame(ax: Axes) -> None:
    """Fix axes of recall against mean recall around what is drawn so far."""
    ax.margins(0.15)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="R@100", ylabel="mR@100")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:.1%}")
    ax.spines[["top", "right"]].set_visible(False)


def _plot_confidence(ax: Axes, confidence: Floats, predicates: ByPredicate) -> None:
    order = _by_frequency(ax, predicates)
    times = np.bincount(predicates.predicted, minlength=len(order))[order]
    totals = np.bincount(predicates.predicted, confidence, len(order))[order]
    shown = np.flatnonzero(times)
    ax.plot(shown + 1, totals[shown] / times[shown], "o", color=BLUE, markersize=3)
    shares = predicates.training_counts[order] / predicates.training_counts.sum()
    ax.plot(np.arange(len(order)) + 1, shares, color=ORANGE, label="Share of training")
    ax.lines[0].set_label("Mean confidence when predicted")
    legend_above(ax)
    ax.set_ylim(0, 1.05)
    ax.set_yticks(np.linspace(0, 1, 6))
    ax.yaxis.set_major_formatter("{x:.0%}")


def _plot_weights(ax: Axes, predicates: ByPredicate) -> None:
    order = _by_frequency(ax, predicates)
    ax.plot(
        np.arange(len(order)) + 1, predicates.norms[order], color=BLUE, label="Length of weights"
    )
    ax.plot(np.arange(len(order)) + 1, predicates.biases[order], color=ORANGE, label="Bias")
    legend_above(ax)


def _by_frequency(ax: Axes, predicates: ByPredicate) -> Ints:
    """Lay the predicates along the axis, with the head shaded, and return their order."""
    counts = predicates.training_counts
    ax.axvspan(0.5, (counts > counts.mean()).sum() + 0.5, color=GREY, alpha=0.12, linewidth=0)
    ax.set(xlim=(0.5, len(counts) + 0.5), xlabel="Predicates, commonest first (head shaded)")
    ax.spines[["top", "right"]].set_visible(False)
    return np.argsort(-counts, kind="stable")
