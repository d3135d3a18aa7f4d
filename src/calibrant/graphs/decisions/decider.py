"""From a network's probabilities to chosen predicates, confidences, and accept or review."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from calibrant.arrays import Array
from calibrant.calibration import Certificate, certify_threshold
from calibrant.errors import DataError, SettingError, choose
from calibrant.graphs.data.containers import TASKS, GraphPrediction, SceneGraph
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.decisions.balance import predicate_utilities, relation_nms
from calibrant.graphs.decisions.triplet_calibrator import TripletCalibrator, matching_triplets
from calibrant.graphs.short_lists import likely_triplets
from calibrant.store import storable


@storable("graph-decider")
@dataclass(eq=False)
class Decider:
    """All that follows the network. It works on any system's `predicate_probs`.

    `balance` runs from 0, the likeliest predicate, to 1, the best for mean recall. Without a
    calibrator, at balance 0, predictions stay as they were made.
    """

    counts: TrainingCounts
    balance: float = 0.0
    rel_nms: bool = False
    calibrators: list[TripletCalibrator] = field(default_factory=list)

    def calibrator(self, task: str, detector: str | None = None) -> TripletCalibrator | None:
        """Return the calibrator that was fitted for just this task and detector."""
        return next((c for c in self.calibrators if (c.task, c.detector) == (task, detector)), None)

    def certificate(
        self, task: str, detector: str | None = None, balance: float | None = None
    ) -> Certificate | None:
        """Return the certificate that holds for just this task, detector and balance."""
        own = self.calibrator(task, detector)
        holds = own and own.certified_balance == (self.balance if balance is None else balance)
        return own.certificate if own and holds and not self.rel_nms else None

    def fit(
        self,
        truth: Iterable[SceneGraph],
        predictions: Iterable[GraphPrediction],
        task: str = "predcls",
        detector: str | None = None,
        seed: int = 0,
    ) -> Self:
        """Fit a calibrator on images that the network has not learned from.

        It replaces any earlier one for this task and detector, and that one's certificate.
        """
        choose(TASKS, task, "task")
        examples = zip(truth, (self._checked(item) for item in predictions), strict=True)
        fitted = TripletCalibrator.fit(examples, self.counts, task, detector, seed)
        old = self.calibrator(task, detector)
        self.calibrators = [fitted if item is old else item for item in self.calibrators]
        self.calibrators += [] if old else [fitted]
        return self

    def decide(
        self,
        prediction: GraphPrediction,
        balance: float | None = None,
        task: str = "predcls",
        detector: str | None = None,
    ) -> GraphPrediction:
        """Return the prediction with `predicates`, `scores` and `confidence`.

        Under the task and detector of a calibrator, it also has `match_probability`, by which it
        is reranked; and if that is certified at this balance, `accepted`.
        """
        balance = self.balance if balance is None else balance
        utilities = predicate_utilities(self.counts.predicate_counts, balance)
        own, certificate = (
            self.calibrator(task, detector),
            self.certificate(task, detector, balance),
        )
        suppress = self.rel_nms and task != "sgdet"
        if not (balance or suppress or self.calibrators):
            return prediction.decided()
        result = self._checked(prediction)
        result.match_probability = np.empty(0) if own else None
        result.accepted = np.empty(0, bool) if certificate else None
        if not len(result.pairs):
            return result.decided()

        if balance or suppress:
            values = result.probs * utilities
            result.predicates = relation_nms(result, values) if suppress else values.argmax(axis=1)
            result.scores = result.confidence = None
        result = result.decided()
        chosen = np.asarray(result.predicates)
        if self.calibrators:
            calibrator = own or self.calibrators[0]
            result.confidence, match = calibrator.predict(result, self.counts, chosen, balance)
            if own:
                result.scores = result.match_probability = match
        result.scores = result.scores * utilities[chosen]
        if certificate:
            result.accepted = certificate.accepts(match) & likely_triplets(result)
        return result

    def certify(
        self,
        truth: Iterable[SceneGraph],
        predictions: Iterable[GraphPrediction],
        accuracy: float,
        level: float = 0.9,
        task: str = "predcls",
        detector: str | None = None,
        balance: float | None = None,
    ) -> Certificate:
        """Find and keep the `match_probability` above which `accuracy` of triplets match.

        The images are the independent draws. Neither the network nor the calibrator may have
        seen them.
        """
        if (own := self.calibrator(task, detector)) is None:
            raise SettingError("No calibrator is fitted for this task and detector. Fit one first.")

        def rows() -> Iterator[Array]:
            for image, (graph, raw) in enumerate(zip(truth, predictions, strict=True)):
                decided = self.decide(raw, balance, task, detector)
                right = matching_triplets(graph, decided, task)
                table = np.c_[decided.match_probability, right, np.full(len(right), image)]
                yield table[likely_triplets(decided)]

        table = np.vstack([np.empty((0, 3)), *rows()])
        if not len(table):
            raise DataError("No triplet is likely to match, so there is nothing to certify.")
        own.certificate = certify_threshold(table[:, 0], table[:, 1], accuracy, level, table[:, 2])
        own.certified_balance = self.balance if balance is None else balance
        return own.certificate

    def _checked(self, prediction: GraphPrediction) -> GraphPrediction:
        predicates = len(self.counts.predicate_counts)
        if len(prediction.pairs) and prediction.probs.shape[1] != predicates:
            raise DataError(
                f"The predictions score {prediction.probs.shape[1]} predicates, but the training "
                f"counts have {predicates}. Give both the same vocabulary."
            )
        return copy(prediction)
