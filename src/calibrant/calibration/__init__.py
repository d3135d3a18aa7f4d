"""Measure and repair confidences, and turn them into decisions. Arrays only.

Figures are in `calibrant.calibration.plots`.
"""

from calibrant.calibration.bins import Bins, ClassBins, reliability
from calibrant.calibration.boosting import BoostedCalibrator
from calibrant.calibration.breakdown import Slice, by_class, by_frequency
from calibrant.calibration.calibrators import (
    BetaCalibrator,
    ClasswiseCalibrator,
    IsotonicCalibrator,
    PlattCalibrator,
    TemperatureCalibrator,
)
from calibrant.calibration.certify import Certificate, certify_threshold
from calibrant.calibration.coverage import CoverageCurve, coverage_at, coverage_curve
from calibrant.calibration.drift import DriftCheck
from calibrant.calibration.metrics import (
    alignment,
    ece,
    mece,
    mse,
    nll,
    sharpness,
    summarize,
    uncertainty,
)
from calibrant.calibration.noise import binomial_interval, ece_noise, intervals

__all__ = [
    "BetaCalibrator",
    "Bins",
    "BoostedCalibrator",
    "Certificate",
    "ClassBins",
    "ClasswiseCalibrator",
    "CoverageCurve",
    "DriftCheck",
    "IsotonicCalibrator",
    "PlattCalibrator",
    "Slice",
    "TemperatureCalibrator",
    "alignment",
    "binomial_interval",
    "by_class",
    "by_frequency",
    "certify_threshold",
    "coverage_at",
    "coverage_curve",
    "ece",
    "ece_noise",
    "intervals",
    "mece",
    "mse",
    "nll",
    "reliability",
    "sharpness",
    "summarize",
    "uncertainty",
]
