"""The page of `graphs evaluate`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from calibrant.calibration.plots import BLUE, ORANGE, plot_reliabilities
from calibrant.files import StrPath
from calibrant.graphs.data.containers import TASKS
from calibrant.graphs.held_out.evaluating import Assessment, Triplets
from calibrant.report import Audit, Section, write_page, write_report

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def write_evaluation(path: StrPath, subject: str, assessment: Assessment) -> None:
    """A certified model's page is about its promise. Any other's is about `confidence`."""
    metrics, samples = assessment.metrics, assessment.evaluator.samples()
    subject += f", {TASKS[assessment.trial.task]}" + (", with RelNms" * ("rel_nms" in metrics))
    sections = [*_curve_section(assessment), *_reliability_section(assessment)]
    sections.append(_predicate_section(assessment))
    if assessment.certificate and assessment.triplets:
        audit = _triplet_audit(assessment, assessment.triplets)
    elif "ece" in metrics:
        audit = _pair_audit(assessment)
    else:
        reason = "gives no confidence" if len(samples.confidence) else "finds no annotated pair"
        rows = [(key, f"{value:.2%}") for key, value in metrics.items() if "@" in key]
        verdict = f"R@100 is {metrics['R@100']:.1%}, and mR@100 is {metrics['mR@100']:.1%}."
        findings = [f"The system {reason}, so calibration is not measured."]
        table = Section("Recall", header=("Metric", "Value"), rows=rows)
        return write_page(path, subject, verdict, findings, [table, *sections])
    return write_report(path, audit, subject=subject, metrics=metrics, extra=sections)


def _pair_audit(assessment: Assessment) -> Audit:
    samples, truth = assessment.evaluator.samples(), assessment.trial.truth
    names, counts = np.array(truth.predicates, object), assessment.evaluator.counts

    def describe(row: int) -> dict[str, str]:
        index = assessment.order[samples.image[row]]
        graph = truth[index]
        subject, target = graph.labels[graph.relations[samples.annotation[row], :2]]
        return {
            "Image": graph.image or f"number {index + 1}",
            "Subject": truth.classes[subject],
            "Predicted": names[samples.predicted[row]],
            "True": names[samples.true[row]],
            "Object": truth.classes[target],
        }

    return Audit(
        samples.confidence,
        samples.correct,
        classes=names[samples.true],
        class_counts=dict(zip(names, counts.predicate_counts, strict=False)) if counts else None,
        describe=describe,
        groups=samples.image,
        unit="annotated pairs",
    )


def _triplet_audit(assessment: Assessment, triplets: Triplets) -> Audit:
    truth = assessment.trial.truth

    def describe(row: int) -> dict[str, str]:
        index, subject, target, predicate = (int(column[row]) for column in triplets[2:])
        triplet = f"{truth.classes[subject]} {truth.predicates[predicate]} {truth.classes[target]}"
        return {"Image": truth[index].image or f"number {index + 1}", "Not annotated": triplet}

    return Audit(
        triplets.match_probability,
        triplets.matches,
        describe=describe,
        certificate=assessment.certificate,
        groups=triplets.image,
        unit="likely triplets",
    )


def _curve_section(assessment: Assessment) -> list[Section]:
    text = (
        "Each point is one --balance of the same model, and the ring is the one evaluated here. "
        "Higher values trade common predicates for rare ones."
    )
    draw = partial(_plot_curve, assessment=assessment)
    return [Section("Recall against mean recall", text, draw)] if assessment.curve else []


def _plot_curve(ax: "Axes", assessment: Assessment) -> None:
    points = {at: (found["R@100"], found["mR@100"]) for at, found in assessment.curve.items()}
    ax.plot(*np.transpose(list(points.values())), "o-", color=BLUE, markersize=4)
    for at, point in points.items():
        ax.annotate(f"{at:g}", point, xytext=(6, 4), textcoords="offset points", fontsize=8)
    own = assessment.metrics["R@100"], assessment.metrics["mR@100"]
    ax.plot(*own, "o", color=ORANGE, markersize=11, fillstyle="none")
    ax.margins(0.12)
    ax.set(xlabel="R@100", ylabel="mR@100")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:.1%}")
    ax.spines[["top", "right"]].set_visible(False)


def _reliability_section(assessment: Assessment) -> list[Section]:
    if (triplets := assessment.triplets) is None or "ece" not in assessment.metrics:
        return []
    samples = assessment.evaluator.samples()
    curves = {
        "confidence": (samples.confidence, samples.correct),
        "match_probability": (triplets.match_probability, triplets.matches),
    }
    text = (
        "Confidence is judged on annotated pairs. Match probability is judged on the likely "
        "triplets, where a true one that nobody annotated counts as wrong."
    )
    return [Section("Both probabilities", text, lambda ax: plot_reliabilities(ax, curves))]


def _predicate_section(assessment: Assessment) -> Section:
    evaluator, names = assessment.evaluator, assessment.trial.truth.predicates
    annotations, recalls = evaluator.annotation_counts(), evaluator.predicate_recalls()
    rows = [
        (names[index], f"{annotations[index]:,}", f"{recalls[index]:.1%}")
        for index in np.argsort(-annotations, kind="stable")
        if annotations[index]
    ]
    text = "mR is the mean of these."
    if absent := assessment.absent_predicates:
        text = (
            f"mR is the mean of these, and of a 0 for each of {absent:,} with no annotation here."
        )
    return Section(
        "Recall by predicate", text, header=("Predicate", "Annotations", "R@100"), rows=rows
    )
