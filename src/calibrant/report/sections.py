"""The report on one model's predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibrant.calibration import (
    Slice,
    by_class,
    by_frequency,
    coverage_curve,
    ece,
    ece_noise,
    plots,
)
from calibrant.files import StrPath
from calibrant.promises import Check
from calibrant.report.audit import Audit, surest_mistakes
from calibrant.report.page import Picture, Section, write_page

_CLASSES_SHOWN = 20
_CELL_CHARACTERS = 240
_PLAINLY = {"head": "Common", "body": "Less common", "tail": "Rare"}
_MEANINGS = {
    "accuracy": "Share of predictions that are right.",
    "set_accuracy": "Share of rows whose labels are all exactly right.",
    "instance_f1": "Overlap of predicted and true labels, averaged over rows.",
    "micro_f1": "Overlap of predicted and true labels, pooled.",
    "macro_f1": "Overlap of predicted and true labels, averaged over labels.",
    "hamming_loss": "Share of single labels that are wrong. Lower is better.",
    "P@1": "Share of rows whose likeliest label is right.",
    "P@5": "Share that is right of a row's five likeliest labels, or an image's five triplets.",
    "R@5": "Share of a row's true labels that are among its five likeliest, on average.",
    "ece": "Average gap between confidence and accuracy. Lower is better.",
    "mece": "That gap when every class counts the same. Not 0 even for a perfect model.",
    "sgece": "That gap when every predicate counts the same. Not 0 even for a perfect model.",
    "mse": "Squared error of the confidences. Lower is better.",
    "nll": "How surprised the model is by the truth. Lower is better.",
    "alignment": "The part of the squared error that calibration can remove.",
    "sharpness": "How well confidence separates right from wrong. Higher is better.",
    "uncertainty": "The squared error of one constant confidence for all.",
    "coverage@": "Largest share, surest first, that is this many percent right, in hindsight.",
    "accepted_share": "Share that reaches the certified threshold.",
    "accepted_accuracy": "Share of the accepted that is right.",
    "sure_precision": "Share of the sure tags that is right.",
    "sure_recall": "Share of the true tags that is among the sure ones.",
    "possible_recall": "Share of the true tags that is among the possible ones.",
    "possible_per_row": "Possible labels in a row, the sure ones included. Lower is better.",
    "promise_broken": "1 if these rows disprove a promise, and else 0.",
    "accepted_triplets": "Triplets that reach the certified threshold.",
    "triplet_ece": "Average gap between a listed triplet's confidence and how often it matches.",
    "predicate_mAP": "How well each predicate's pairs are ranked, averaged over predicates.",
    "mAP@": "How well objects are found, averaged over classes.",
    "object_accuracy": "Share of objects whose class is right.",
    "R@": "Recall: true relations found among an image's top guesses.",
    "mR@": "Mean recall: the same, with every predicate counting equally.",
    "MR@": "The average of recall and mean recall.",
    "F@": "The harmonic mean of recall and mean recall.",
    "ngR@": "Recall when a pair may have several predicates.",
    "ngmR@": "Mean recall when a pair may have several predicates.",
    "A@": "Recall when the related pairs are given.",
    "zR@": "Recall of triplets never seen in training.",
    "hR@": "Mean recall of common predicates.",
    "tR@": "Mean recall of rare predicates.",
}


def write_report(
    path: StrPath,
    audit: Audit,
    subject: str = "Audit",
    metrics: Mapping[str, float] | None = None,
    extra: Sequence[Section] = (),
    checks: Sequence[Check] = (),
    remarks: Sequence[str] = (),
) -> None:
    """Write the page. `metrics` replace the audit's own, and `extra` sections are added.

    `checks` are of the model's other promises. They and the `remarks` join the opening.
    """
    sections = [_reliability(audit), _coverage(audit), *extra, *_classes(audit)]
    sections += [*_mistakes(audit), metrics_section(metrics or audit.metrics, audit)]
    promised = [audit.check, *checks] if audit.certificate or not checks else checks
    first, *others = sorted(promised, key=lambda check: not check.broken)
    findings = [
        audit.promise_finding() if first is audit.check else first.finding(audit.unit),
        *(check.summary(audit.unit) for check in others),
        *remarks,
        audit.drift_finding(),
        audit.calibration_finding(),
    ]
    write_page(
        path,
        subject,
        first.verdict(audit.unit),
        [finding for finding in findings if finding],
        sorted(sections, key=lambda section: section.draw is None),
        good=all(check.certificate.certified and not check.broken for check in promised),
    )


def _reliability(audit: Audit) -> Section:
    return Section(
        "Does the confidence mean what it says?",
        "Dots below the dashed line are too sure, and dots above it too modest. Whiskers show the "
        f"margin of error (95%). The grey bars count the {audit.unit} behind each dot.",
        lambda ax: plots.plot_reliability(
            ax, *audit.pairs, audit.bins, audit.binning, audit.widening
        ),
    )


def _coverage(audit: Audit) -> Section:
    curve = coverage_curve(audit.usable, audit.pairs[1])
    points = plots.curve_points(curve, audit.promise)
    certified = int((curve.threshold[points] >= audit.promise.threshold).sum())
    following = np.append(curve.threshold[1:], -1)
    thresholds = [_shortest_above(curve.threshold[at], following[at]) for at in points]
    return Section(
        "How much can be accepted unchecked?",
        f"The more {audit.unit} you accept, the more mistakes get through. The slider shows what "
        "happened here; only a certified threshold carries a promise.",
        lambda ax: plots.plot_coverage(
            ax, audit.usable, audit.pairs[1], audit.promise, audit.widening
        ),
        slider={
            "threshold": thresholds,
            "accepted": curve.accepted[points].tolist(),
            "right": curve.right[points].tolist(),
            "start": certified - 1 if certified else len(points) // 4,
        },
    )


def _shortest_above(value: float, following: float) -> str:
    """Spell a threshold briefly, yet so that it accepts the same rows."""
    spellings = (f"{np.floor(value * 10**n + 1e-6) / 10**n:.{n}f}" for n in range(3, 16))
    return next((text for text in spellings if following < float(text) <= value), str(value))


def _classes(audit: Audit) -> Iterator[Section]:
    classes = audit.classes
    if classes is None:
        return
    parts = [
        replace(part, name=_PLAINLY[part.name])
        for part in by_frequency(*audit.pairs, classes, audit.class_counts)
    ]
    yield Section(
        "Are rare classes served as well as common ones?",
        "Common classes occur more often than the average one. Grouped by their true class, rare "
        "ones look too sure even for a well calibrated model, as it misses them most.",
        lambda ax: plots.plot_slices(ax, parts),
    )
    yield Section(
        "What if every class counted the same?",
        "The further the orange line lies below the blue, the more the model's accuracy rests on "
        "its common classes.",
        lambda ax: plots.plot_class_reliability(
            ax, *audit.pairs, classes, audit.bins, audit.binning
        ),
    )
    each = by_class(*audit.pairs, classes)
    yield Section(
        "Class by class",
        f"Common to rare classes, then the {min(len(each), _CLASSES_SHOWN)} largest of "
        f"{len(each):,}. The gap is how far confidence is from accuracy on average. Luck alone "
        "leaves some gap, and so does sorting by the true class.",
        header=("Class", audit.unit.capitalize(), "Right", "Confidence", "Gap", "Gap from luck"),
        rows=[_slice_row(f"All {part.name.lower()} classes", part, audit) for part in parts]
        + [_slice_row(part.name, part, audit) for part in each[:_CLASSES_SHOWN]],
    )


def _slice_row(name: str, part: Slice, audit: Audit) -> list[str]:
    error = ece(part.confidence, part.correct, audit.bins, audit.binning)
    noise = ece_noise(part.confidence, audit.bins, audit.binning).typical * audit.widening
    shares = part.accuracy, part.mean_confidence, error, noise
    return [cut(name) or "(none)", f"{part.rows:,}", *(f"{share:.1%}" for share in shares)]


def _mistakes(audit: Audit) -> Iterator[Section]:
    rows = surest_mistakes(*audit.pairs).tolist()
    cells = [audit.describe(row) if audit.describe else {"Index": str(row)} for row in rows]
    names = list(dict.fromkeys(name for row in cells for name in row))
    if rows:
        yield Section(
            "The most confident mistakes",
            "Look at these first. Some may be errors in the labels rather than in the model.",
            header=["Confidence", *names],
            rows=[
                [f"{audit.pairs[0][row]:.1%}", *(cut(about.get(name, "")) for name in names)]
                for row, about in zip(rows, cells, strict=True)
            ],
        )


def metrics_section(metrics: Mapping[str, float], audit: Audit | None = None) -> Section:
    # A caller's metric gets the interval of ours only if it is the same quantity.
    aliases = {"set_accuracy": "accuracy", "sgece": "mece"}
    rows = []
    for name, value in metrics.items():
        ours, interval = aliases.get(name, name), ""
        if audit and ours in audit.intervals and np.isclose(audit.metrics[ours], value):
            interval = "{:.1%} to {:.1%}".format(*audit.intervals[ours])
        if isinstance(value, int):
            shown = f"{value:,}"
        else:
            shown = (
                f"{value:.3f}"
                if name in ("nll", "threshold", "possible_per_row")
                else f"{value:.1%}"
            )
        meaning = _MEANINGS.get(name) or _MEANINGS.get(name.rstrip("0123456789"), "")
        rows.append((name, shown, interval, meaning))
    return Section("All the figures", header=("Metric", "Value", "95% range", "Meaning"), rows=rows)


def cut(text: str) -> str:
    if isinstance(text, Picture):
        return text
    return text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + "…"
