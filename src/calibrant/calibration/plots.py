"""Figures, each drawn on the Matplotlib axis that it is given."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Ints
from calibrant.calibration.bins import Binning, ClassBins, reliability
from calibrant.calibration.breakdown import Slice
from calibrant.calibration.certify import Certificate, percent
from calibrant.calibration.coverage import CoverageCurve, coverage_curve
from calibrant.calibration.noise import binomial_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREEN, GREY = "#1f62a8", "#d1700f", "#23855b", "#6b7280"
_PALE = "#dfe4ea"
_CURVE_POINTS = 500
_LEGEND_CHARACTERS = 52


def plot_reliability(
    ax: Axes,
    confidence: ArrayLike,
    correct: ArrayLike,
    bins: int = 10,
    binning: Binning = "width",
    widening: float = 1,
) -> None:
    """Draw accuracy against confidence, with 95% intervals and each bin's count.

    Rows that come in groups need a `widening` of the intervals.
    """
    table = reliability(confidence, correct, bins, binning)
    used = table.count > 0
    x, y = table.confidence[used], table.accuracy[used]
    low, high = binomial_interval(table.right[used] / widening**2, table.count[used] / widening**2)
    _reliability_frame(ax)
    heights = 0.15 * table.count / table.count.max()
    ax.bar(
        table.edges[:-1],
        heights,
        np.diff(table.edges),
        align="edge",
        color=_PALE,
        edgecolor="white",
    )
    for left, right, count in zip(table.edges, table.edges[1:], table.count, strict=False):
        if count and right - left > 0.06:
            ax.text((left + right) / 2, 0.015, _short(int(count)), ha="center", fontsize=7.5)
    ax.errorbar(
        x, y, [y - low, high - y], fmt="o-", color=BLUE, capsize=2, clip_on=False, label="Measured"
    )
    legend_above(ax)


def plot_class_reliability(
    ax: Axes,
    confidence: ArrayLike,
    correct: ArrayLike,
    classes: ArrayLike,
    bins: int = 10,
    binning: Binning = "width",
) -> None:
    """Draw the COC paper's diagram, in which classes count equally, beside the usual one."""
    table = reliability(confidence, correct, bins, binning)
    averaged = ClassBins.of(confidence, correct, classes, bins, binning).accuracy
    used = table.count > 0
    _reliability_frame(ax)
    for y, colour, label in (
        (table.accuracy, BLUE, "Every prediction counts the same"),
        (averaged, ORANGE, "Every class counts the same"),
    ):
        ax.plot(table.confidence[used], y[used], "o-", color=colour, clip_on=False, label=label)
    legend_above(ax)


def plot_reliabilities(
    ax: Axes, models: Mapping[str, tuple[ArrayLike, ArrayLike]], rows_per_dot: int = 100
) -> None:
    """Draw the poster's diagram for several (confidence, correct): a dot for so many rows."""
    _reliability_frame(ax)
    for (name, (confidence, correct)), marker in zip(
        models.items(), "osD^vP" * len(models), strict=False
    ):
        dots = int(np.clip(np.size(correct) // rows_per_dot, 1, 50))
        table = reliability(confidence, correct, dots, "mass")
        used = table.count > 0
        x, y = table.confidence[used], table.accuracy[used]
        ax.plot(x, y, marker, markersize=4, alpha=0.8, clip_on=False, label=name)
    legend_above(ax)


def plot_coverage(
    ax: Axes,
    confidence: ArrayLike,
    correct: ArrayLike,
    certificate: Certificate | None = None,
    widening: float = 1,
) -> None:
    """Draw the accuracy of the accepted rows against their share, and a certificate's promise."""
    curve = coverage_curve(confidence, correct)
    shown = curve_points(curve, certificate)
    x, y = curve.coverage[shown], curve.accuracy[shown]
    _frame(ax, "Share accepted, surest first", "Right, of those accepted")
    low, high = binomial_interval(
        curve.right[shown] / widening**2, curve.accepted[shown] / widening**2
    )
    ax.fill_between(x, low, high, color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(x, y, color=BLUE, marker="o" if len(x) < 20 else "", clip_on=False, label="Measured")
    if certificate:
        label = f"Target: {percent(certificate.accuracy)}"
        ax.axhline(certificate.accuracy, color=GREEN, linestyle="--", linewidth=1, label=label)
        if certificate.certified:
            share = certificate.accepts(confidence).mean()
            ax.axvline(share, color=GREEN, linewidth=1, label="Certified threshold")
    legend_above(ax)


def plot_precision_recall(
    ax: Axes,
    curves: Mapping[str, tuple[CoverageCurve, int]],
    points: Mapping[str, tuple[float, float]],
) -> None:
    """Draw curves of tags, each with the number of true ones, and points (recall, precision)."""
    _frame(ax, "Recall: true tags that are found", "Precision: tags that are right")
    for (name, (curve, true)), colour in zip(curves.items(), cycle((BLUE, GREY, "black"))):
        shown = curve_points(curve, geometric=_CURVE_POINTS)
        x, y = curve.right[shown] / max(true, 1), curve.accuracy[shown]
        ax.plot(x, y, color=colour, clip_on=False, label=name)
    styles = zip(cycle("oDs^v"), cycle((GREEN, ORANGE)))
    for (name, point), (marker, colour) in zip(points.items(), styles, strict=False):
        ax.plot(*point, marker, color=colour, markersize=8, clip_on=False, label=name)
    legend_above(ax)


def plot_slices(ax: Axes, slices: Sequence[Slice]) -> None:
    """Draw mean confidence beside accuracy, for slices from `by_frequency` or `by_class`."""
    x = np.arange(len(slices))
    for shift, values, colour, label in (
        (-0.2, [part.mean_confidence for part in slices], GREY, "Stated confidence"),
        (0.2, [part.accuracy for part in slices], BLUE, "Actually right"),
    ):
        ax.bar_label(ax.bar(x + shift, values, 0.38, color=colour, label=label), fmt="{:.0%}")
    names = [
        part.name if part.classes == 1 else f"{part.name}\n{part.classes:,} classes"
        for part in slices
    ]
    ax.set_xticks(x, names, parse_math=False)
    ax.set(ylim=(0, 1.08), yticks=np.linspace(0, 1, 6))
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.spines[["top", "right"]].set_visible(False)
    legend_above(ax)


def curve_points(
    curve: CoverageCurve, certificate: Certificate | None = None, geometric: int = 30
) -> Ints:
    """Choose a few hundred points of the curve, the certified one among them."""
    rows = curve.accepted[-1]
    wanted = np.r_[np.linspace(1, rows, _CURVE_POINTS), np.geomspace(1, rows, geometric).round()]
    points = np.atleast_1d(np.searchsorted(curve.accepted, wanted))
    if certificate:
        points = np.append(points, (curve.threshold[1:] >= certificate.threshold).sum())
    return np.unique(points)


def legend_above(ax: Axes) -> None:
    """Put it above the frame, where nothing can cross it."""
    widest = max(map(len, ax.get_legend_handles_labels()[1]), default=1)
    columns = max(_LEGEND_CHARACTERS // (widest + 5), 1)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1.03), "borderaxespad": 0}
    legend = ax.legend(ncols=columns, frameon=False, borderpad=0, columnspacing=1.2, **place)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _reliability_frame(ax: Axes) -> None:
    _frame(ax, "Stated confidence", "Actually right")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="Perfect")


def _frame(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=x_label, ylabel=y_label)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.spines[["top", "right"]].set_visible(False)


def _short(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"
