"""Everything that `graphs evaluate` prints or plots, from one pass over a trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Floats
from calibrant.calibration import Certificate
from calibrant.errors import DataError
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.decisions.triplet_calibrator import matching_triplets
from calibrant.graphs.held_out.paired import PairedPredictions
from calibrant.graphs.metrics.evaluation import Evaluator
from calibrant.graphs.short_lists import likely_triplets

CURVE = (0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1.0)


class Triplets(NamedTuple):
    """The triplets that a certificate is about."""

    match_probability: Floats
    matches: Floats
    image: Floats
    subject_class: Floats
    object_class: Floats
    predicate: Floats


@dataclass
class Assessment:
    trial: PairedPredictions
    balance: float | None  # None where a file's own choices were judged
    evaluator: Evaluator
    order: list[int]  # the position in the truth of each image that the evaluator was given
    metrics: dict[str, float]
    curve: dict[float, dict[str, float]]  # the metrics at other balances
    triplets: Triplets | None
    certificate: Certificate | None

    @property
    def absent_predicates(self) -> int:
        """How many predicates have no annotation here, and so count as 0 in mR."""
        return int((self.evaluator.annotation_counts() == 0).sum())


def assess(
    trial: PairedPredictions, balance: float | None = None, curve: Sequence[float] = ()
) -> Assessment:
    """Score the trial at `balance`, and at each balance of `curve` if the input allows."""
    if not any(len(graph.relations) for graph in trial.truth):
        raise DataError(f"{trial.truth.path}: no image has a relation. Give annotated images.")
    decider = trial.decider
    counts = decider.counts if decider else None
    certificate = decider.certificate(trial.task, trial.detector, balance) if decider else None
    evaluator = Evaluator(trial.task, counts, predicates=trial.predicates)
    others = {at: Evaluator(trial.task, predicates=trial.predicates) for at in curve if decider}
    order, rows = [], []
    for index, raw in trial.raw():
        graph = trial.truth[index]
        decided = trial.decide(raw, balance)
        evaluator.add(graph, decided)
        order.append(index)
        if (curve or certificate) and decided.match_probability is not None:
            rows.append(_triplet_rows(graph, decided, trial.task, index))
        if raw.predicate_probs is None and len(raw.pairs):
            others = {}
        for at, other in others.items():
            other.add(graph, trial.decide(raw, at))

    metrics = evaluator.metrics()
    triplets = Triplets(*np.vstack(rows).T) if sum(map(len, rows)) else None
    if certificate and triplets:
        accepted = certificate.accepts(triplets.match_probability)
        metrics["accepted_triplets"] = int(accepted.sum())
        if accepted.any():
            metrics["accepted_accuracy"] = float(triplets.matches[accepted].mean())
    if decider and decider.rel_nms and trial.task != "sgdet":
        metrics["rel_nms"] = True
    if balance is None and decider and not trial.from_file:
        balance = decider.balance
    points = {at: other.metrics() for at, other in others.items()}
    return Assessment(trial, balance, evaluator, order, metrics, points, triplets, certificate)


def _triplet_rows(graph: SceneGraph, decided: GraphPrediction, task: str, index: int) -> Floats:
    best = decided.take(likely_triplets(decided))
    matches, image = matching_triplets(graph, best, task), np.full(len(best.pairs), index)
    rows: Floats = np.c_[
        best.match_probability, matches, image, best.labels[best.pairs], best.predicates
    ]
    return rows
