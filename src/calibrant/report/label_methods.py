"""A comparison of label-set methods, as tables and as a page."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from calibrant.calibration import binomial_interval, plots
from calibrant.files import StrPath
from calibrant.labels.comparison import Comparison, Outcome
from calibrant.report.page import Section, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def comparison_tables(result: Comparison) -> list[Section]:
    methods = [
        [
            name,
            f"{row['set_accuracy']:.1%}",
            f"{row['set_accuracy_low']:.1%} to {row['set_accuracy_high']:.1%}",
            *(f"{row[key]:.1%}" for key in ("instance_f1", "micro_f1", "macro_f1", "ece")),
            *(f"{row[key]:.1f}" for key in ("rank", "seconds")),
        ]
        for name, row in result.metrics().items()
    ]
    calibrators = [
        [name, *(f"{done.evaluation.metrics[key]:.2%}" for key in ("mse", "sharpness", "ece"))]
        for name, done in result.calibrators.items()
    ]
    tables = [
        Section(
            "Methods",
            "Rank is the average over set accuracy and the three F1s. Seconds are those of "
            "training, with the search for settings.",
            header=(
                *("method", "set accuracy", "95% range", "instance F1", "micro F1", "macro F1"),
                *("ECE", "rank", "seconds"),
            ),
            rows=methods,
        ),
        Section(
            "Calibrators",
            "Each gives a confidence to the same BR predictions. Lower MSE and higher sharpness "
            "are better. The reranker is the poster's.",
            header=("calibrator", "MSE", "sharpness", "ECE"),
            rows=calibrators,
        ),
        Section("Not finished", header=("method", "why"), rows=list(result.failures.items())),
    ]
    return [table for table in tables if table.rows]


def write_comparison(path: StrPath, result: Comparison, subject: str) -> None:
    """Write the tables, and the poster's two reliability plots."""
    named = ("br", "cbm", "poster", "rerank")
    shown = {name: result.methods[name] for name in named if name in result.methods}
    figures = [
        _reliability("Do the methods' confidences mean what they say?", shown or result.methods),
        _reliability("Which calibrator repairs BR's confidence best?", result.calibrators),
    ]
    ranking = Section(
        "How often is the whole set right?",
        "Whiskers show the margin of error (95%).",
        lambda ax: _plot_accuracies(ax, result),
    )
    sections = [ranking, *figures] if result.methods else []
    write_page(path, subject, *_verdict(result), sections + comparison_tables(result))


def _verdict(result: Comparison) -> tuple[str, list[str]]:
    if not result.methods:
        return "No method finished.", []
    (best, winner), *others = result.methods.items()
    right, close = winner.evaluation.correct, []
    for name, done in others:
        # A sign test on the rows where just one of the two is right.
        differ = right != done.evaluation.correct
        if binomial_interval(np.array(right[differ].sum()), np.array(differ.sum()))[0] <= 0.5:
            close.append(name)
    verdict = f"{best} is the most accurate: {right.mean():.1%} of {len(right):,} sets are right."
    if close:
        return verdict, [f"Its lead over {', '.join(close)} could be chance."]
    return verdict, ["Its lead over each other method is beyond chance."] * bool(others)


def _reliability(title: str, outcomes: Mapping[str, Outcome]) -> Section:
    rows = {name: (o.evaluation.confidence, o.evaluation.correct) for name, o in outcomes.items()}
    return Section(
        title,
        "Each dot stands for a hundred predictions or more. Dots below the dashed line are too "
        "sure, and dots above it too modest.",
        lambda ax: plots.plot_reliabilities(ax, rows),
    )


def _plot_accuracies(ax: "Axes", result: Comparison) -> None:
    found = result.metrics()
    value, low, high = (
        np.array([row[f"set_accuracy{end}"] for row in found.values()])
        for end in ("", "_low", "_high")
    )
    ax.barh(list(found), value, xerr=[value - low, high - value], color=plots.BLUE)
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.spines[["top", "right"]].set_visible(False)
