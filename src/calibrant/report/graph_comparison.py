"""The page of `graphs compare`: the COC paper's Table 1 and Figures 1, 2, 3a and 6."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from calibrant.arrays import Ints
from calibrant.calibration.plots import BLUE, GREY, ORANGE, plot_class_reliability
from calibrant.files import StrPath
from calibrant.graphs.comparison import Result, summarise, tabulate
from calibrant.report.page import Section, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def write_comparison(path: StrPath, subject: str, results: Mapping[str, Sequence[Result]]) -> None:
    """Write the page. Tables give the mean over the seeds, and diagrams show the first seed."""
    means = {name: summarise(runs) for name, runs in results.items()}
    best = max(means, key=lambda name: means[name]["MR@100"])
    scored = {name: runs[0] for name, runs in results.items() if "ece" in runs[0].metrics}
    findings = [
        f"{min(scored, key=lambda name: means[name][key])} has the lowest {key.upper()}."
        for key in ("ece", "sgece")
        if scored
    ]
    header, rows = tabulate(results)
    sections = [
        Section(
            "All methods",
            "Percentages, but for NLL and the seconds of training. A timid model can win SGECE, "
            "so read it beside ECE and recall.",
            header=header,
            rows=rows,
        ),
        Section(
            "Recall against mean recall",
            "Up and to the right is better. Methods on one dotted line have the same MR@100.",
            partial(_plot_recalls, means=means),
        ),
    ]
    for name, result in scored.items():
        samples, metrics = result.samples, result.metrics
        draw = partial(
            plot_class_reliability,
            confidence=samples.confidence,
            correct=samples.correct,
            classes=samples.true,
        )
        text = f"SGECE {metrics['sgece']:.1%}, ECE {metrics['ece']:.1%}."
        sections.append(Section(f"Reliability: {name}", text, draw))
    for name, result in scored.items():
        recalls = [
            f"{part} recall {result.metrics[key]:.1%}."
            for part, key in (("Head", "hR@100"), ("Tail", "tR@100"))
            if key in result.metrics
        ]
        draw = partial(_plot_confidence, result=result)
        sections.append(Section(f"Confidence by frequency: {name}", " ".join(recalls), draw))
    for name, runs in results.items():
        text = "A linear head can favour a predicate by either. A hyperspherical one cannot."
        sections.append(
            Section(f"Classifier: {name}", text, partial(_plot_weights, result=runs[0]))
        )
    verdict = f"{best} has the best MR@100: {means[best]['MR@100']:.1%}."
    write_page(path, subject, verdict, findings, sections)


def _plot_recalls(ax: "Axes", means: Mapping[str, Mapping[str, float]]) -> None:
    points = np.array([(mean["R@100"], mean["mR@100"]) for mean in means.values()])
    ax.plot(*points.T, "o", color=BLUE)
    for name, point in zip(means, points, strict=True):
        ax.annotate(name, point, xytext=(4, 3), textcoords="offset points", fontsize=8)
    ax.margins(0.15)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="R@100", ylabel="mR@100")
    for total in np.arange(0, 2, 0.05):
        ax.plot([0, total], [total, 0], ":", color=GREY, linewidth=0.5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:.1%}")
    ax.spines[["top", "right"]].set_visible(False)


def _plot_confidence(ax: "Axes", result: Result) -> None:
    order, samples = _by_frequency(ax, result), result.samples
    times = np.bincount(samples.predicted, minlength=len(order))[order]
    totals = np.bincount(samples.predicted, samples.confidence, len(order))[order]
    shown = np.flatnonzero(times)
    ax.plot(shown + 1, totals[shown] / times[shown], "o", color=BLUE, markersize=3)
    shares = result.training_counts[order] / result.training_counts.sum()
    ax.plot(np.arange(len(order)) + 1, shares, color=ORANGE)
    ax.legend(ax.lines, ["Mean confidence when predicted", "Share of training"], frameon=False)
    ax.set_ylim(0, 1.2)
    ax.set_yticks(np.linspace(0, 1, 6))
    ax.yaxis.set_major_formatter("{x:.0%}")


def _plot_weights(ax: "Axes", result: Result) -> None:
    order = _by_frequency(ax, result)
    ax.plot(np.arange(len(order)) + 1, result.norms[order], color=BLUE, label="Length of weights")
    ax.plot(np.arange(len(order)) + 1, result.biases[order], color=ORANGE, label="Bias")
    ax.legend(frameon=False)


def _by_frequency(ax: "Axes", result: Result) -> Ints:
    """Lay the predicates along the axis, with the head shaded, and return their order."""
    counts = result.training_counts
    ax.axvspan(0.5, (counts > counts.mean()).sum() + 0.5, color=GREY, alpha=0.12, linewidth=0)
    ax.set(xlim=(0.5, len(counts) + 0.5), xlabel="Predicates, commonest first (head shaded)")
    ax.spines[["top", "right"]].set_visible(False)
    return np.argsort(-counts, kind="stable")
