"""Inf (Biswas and Ji 2023): relabel pairs by p(r) · P(r | s, o) / P(r), and keep their ranks.

Its source also revises object labels outside PredCls, and can add counts from similar triplets.
Neither is done here.
"""

from dataclasses import dataclass, replace

import numpy as np

from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.learning.study import Method
from calibrant.store import storable


@storable("within-triplet-inference")
@dataclass(eq=False)
class WithinTripletInference:
    counts: TrainingCounts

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


METHOD = Method(adjust=lambda study, networks: WithinTripletInference(study.counts))
