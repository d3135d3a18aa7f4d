"""Temperature scaling (Guo et al. 2017), fitted on the validation images' annotated pairs."""

from collections.abc import Sequence

import numpy as np

from calibrant.calibration import TemperatureCalibrator
from calibrant.graphs.decisions.adjustments import Temperature, predicate_logits
from calibrant.graphs.learning.study import Method, Study
from calibrant.graphs.metrics.evaluation import Evaluator
from calibrant.graphs.nn.network import RelationNetwork


def fit_temperature(study: Study, networks: Sequence[RelationNetwork]) -> Temperature:
    logits, targets = [], []
    validation = study.validation
    for truth, prediction in zip(validation.truth, validation.predict(networks), strict=True):
        samples = Evaluator(study.settings.task).add_all([truth], [prediction]).samples()
        known = samples.true < len(study.counts.predicate_counts)
        logits.append(predicate_logits(prediction)[samples.pair[known]])
        targets.append(samples.true[known])
    if not sum(map(len, targets)):  # No detection matched an annotation.
        return Temperature(1.0)
    calibrator = TemperatureCalibrator().fit(np.vstack(logits), np.concatenate(targets))
    return Temperature(float(calibrator.temperature_))


METHOD = Method(adjust=fit_temperature)
