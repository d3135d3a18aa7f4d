"""From a network's probabilities to chosen predicates, confidences, and accept or review."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from calibrant.calibration import Certificate
from calibrant.errors import DataError, SettingError
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.decisions.balance import ADDED_COUNT, predicate_utilities
from calibrant.graphs.decisions.listing import ListingRules
from calibrant.graphs.decisions.origin import OWN_DETECTOR, Origin
from calibrant.graphs.decisions.rule import Rule, check_vocabulary
from calibrant.graphs.decisions.triplet_calibrator import TripletCalibrator
from calibrant.promises import Attempt, Coverage, Promises
from calibrant.store import digest, fields, storable

type Examples = Iterable[tuple[SceneGraph, GraphPrediction]]  # truth, and raw prediction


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
    promises: Promises = field(default_factory=Promises)
    added_count: float = ADDED_COUNT
    lowest_likely: float = 0.02  # No promise is about triplets with less confidence.
    # Without these, a pair is listed with one predicate.
    listing: ListingRules | None = field(default_factory=ListingRules)

    stored = fields.declare(
        counts=fields.nested(TrainingCounts, "predicates"),
        balance=fields.number(0, 1),
        rel_nms=bool,
        calibrators=fields.list_of(TripletCalibrator),
        promises=Promises,
        added_count=fields.number(1e-6, 1e6),
        lowest_likely=fields.number(0, 1),
        listing=ListingRules | None,
    )

    def fit(
        self,
        truth: Iterable[SceneGraph],
        predictions: Iterable[GraphPrediction],
        task: str = "predcls",
        detector: str | None = None,
        seed: int = 0,
        detector_weights: str | None = None,
    ) -> Self:
        """Fit a calibrator on images that the network has not learned from.

        It replaces any earlier one for this task and detector, whose promises are then void.
        """
        origin = Origin(task, detector, detector_weights)
        return self.calibrate(zip(truth, predictions, strict=True), origin, seed)

    def decide(
        self,
        prediction: GraphPrediction,
        balance: float | None = None,
        task: str = "predcls",
        detector: str | None = None,
    ) -> GraphPrediction:
        """Return the prediction with `predicates`, `scores` and `predicate_confidence`.

        Under the task and detector of a calibrator, it also has `confidence`, by which it is
        reranked; and if that is certified at this balance, `accepted`.
        """
        return self.rule(Origin(task, detector), balance)(prediction)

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
        """Find and keep the `confidence` above which `accuracy` of triplets match.

        The images are the independent draws. Neither the network nor the calibrator may have
        seen them. If none is found, an earlier promise stays, unless these images disprove it.
        """
        rule = self.rule(Origin(task, detector), balance)
        examples = zip(truth, predictions, strict=True)
        return self.attempt(examples, rule, accuracy, level).certificate

    def calibrator(self, origin: Origin) -> TripletCalibrator | None:
        """Return the calibrator that was fitted for just this task and detector."""
        return next((fitted for fitted in self.calibrators if fitted.holds_for(origin)), None)

    def calibrate(self, examples: Examples, origin: Origin, seed: int = 0) -> Self:
        checked = ((truth, check_vocabulary(raw, self.counts)) for truth, raw in examples)
        return self.adopt(TripletCalibrator.fit(checked, self.counts, origin, seed), origin)

    def adopt(self, new: TripletCalibrator, origin: Origin) -> Self:
        """Put it in the old one's place, since the first stands in for those that are missing."""
        replaced = [new if old.is_named_like(origin) else old for old in self.calibrators]
        self.calibrators = replaced if new in replaced else [*replaced, new]
        return self

    def rule(self, origin: Origin, balance: float | None = None, rel_nms: bool = False) -> Rule:
        """Settle how to decide, without changing the decider."""
        balance = self.balance if balance is None else balance
        rel_nms = (rel_nms or self.rel_nms) and origin.task != "sgdet"
        own = self.calibrator(origin)
        fingerprints = origin.fingerprints | ({"the calibrator": digest(own)} if own else {})
        if origin.detector_weights:
            fingerprints["the detector's weights"] = origin.detector_weights
        scope = {"task": origin.task, "detector": origin.detector}
        coverage = Coverage({**scope, "balance": balance, "rel_nms": rel_nms}, fingerprints)
        return Rule(
            origin,
            self.counts,
            balance,
            predicate_utilities(self.counts.predicate_counts, balance, self.added_count),
            rel_nms,
            own or next(iter(self.calibrators), None),
            self.lowest_likely,
            self.listing,
            coverage,
            self.promises.find(coverage),
        )

    def attempt(self, examples: Examples, rule: Rule, accuracy: float, level: float) -> Attempt:
        """Try for a promise about what one of its rules accepts."""
        if not rule.calibrated:
            raise SettingError("No calibrator is fitted for this task and detector. Fit one first.")
        if (outcomes := rule.outcomes(examples)) is None:
            raise DataError("No triplet is likely to match, so there is nothing to certify.")
        return self.promises.certify(outcomes, rule.coverage, accuracy, level)

    def what_is_missing(self, rule: Rule) -> str | None:
        """Say why one of its rules gives no confidence, or no decision, and how to get one."""
        origin = rule.origin
        if rule.calibrated:
            reason = self.promises.why_none(rule.coverage)
            return reason and f"decision is left out. {reason}"
        reason = f"it has not been calibrated for {origin}"
        if any(fitted.is_named_like(origin) for fitted in self.calibrators):
            reason = f"the weights of {origin.detector} have changed, which also voids any promise"
        option = f"--task {origin.task}"
        if origin.detector not in (None, OWN_DETECTOR):
            option = f"--detector {origin.detector if origin.detector_weights else 'DETECTIONS'}"
        return (
            f"confidence is left out, since {reason}. To get it, annotate some images and run: "
            f"calibrant graphs calibrate MODEL ANNOTATED {option}"
        )
