"""What a `Decider` does to each prediction, once its origin and the balance are settled."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.errors import DataError
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.copies import copy_groups
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.decisions.balance import relation_nms
from calibrant.graphs.decisions.listing import ListingRules
from calibrant.graphs.decisions.origin import Origin
from calibrant.graphs.decisions.triplet_calibrator import TripletCalibrator
from calibrant.graphs.metrics.triplets import MarkedTriplets, mark_triplets
from calibrant.graphs.short_lists import distinct_triplets
from calibrant.promises import Coverage, Outcomes, Promise

UNIT = "likely triplets"  # what a promise is about


@dataclass(frozen=True, eq=False)
class Rule:
    """Call it with a raw prediction, for its predicates, scores, confidences and decisions."""

    origin: Origin
    counts: TrainingCounts
    balance: float
    utilities: Floats  # of each predicate, at that balance
    rel_nms: bool
    calibrator: TripletCalibrator | None  # another origin's gives only `predicate_confidence`
    lowest_likely: float
    listing: ListingRules | None
    coverage: Coverage
    promise: Promise | None

    @property
    def calibrated(self) -> bool:
        """Whether its predictions have a `confidence`."""
        return self.calibrator is not None and self.calibrator.holds_for(self.origin)

    @property
    def judged(self) -> bool:
        """Whether `confidence` is the chance that a person agrees, and not of being annotated."""
        return self.calibrated and self.calibrator is not None and self.calibrator.judged

    def __call__(self, prediction: GraphPrediction) -> GraphPrediction:
        if not (self.balance or self.rel_nms or self.calibrator):
            return prediction.decided()
        result = copy(check_vocabulary(prediction, self.counts))
        result.confidence = result.accepted = result.triplets = None
        if not len(result.pairs):
            result.confidence = np.empty(0) if self.calibrated else None
            result.accepted = np.empty(0, bool) if self.promise else None
            return result.decided()

        if self.balance or self.rel_nms:
            values = result.probs * self.utilities
            result.predicates = relation_nms(result, values) if self.rel_nms else values.argmax(1)
            result.scores = result.predicate_confidence = None
        result, pairs = result.decided(), np.arange(len(result.pairs))
        if self.listing is None:
            rated = self._rated(result, pairs, np.asarray(result.predicates))
            return self._with_decisions(rated, distinct_triplets(rated))
        rows, predicates = self.listing.candidates(result)
        rated = self._rated(result, rows, predicates)
        listed = self.listing(rated, rows, self.counts, self.origin.task == "sgdet")
        rated = self._with_decisions(rated, listed)
        result = rated.take(pairs)
        result.triplets = rated.take(listed).rows()
        return result

    def mark(self, truth: SceneGraph, decided: GraphPrediction, image: int) -> Floats:
        """Return the triplets that a promise is about, as rows of `MarkedTriplets`."""
        listed = decided.listed()
        likely = self._likely(listed) & distinct_triplets(listed)
        return mark_triplets(truth, listed.take(likely), self.origin.task, image)

    def outcomes(self, examples: Iterable[tuple[SceneGraph, GraphPrediction]]) -> Outcomes | None:
        """Mark the likely triplets of raw predictions. An image and its copies are one draw."""
        graphs: list[SceneGraph] = []
        tables = []
        for graph, raw in examples:
            tables.append(self.mark(graph, self(raw), len(graphs)))
            graphs.append(graph)
        return outcomes_of(MarkedTriplets.of(tables), graphs)

    def _rated(self, decided: GraphPrediction, rows: Ints, predicates: Ints) -> GraphPrediction:
        """Return a row with a score and confidences for each triplet. The chosen come first."""
        rated = decided.undecided().take(rows)
        rated.predicates = predicates
        rated = rated.decided()
        for name in ("scores", "predicate_confidence"):  # Some systems give their own.
            getattr(rated, name)[: len(decided.pairs)] = getattr(decided, name)
        if self.calibrator:
            rated.predicate_confidence, whole = self.calibrator.predict(
                decided, self.counts, predicates, rows
            )
            if self.calibrated:
                rated.scores = rated.confidence = whole
        rated.scores = np.asarray(rated.scores) * self.utilities[predicates]
        return rated

    def _with_decisions(self, rated: GraphPrediction, listed: Bools) -> GraphPrediction:
        if self.promise:
            sure = self.promise.accepts(np.asarray(rated.confidence))
            rated.accepted = sure & listed & self._likely(rated)
        return rated

    def _likely(self, decided: GraphPrediction) -> Bools:
        return np.asarray(decided.confidence) >= self.lowest_likely


def outcomes_of(triplets: MarkedTriplets, graphs: list[SceneGraph]) -> Outcomes | None:
    if not len(triplets):
        return None
    return Outcomes(triplets.confidence, triplets.correct, copy_groups(graphs)[triplets.image])


def check_vocabulary(prediction: GraphPrediction, counts: TrainingCounts) -> GraphPrediction:
    predicates = len(counts.predicate_counts)
    if len(prediction.pairs) and prediction.probs.shape[1] != predicates:
        raise DataError(
            f"The predictions score {prediction.probs.shape[1]} predicates, but the training "
            f"counts have {predicates}. Give both the same vocabulary."
        )
    return prediction
