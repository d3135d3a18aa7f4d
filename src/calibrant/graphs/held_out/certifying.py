"""Calibrate and certify a system, each on images that are new to it."""

from copy import copy
from dataclasses import replace
from itertools import compress

import numpy as np

from calibrant.arrays import Bools
from calibrant.errors import DataError, SettingError, warn
from calibrant.graphs.data.copies import copy_groups
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.decisions import Decider
from calibrant.graphs.decisions.rule import Rule
from calibrant.graphs.decisions.system_calibrator import SystemCalibrator
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.held_out.paired import PairedPredictions
from calibrant.promises import Attempt, Check


def calibrate(paired: PairedPredictions, seed: int = 0) -> None:
    """Fit the decider's calibrator for the origin of these predictions."""
    decider = paired.needed_decider()
    standing = _standing_balances(decider, paired)
    decider.calibrate(paired.examples(_new_images(paired)), paired.origin, seed)
    _warn_of_void(standing - _standing_balances(decider, paired))


def calibrate_system(
    predictions: Predictions,
    truth: GraphDataset,
    train: GraphDataset,
    task: str | None = None,
    seed: int = 0,
) -> SystemCalibrator:
    """Fit a calibrator on the predictions of another system, which learned from `train`."""
    calibrate(paired := PairedPredictions.of_file(predictions, truth, task, train), seed)
    names = predictions.classes, predictions.predicates
    return SystemCalibrator(*names, paired.origin.task, paired.needed_decider())


def certify(
    paired: PairedPredictions,
    accuracy: float,
    level: float = 0.9,
    balance: float | None = None,
    seed: int = 0,
) -> Attempt:
    """Certify on images that neither the system nor its calibrator has learned from.

    If the calibrator is missing, or knows most of these images, half of them go to fit one. That
    takes an earlier calibrator's place only if it wins a promise.
    """
    decider, usable = paired.needed_decider(), _new_images(paired)
    rule, fresh = decider.rule(paired.origin, balance), usable & ~paired.calibrated_on()
    if rule.judged:
        raise SettingError(
            "Its confidence is the chance that a person agrees, which annotations cannot test. "
            "Certify it with `calibrant review update`, or first go back to annotations with "
            "`calibrant graphs calibrate`."
        )
    if rule.calibrated and 2 * fresh.sum() >= usable.sum():
        if known := int((usable & ~fresh).sum()):
            warn(f"{known:,} images are left out, since the calibrator has learned from them.")
        return decider.attempt(paired.examples(fresh), rule, accuracy, level)

    reason = "has learned from these images" if rule.calibrated else f"is missing for {rule.origin}"
    warn(f"The calibrator {reason}. Half of the images fit one, and half certify it.")
    fresh = _half_of(usable, paired.truth, seed)
    refitted = replace(decider, promises=copy(decider.promises))
    refitted.calibrate(paired.examples(usable & ~fresh), paired.origin, seed)
    new_rule = refitted.rule(paired.origin, balance)
    certificate = refitted.attempt(paired.examples(fresh), new_rule, accuracy, level).certificate
    attempt = Attempt(certificate, _check_earlier(paired, rule, usable))
    if certificate.certified or not rule.calibrated:
        standing = _standing_balances(decider, paired)
        decider.calibrators, decider.promises = refitted.calibrators, refitted.promises
        _warn_of_void(standing - _standing_balances(decider, paired))
    else:
        decider.promises.record(attempt, rule.coverage)
    return attempt


def _new_images(paired: PairedPredictions) -> Bools:
    truth, seen = paired.truth, paired.trained_on
    if truth.predicted:
        raise DataError(
            f"{truth.path}: its relations have a model's scores and confidences, and a model's own "
            "output proves nothing. Give annotated images. If a person has checked every triplet, "
            "the accepted ones too, remove those fields."
        )
    if not any(len(graph.relations) for graph in compress(truth, ~seen)):
        raise DataError(
            f"{truth.path}: the model was trained on these images, or on near copies of them, so "
            "its confidence in them says nothing of new ones. Give held-out images."
        )
    if seen.any():
        warn(
            f"{seen.sum():,} images are left out, since the model was trained on them or on copies."
        )
    return ~seen


def _half_of(usable: Bools, truth: GraphDataset, seed: int) -> Bools:
    """Draw half of the usable images, each together with its copies."""
    groups = copy_groups(truth.graphs)
    drawn = np.random.default_rng(seed).permutation(np.unique(groups[usable]))[::2]
    return usable & np.isin(groups, drawn)


def _check_earlier(paired: PairedPredictions, rule: Rule, usable: Bools) -> Check | None:
    """Images that the calibrator knows flatter its promise, so they can still disprove it."""
    if not (rule.promise and rule.promise.certificate.certified):
        return None
    outcomes = rule.outcomes(paired.examples(usable))
    return (
        rule.promise.check(outcomes)
        if outcomes
        else Check(rule.promise.certificate, 1, 0, 0, False)
    )


def _standing_balances(decider: Decider, paired: PairedPredictions) -> set[float]:
    """Return the balances at which a promise holds for this origin."""
    balances = (entry.coverage.scope.get("balance") for entry in decider.promises.entries)
    rules = [decider.rule(paired.origin, at) for at in balances if isinstance(at, int | float)]
    return {rule.balance for rule in rules if rule.promise and rule.promise.certificate.certified}


def _warn_of_void(balances: set[float]) -> None:
    for balance in sorted(balances):
        warn(f"The new calibrator voids the promise at --balance {balance:g}. Certify it again.")
