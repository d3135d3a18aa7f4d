"""Learn from held-out images how often a predicted triplet is right."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.graphs.data.containers import TASKS, GraphPrediction, SceneGraph
from calibrant.graphs.data.copies import SeenImages
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.decisions.balance import predicate_utilities
from calibrant.graphs.decisions.correction import LogitCorrection
from calibrant.graphs.decisions.listing import ListingRules
from calibrant.graphs.decisions.origin import OWN_DETECTOR, Origin
from calibrant.graphs.decisions.triplet_features import (
    PREDICATE_FEATURES,
    TRIPLET_FEATURES,
    TripletFeatures,
)
from calibrant.graphs.metrics.matching import MATCHES, PAIR, ROW, SAME_PAIR
from calibrant.graphs.metrics.triplets import find_links
from calibrant.store import fields, storable

# It learns from the predicates that any of these would choose, and so holds at every balance.
_BALANCES = (0, 0.25, 0.5, 0.75, 0.9, 1)
_PREDICATE_PENALTY, _TRIPLET_PENALTY = 100, 20
_OWN_DETECTORS_PENALTY = 1000  # Its scores are nearly chances already, and few triplets match.
_UNLIKELY_PAIRS_KEPT = 60  # an image


@storable("layout-ceiling")
@dataclass(frozen=True)
class LayoutCeiling:
    """The most confidence that a triplet gets if training hardly ever showed it so laid out.

    Held-out images cannot teach this, since they have no such triplets either. Where every
    annotated object is in some relation, a network relates a lone tie to a person however far off.
    """

    usual_share: float = 0.04  # of like annotations; from here on there is no ceiling
    lowest: float = 0.01
    smoothing: float = 20

    stored = fields.declare(
        usual_share=fields.number(1e-6, 1),
        lowest=fields.number(0, 1),
        smoothing=fields.number(1e-6, 1e6),
    )

    def __call__(
        self, prediction: GraphPrediction, counts: TrainingCounts, rows: Ints, predicates: Ints
    ) -> Floats:
        triplets = np.c_[prediction.labels[prediction.pairs[rows]], predicates]
        subjects, objects = prediction.boxes[prediction.pairs[rows].T]
        shares = counts.layout_shares(triplets, subjects, objects, self.smoothing)
        return np.asarray(np.maximum(shares / self.usual_share, self.lowest))


@storable("triplet-calibrator")
@dataclass(frozen=True, eq=False)
class TripletCalibrator:
    """Gives `confidence`, for one task and detector, and `predicate_confidence`, for any."""

    task: str
    detector: str | None
    detector_weights: str | None
    predicate: LogitCorrection
    triplet: LogitCorrection
    images: SeenImages  # that it was fitted on
    features: TripletFeatures = field(default_factory=TripletFeatures)
    ceiling: LayoutCeiling = field(default_factory=LayoutCeiling)
    judged: bool = False  # by people's verdicts, and not against annotations

    stored = fields.declare(
        task=fields.one_of(*TASKS),
        detector=str | None,
        detector_weights=str | None,
        predicate=fields.nested(LogitCorrection, features=PREDICATE_FEATURES),
        triplet=fields.nested(LogitCorrection, features=TRIPLET_FEATURES),
        images=SeenImages,
        features=TripletFeatures,
        ceiling=LayoutCeiling,
        judged=bool,
    )

    @classmethod
    def fit(
        cls,
        examples: Iterable[tuple[SceneGraph, GraphPrediction]],
        counts: TrainingCounts,
        origin: Origin,
        seed: int = 0,
    ) -> Self:
        """Fit on true graphs with any system's predictions, which must have `predicate_probs`."""
        random, graphs = np.random.default_rng(seed), []
        utilities = [predicate_utilities(counts.predicate_counts, at) for at in _BALANCES]
        # Rows of features, whether right, and a weight.
        widths = PREDICATE_FEATURES, TRIPLET_FEATURES
        tables: list[list[Array]] = [[np.empty((0, width + 2))] for width in widths]
        for truth, prediction in examples:
            graphs.append(truth)
            if len(prediction.pairs):
                parts = _examples(truth, prediction, counts, utilities, origin.task, random)
                for table, part in zip(tables, parts, strict=True):
                    table.append(part)
        own = origin.detector == OWN_DETECTOR
        penalties = _PREDICATE_PENALTY, _OWN_DETECTORS_PENALTY if own else _TRIPLET_PENALTY
        predicate, triplet = (
            LogitCorrection.fit(rows[:, :-2], rows[:, -2], rows[:, -1], penalty)
            for rows, penalty in zip(map(np.vstack, tables), penalties, strict=True)
        )
        images = SeenImages.of(graphs)
        return cls(
            origin.task, origin.detector, origin.detector_weights, predicate, triplet, images
        )

    def is_named_like(self, origin: Origin) -> bool:
        return (self.task, self.detector) == (origin.task, origin.detector)

    def holds_for(self, origin: Origin) -> bool:
        same_weights = self.detector_weights in (None, origin.detector_weights)
        return self.is_named_like(origin) and (same_weights or origin.detector_weights is None)

    def predict(
        self, prediction: GraphPrediction, counts: TrainingCounts, predicates: Ints, rows: Ints
    ) -> tuple[Floats, Floats]:
        """Return the `predicate_confidence` and `confidence` of these predicates in these rows."""
        local, wider = self.features(prediction, counts, rows, predicates)
        of_predicate = self.predicate.predict(local)
        ceiling = self.ceiling(prediction, counts, rows, predicates)
        # A triplet cannot be right unless its predicate is, but people accept more predicates.
        ceiling = ceiling if self.judged else np.minimum(of_predicate, ceiling)
        return of_predicate, np.minimum(self.triplet.predict(wider), ceiling)


def _examples(
    truth: SceneGraph,
    prediction: GraphPrediction,
    counts: TrainingCounts,
    utilities: list[Floats],
    task: str,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    probs = prediction.probs
    links = find_links(truth, prediction, task)
    same, matching = (links[links[:, column] > 0] for column in (SAME_PAIR, MATCHES))

    # Most pairs are plainly unrelated. A sample of those, weighted, stands for them all.
    likely = probs.sum(axis=1) * prediction.pair_weights()
    kept_share = np.minimum(np.maximum(10 * likely, _UNLIKELY_PAIRS_KEPT / len(probs)), 1)
    kept_share[links[:, PAIR]] = 1
    kept = np.flatnonzero(random.random(len(probs)) < kept_share)
    candidates = prediction.take(kept).predicate_chances() >= ListingRules.considered
    for utility in utilities:
        candidates[np.arange(len(kept)), (probs[kept] * utility).argmax(axis=1)] = True
    places, predicates = np.nonzero(candidates)
    rows = kept[places]
    local, wider = TripletFeatures()(prediction, counts, rows, predicates)
    weights, related = 1 / kept_share[rows], np.isin(rows, same[:, PAIR])
    return (
        np.c_[local, _annotated(same, truth, rows, predicates), weights][related],
        np.c_[wider, _annotated(matching, truth, rows, predicates), weights],
    )


def _annotated(links: Ints, truth: SceneGraph, rows: Ints, predicates: Ints) -> Bools:
    known = (links[:, PAIR] << 32) + truth.relations[links[:, ROW], 2]
    return np.isin((rows << 32) + predicates, known, kind="sort")
