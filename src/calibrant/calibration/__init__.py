"""Measure and repair confidences, and turn them into decisions. Arrays only."""

from calibrant.calibration.bins import Bins, class_averaged_accuracy, reliability
from calibrant.calibration.boosting import BoostedCalibrator
from calibrant.calibration.calibrators import IsotonicCalibrator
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

__all__ = [
    "Bins",
    "BoostedCalibrator",
    "Certificate",
    "CoverageCurve",
    "DriftCheck",
    "IsotonicCalibrator",
    "alignment",
    "certify_threshold",
    "class_averaged_accuracy",
    "coverage_at",
    "coverage_curve",
    "ece",
    "mece",
    "mse",
    "nll",
    "reliability",
    "sharpness",
    "summarize",
    "uncertainty",
]
