"""Temperature scaling (Guo et al. 2017), fitted on the validation images' annotated pairs.

Only the shares among predicates are scaled. The chance that a pair is related stays as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from calibrant.arrays import Floats
from calibrant.calibration import TemperatureCalibrator
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.learning.study import Method, Study
from calibrant.graphs.metrics.evaluation import Evaluator
from calibrant.graphs.nn.network import Network
from calibrant.store import storable


@storable("predicate-temperature")
@dataclass(eq=False)
class Temperature:
    temperature: float

    def __call__(self, prediction: GraphPrediction) -> GraphPrediction:
        related = np.asarray(prediction.predicate_probs).sum(1, keepdims=True)
        shares = softmax(_logits(prediction) / self.temperature, axis=1)
        return replace(prediction, predicate_probs=related * shares)


def fit_temperature(study: Study, networks: Sequence[Network]) -> Temperature:
    logits, targets = [], []
    validation = study.validation
    for truth, prediction in zip(validation.truth, validation.predict(networks), strict=True):
        samples = Evaluator(study.settings.task).add_all([truth], [prediction]).samples()
        known = samples.true < len(study.counts.predicate_counts)
        logits.append(_logits(prediction)[samples.pair[known]])
        targets.append(samples.true[known])
    if not sum(map(len, targets)):  # No detection matched an annotation.
        return Temperature(1.0)
    calibrator = TemperatureCalibrator().fit(np.vstack(logits), np.concatenate(targets))
    return Temperature(float(calibrator.temperature_))


def _logits(prediction: GraphPrediction) -> Floats:
    return np.asarray(np.log(np.asarray(prediction.predicate_probs, np.float64).clip(min=1e-40)))


METHOD = Method(adjust=fit_temperature)
