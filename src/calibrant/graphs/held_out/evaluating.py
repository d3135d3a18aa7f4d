"""Everything that `graphs evaluate` prints or plots, from one pass over the predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant.errors import warn
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.decisions.rule import UNIT, Rule, outcomes_of
from calibrant.graphs.held_out.paired import PairedPredictions
from calibrant.graphs.metrics.evaluation import DEPTHS, Evaluator
from calibrant.graphs.metrics.triplets import MarkedTriplets
from calibrant.promises import Check

CURVE = (0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1.0)


@dataclass
class GraphEvaluation:
    """`metrics` has every figure, as `graphs evaluate --json` prints them."""

    paired: PairedPredictions
    rule: Rule | None  # None for a file that came without training counts
    balance: float | None  # None where a file's own choices were judged
    evaluator: Evaluator
    metrics: dict[str, float]
    curve: dict[float, dict[str, float]]  # the metrics at other balances
    listed: MarkedTriplets  # of the default short lists, with each image's place in the truth
    promised: MarkedTriplets  # those that the promise was checked on
    check: Check | None

    @property
    def absent_predicates(self) -> int:
        """How many predicates have no annotation here, and so count as 0 in mR."""
        return int((self.evaluator.annotation_counts() == 0).sum())

    def by_predicate(self) -> dict[str, list[Any]]:
        """Return a table's columns. A predicate without annotations has no recall."""
        counts = self.evaluator.annotation_counts().tolist()
        names = self.paired.truth.predicates[: len(counts)]
        columns: dict[str, list[Any]] = {"predicate": names, "annotations": counts}
        for depth in DEPTHS:
            recalls = zip(self.evaluator.predicate_recalls(depth).tolist(), counts, strict=True)
            columns[f"R@{depth}"] = [recall if count else None for recall, count in recalls]
        return columns

    def what_is_missing(self) -> str | None:
        """Say why the triplets have no confidence or no decision, and how to get one."""
        if self.rule and self.rule.judged:
            return (
                "confidence is the chance that a person agrees. Annotations miss many such "
                "triplets, so they test neither it nor a promise. Spot checks do: see `calibrant "
                "review status`."
            )
        if self.rule and not self.paired.from_file:
            return self.paired.needed_decider().what_is_missing(self.rule)
        if "triplet_ece" in self.metrics:
            return None
        return (
            "These triplets have no confidence. Fit one on held-out images, and give it as "
            "--calibrator: calibrant graphs calibrate PREDICTIONS ANNOTATED --train FILE --out NAME"
        )

    def notes(self) -> list[str]:
        """Say what was evaluated, and what the figures alone do not show."""
        dial = "" if self.balance is None else f", at --balance {self.balance:g}"
        notes = [f"Evaluated {self.paired.origin}{dial}.", self.what_is_missing()]
        if absent := self.absent_predicates:
            notes.append(
                f"{absent:,} of {self.metrics['predicates']:,} predicates have no annotation "
                "here, and count as 0 in mR."
            )
        if self.check:
            advice = " Certify again before accepting more." * self.check.broken
            notes.append(self.check.verdict(UNIT) + advice)
        return [note for note in notes if note]


def evaluate_paired(
    paired: PairedPredictions,
    balance: float | None = None,
    rel_nms: bool = False,
    curve: Sequence[float] = (),
) -> GraphEvaluation:
    """Score the predictions at `balance`, and at each balance of `curve` if the input allows."""
    decider, origin = paired.decider, paired.origin
    if balance is not None or rel_nms:
        decider = paired.needed_decider()
    rule = decider.rule(origin, balance, rel_nms) if decider else None
    decide = _deciding(paired, rule, anew=balance is not None)
    evaluator = Evaluator(origin.task, rule.counts if rule else None, predicates=paired.predicates)
    others = {
        at: (
            _deciding(paired, decider.rule(origin, at, rel_nms), anew=True),
            Evaluator(origin.task, predicates=paired.predicates),
        )
        for at in curve
        if decider
    }
    order, tables = [], []
    for index, raw in paired.raw():
        graph, decided = paired.truth[index], decide(raw)
        evaluator.add(graph, decided)
        order.append(index)
        if rule and rule.promise:
            tables.append(rule.mark(graph, decided, index))
        if raw.predicate_probs is None and len(raw.pairs):
            others = {}
        for decide_otherwise, other in others.values():
            other.add(graph, decide_otherwise(raw))

    metrics, promised, check = evaluator.metrics(), MarkedTriplets.of(tables), None
    if rule and rule.judged:
        metrics.pop("triplet_ece", None)
    elif rule and rule.promise:
        promised = _without_training_images(promised, paired)
        outcomes = outcomes_of(promised, paired.truth.graphs)
        check = rule.promise.check(outcomes) if outcomes else None
        metrics["accepted_triplets"] = check.accepted if check else 0
        metrics |= check.metrics if check else {"promise_broken": 0}
    if rule and rule.rel_nms:
        metrics["rel_nms"] = True
    listed = evaluator.listed_triplets()
    return GraphEvaluation(
        paired,
        rule,
        rule.balance if rule and not paired.from_file else balance,
        evaluator,
        metrics,
        {at: other.metrics() for at, (_, other) in others.items()},
        replace(listed, image=np.array(order)[listed.image]),
        promised,
        check,
    )


def _deciding(
    paired: PairedPredictions, rule: Rule | None, anew: bool
) -> Callable[[GraphPrediction], GraphPrediction]:
    """A file's own choices stand until they are asked for `anew`, at some balance."""
    if rule is None:
        return lambda raw: raw
    return (lambda raw: rule(raw.undecided())) if paired.from_file and anew else rule


def _without_training_images(triplets: MarkedTriplets, paired: PairedPredictions) -> MarkedTriplets:
    """Training images could hide a broken promise. Alone, they can still disprove it."""
    if not (count := int(paired.trained_on.sum())):
        return triplets
    if len(new := triplets.of_images(~paired.trained_on)):
        warn(f"The promise is checked without {count:,} images that the model was trained on.")
        return new
    warn("The model was trained on these images, so they flatter it and its promise.")
    return triplets
