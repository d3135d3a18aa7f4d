"""The page of `graphs evaluate`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from calibrant.calibration.plots import BLUE, ORANGE, plot_reliability
from calibrant.files import StrPath
from calibrant.graphs.data.containers import TASKS
from calibrant.graphs.data.copies import copy_groups
from calibrant.graphs.decisions.rule import UNIT
from calibrant.graphs.held_out.evaluating import GraphEvaluation
from calibrant.report import Audit, Section, write_page, write_report
from calibrant.report.comparison_figures import recall_frame
from calibrant.report.sections import metrics_section

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Annotations are incomplete, so the 80% that other pages ask for is seldom within reach.
_OFFERED_ACCURACY = 0.6


def write_evaluation(path: StrPath, subject: str, result: GraphEvaluation) -> None:
    """The headline is about `confidence`: the model's promise, or one that these images support."""
    metrics = result.metrics
    subject += f", {TASKS[result.paired.origin.task]}" + (", with RelNms" * ("rel_nms" in metrics))
    sections = [*_curve_section(result), *_reliability_section(result), _predicate_section(result)]
    if audit := _audit(result):
        subject += "" if result.check else ", default short lists"
        return write_report(path, audit, subject=subject, metrics=metrics, extra=sections)
    reason = result.what_is_missing() or (
        "No triplet of an image that is new to the model has a confidence, so no threshold is "
        "offered. Evaluate on images that neither trained nor calibrated it."
    )
    verdict = f"R@100 is {metrics['R@100']:.1%}, and mR@100 is {metrics['mR@100']:.1%}."
    return write_page(path, subject, verdict, [reason], [*sections, metrics_section(metrics)])


def _audit(result: GraphEvaluation) -> Audit | None:
    """Without a promise, audit the short lists: a threshold then applies to `predict`'s output."""
    if result.rule and result.rule.judged:
        return None
    paired, truth = result.paired, result.paired.truth
    if result.check:
        triplets, certificate, unit = result.promised, result.check.certificate, UNIT
    else:
        new = ~(paired.trained_on | paired.calibrated_on())
        triplets, certificate, unit = result.listed.of_images(new), None, "triplets"
    if not len(triplets):
        return None
    names = truth.predicates

    def describe(row: int) -> dict[str, str]:
        index, (subject, target, predicate) = triplets.image[row], triplets.ids[row]
        return {
            "Image": truth[index].image or f"number {index + 1}",
            "Not annotated": f"{truth.classes[subject]} {names[predicate]} {truth.classes[target]}",
        }

    return Audit(
        triplets.confidence,
        triplets.correct,
        describe=describe,
        certificate=certificate,
        groups=copy_groups(truth.graphs)[triplets.image],
        accuracy=_OFFERED_ACCURACY,
        unit=unit,
    )


def _curve_section(result: GraphEvaluation) -> list[Section]:
    text = (
        "Each point is one --balance of the same model, and the ring is the one evaluated here. "
        "Higher values trade common predicates for rare ones."
    )
    draw = partial(_plot_curve, result=result)
    return [Section("Recall against mean recall", text, draw)] if result.curve else []


def _plot_curve(ax: Axes, result: GraphEvaluation) -> None:
    points = {at: (found["R@100"], found["mR@100"]) for at, found in result.curve.items()}
    ax.plot(*np.transpose(list(points.values())), "o-", color=BLUE, markersize=4)
    for at, point in points.items():
        ax.annotate(f"{at:g}", point, xytext=(6, 4), textcoords="offset points", fontsize=8)
    own = result.metrics["R@100"], result.metrics["mR@100"]
    ax.plot(*own, "o", color=ORANGE, markersize=11, fillstyle="none")
    recall_frame(ax)


def _reliability_section(result: GraphEvaluation) -> list[Section]:
    if "ece" not in result.metrics:
        return []
    samples = result.evaluator.samples()
    text = (
        "This is predicate_confidence, on the annotated pairs, as ece and sgece measure it. Nobody "
        "knows which pairs of a new image are related, so it cannot be used to accept triplets."
    )
    draw = partial(plot_reliability, confidence=samples.confidence, correct=samples.correct)
    return [Section("The predicate, given a related pair", text, draw)]


def _predicate_section(result: GraphEvaluation) -> Section:
    evaluator, names = result.evaluator, result.paired.truth.predicates
    annotations, recalls = evaluator.annotation_counts(), evaluator.predicate_recalls()
    rows = [
        (names[index], f"{annotations[index]:,}", f"{recalls[index]:.1%}")
        for index in np.argsort(-annotations, kind="stable")
        if annotations[index]
    ]
    text = "mR is the mean of these."
    if absent := result.absent_predicates:
        text = (
            f"mR is the mean of these, and of a 0 for each of {absent:,} with no annotation here."
        )
    return Section(
        "Recall by predicate", text, header=("Predicate", "Annotations", "R@100"), rows=rows
    )
