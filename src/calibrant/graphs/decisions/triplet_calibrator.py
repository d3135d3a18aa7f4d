"""Learn from held-out images how often a predicted triplet is right."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.calibration import Certificate
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.counts import TrainingCounts, image_digests
from calibrant.graphs.decisions.balance import predicate_utilities
from calibrant.graphs.decisions.correction import LogitCorrection
from calibrant.graphs.decisions.triplet_features import (
    CONFIDENCE_FEATURES,
    MATCH_FEATURES,
    logit,
    triplet_features,
    with_bends,
)
from calibrant.graphs.metrics.evaluation import find_links
from calibrant.graphs.metrics.matching import MATCHES, PAIR, ROW, SAME_PAIR
from calibrant.store import storable

# It learns from the predicates that any of these would choose, and so holds at every balance.
_BALANCES = (0, 0.25, 0.5, 0.75, 0.9, 1)
_BALANCED_KNOTS = (-2, -1, 0, 1, 2)
_PRIOR_DISCOUNT = 0.1  # Equal priors alone leave the common predicates somewhat surer.
_PENALTIES = (100, 1, 20)  # for confidence, balanced confidence and match probability
_UNLIKELY_PAIRS_KEPT = 60  # an image


@storable("triplet-calibrator")
@dataclass(eq=False)
class TripletCalibrator:
    """Gives `confidence` and `match_probability`. The second holds for one task and detector."""

    task: str
    detector: str | None
    confidence: LogitCorrection
    balanced_confidence: LogitCorrection
    match: LogitCorrection
    images: Ints  # digests of those that it was fitted on
    certificate: Certificate | None = None
    certified_balance: float | None = None

    @classmethod
    def fit(
        cls,
        examples: Iterable[tuple[SceneGraph, GraphPrediction]],
        counts: TrainingCounts,
        task: str,
        detector: str | None = None,
        seed: int = 0,
    ) -> Self:
        """Fit on true graphs with any system's predictions, which must have `predicate_probs`."""
        random, graphs = np.random.default_rng(seed), []
        utilities = [predicate_utilities(counts.predicate_counts, at) for at in _BALANCES]
        # Rows of features, whether right, and a weight.
        widths = (CONFIDENCE_FEATURES, len(_BALANCED_KNOTS) + 1, MATCH_FEATURES)
        tables: list[list[Array]] = [[np.empty((0, width + 2))] for width in widths]
        for truth, prediction in examples:
            graphs.append(truth)
            if len(prediction.pairs):
                parts = _examples(truth, prediction, counts, utilities, task, random)
                for table, part in zip(tables, parts, strict=True):
                    table.append(part)
        confidence, balanced, match = (
            LogitCorrection.fit(rows[:, :-2], rows[:, -2], rows[:, -1], penalty)
            for rows, penalty in zip(map(np.vstack, tables), _PENALTIES, strict=True)
        )
        return cls(task, detector, confidence, balanced, match, image_digests(graphs))

    def predict(
        self, prediction: GraphPrediction, counts: TrainingCounts, predicates: Ints, balance: float
    ) -> tuple[Floats, Floats]:
        """Return the confidence and the match probability of each pair's chosen predicate."""
        local, wider = triplet_features(prediction, counts, np.arange(len(predicates)), predicates)
        confidence = self.confidence.predict(local)
        # A triplet cannot match unless its predicate is right.
        match = np.minimum(self.match.predict(wider), confidence)
        if balance == 1:
            utilities = predicate_utilities(counts.predicate_counts, 1)
            features = _balanced_features(prediction.probs, utilities, predicates)
            confidence = self.balanced_confidence.predict(features)
        return confidence, match


def matching_triplets(truth: SceneGraph, prediction: GraphPrediction, task: str) -> Bools:
    """Return which pairs, with their chosen predicates, match an annotation."""
    links = find_links(truth, prediction, task)
    chosen = np.asarray(prediction.decided().predicates)
    return _annotated(links[links[:, MATCHES] > 0], truth, np.arange(len(chosen)), chosen)


def _examples(
    truth: SceneGraph,
    prediction: GraphPrediction,
    counts: TrainingCounts,
    utilities: list[Floats],
    task: str,
    random: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    probs = prediction.probs
    links = find_links(truth, prediction, task)
    same, matching = (links[links[:, column] > 0] for column in (SAME_PAIR, MATCHES))

    # Most pairs are plainly unrelated. A sample of those, weighted, stands for them all.
    likely = probs.sum(axis=1) * prediction.pair_weights()
    kept_share = np.minimum(np.maximum(10 * likely, _UNLIKELY_PAIRS_KEPT / len(probs)), 1)
    kept_share[links[:, PAIR]] = 1
    kept = np.flatnonzero(random.random(len(probs)) < kept_share)
    choices = [(probs[kept] * utility).argmax(axis=1) for utility in utilities]
    rows, predicates = np.divmod(np.unique(kept * probs.shape[1] + choices), probs.shape[1])
    local, wider = triplet_features(prediction, counts, rows, predicates)
    weights = 1 / kept_share[rows]

    annotated = np.unique(same[:, PAIR])
    rarest = (probs[annotated] * utilities[-1]).argmax(axis=1)
    balanced = _balanced_features(probs[annotated], utilities[-1], rarest)
    return (
        np.c_[local, _annotated(same, truth, rows, predicates), weights][np.isin(rows, annotated)],
        np.c_[balanced, _annotated(same, truth, annotated, rarest), np.ones(len(annotated))],
        np.c_[wider, _annotated(matching, truth, rows, predicates), weights],
    )


def _balanced_features(probs: Floats, utilities: Floats, predicates: Ints) -> Floats:
    """Describe only the predicate's share under equal priors, as if all were equally common.

    SGECE weighs all true predicates alike, so it punishes any use of how common they really are.
    """
    balanced, plain = (
        logit(values[np.arange(len(values)), predicates] / np.maximum(values.sum(axis=1), 1e-30))
        for values in (probs * utilities, probs)
    )
    return np.column_stack(with_bends(balanced - _PRIOR_DISCOUNT * plain, _BALANCED_KNOTS))


def _annotated(links: Ints, truth: SceneGraph, rows: Ints, predicates: Ints) -> Bools:
    known = (links[:, PAIR] << 32) + truth.relations[links[:, ROW], 2]
    return np.isin((rows << 32) + predicates, known, kind="sort")
