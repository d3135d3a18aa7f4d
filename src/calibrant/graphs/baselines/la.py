"""Logit adjustment (Menon et al. 2021) at test time, with Structured Sparse R-CNN's τ = 0.3."""

from dataclasses import dataclass, replace

import numpy as np

from calibrant.arrays import Ints
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.learning.study import Method
from calibrant.store import storable


@storable("logit-adjustment")
@dataclass(eq=False)
class LogitAdjustment:
    """Takes τ · log(share) from each predicate's logit, and leaves background's alone."""

    counts: Ints
    tau: float = 0.3

    def __call__(self, prediction: GraphPrediction) -> GraphPrediction:
        probs = np.asarray(prediction.predicate_probs, np.float64)
        background = (1 - probs.sum(1, keepdims=True)).clip(min=0)
        probs = probs * (self.counts.clip(min=1) / self.counts.sum()) ** -self.tau
        return replace(
            prediction, predicate_probs=probs / (probs.sum(1, keepdims=True) + background)
        )


METHOD = Method(adjust=lambda study, networks: LogitAdjustment(study.counts.predicate_counts))
