"""What some methods do to a trained network's probabilities. `baselines/` fits them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from calibrant.arrays import Floats, Ints
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.store import fields, storable

Adjustment = Callable[[GraphPrediction], GraphPrediction]  # of a storable class


@storable("logit-adjustment")
@dataclass(eq=False)
class LogitAdjustment:
    """Takes τ · log(share) from each predicate's logit, and leaves background's alone."""

    counts: Ints
    tau: float = 0.3

    stored = fields.declare(counts=fields.array("int64", "predicates", low=0), tau=float)

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(self.counts.any(), "its counts are all 0")

    def __call__(self, prediction: GraphPrediction) -> GraphPrediction:
        probs = np.asarray(prediction.predicate_probs, np.float64)
        background = (1 - probs.sum(1, keepdims=True)).clip(min=0)
        probs = probs * (self.counts.clip(min=1) / self.counts.sum()) ** -self.tau
        return replace(
            prediction, predicate_probs=probs / (probs.sum(1, keepdims=True) + background)
        )


@storable("within-triplet-inference")
@dataclass(eq=False)
class WithinTripletInference:
    """Relabels each pair by p(r) · P(r | s, o) / P(r), and keeps its rank."""

    counts: TrainingCounts

    stored = fields.declare(counts=fields.nested(TrainingCounts, "classes", "predicates"))

    def __call__(self, prediction: GraphPrediction) -> GraphPrediction:
        probs = np.asarray(prediction.predicate_probs, np.float64)
        seen = self.counts.pair_counts(*prediction.labels[prediction.pairs].T)
        posterior = probs * seen / self.counts.predicate_counts.clip(min=1)
        posterior = np.where(posterior.any(1, keepdims=True), posterior, probs)
        posterior /= posterior.sum(1, keepdims=True).clip(min=1e-300)
        return replace(
            prediction,
            predicate_probs=posterior * probs.sum(1, keepdims=True),
            predicates=posterior.argmax(1),
            scores=prediction.decided().scores,
        )


@storable("predicate-temperature")
@dataclass(eq=False)
class Temperature:
    """Scales the shares among predicates. The chance that a pair is related stays as it was."""

    temperature: float

    stored = fields.declare(temperature=fields.number(1e-12, 1e12))

    def __call__(self, prediction: GraphPrediction) -> GraphPrediction:
        related = np.asarray(prediction.predicate_probs).sum(1, keepdims=True)
        shares = scipy.special.softmax(predicate_logits(prediction) / self.temperature, axis=1)
        return replace(prediction, predicate_probs=related * shares)


def predicate_logits(prediction: GraphPrediction) -> Floats:
    return np.asarray(np.log(np.asarray(prediction.predicate_probs, np.float64).clip(min=1e-40)))
