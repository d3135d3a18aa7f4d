"""Certified thresholds: how often the promise fails, and how much is accepted beside MAPIE.

CALIBRANT_DATA=... python benchmarks/certify.py [validity] [groups] [mapie]
"""

import sys
import warnings

import numpy as np
from label_data import load, print_header, print_row
from scipy.special import expit, logit

from calibrant import labels
from calibrant.calibration import certify_threshold, coverage_at, coverage_curve
from calibrant.calibration.sequence import Ranking

DRAWS, SPLITS = 2000, 100
# Confidence, and the chance of being right, as functions of a uniform draw.
WORLDS = {
    "calibrated": (lambda u: u, lambda u: u),
    "over-confident": (lambda u: expit(3 * logit(u) + 2), lambda u: u),
    "tied": (lambda u: np.round(u, 1), lambda u: 0.59 + 0.25 * u),
    "non-monotone": (lambda u: u, lambda u: 0.79 - 0.2 * np.sin(6 * np.pi * u)),
    "useless": (lambda u: u, lambda u: np.full(u.shape, 0.799)),
}
DATA = ("bibtex", "ohsumed", "goemotions", "cooking", "enron", "medical", "yeast", "emotions")


def validity():
    sizes, everyone = (100, 1500, 10_000), (np.arange(200_000) + 0.5) / 200_000
    print_header("Scores", "Could accept", *(f"{rows:,} rows: failed / accepted" for rows in sizes))
    for name, (confidence, chance) in WORLDS.items():
        rng, values = np.random.default_rng(0), confidence(everyone)[::-1]
        accuracy = chance(everyone)[::-1].cumsum() / np.arange(1, len(everyone) + 1)
        usable = np.append(values[:-1] > values[1:], True) & (accuracy >= 0.8)
        cells = [f"{np.flatnonzero(usable).max(initial=0) / len(everyone):.1%}"]
        for rows in sizes:
            draws = (rng.random(rows) for _ in range(DRAWS))
            rankings = (Ranking.of(confidence(u), rng.random(rows) < chance(u)) for u in draws)
            cuts = np.array([ranking.lowest_threshold(0.8, 0.9) for ranking in rankings])
            accepted = np.searchsorted(-values, -cuts, "right")
            failed = (accepted > 0) & (accuracy[accepted - 1] < 0.8)
            cells.append(f"{failed.mean():.1%} / {accepted.mean() / len(everyone):.1%}")
        print_row(name, *cells)


def grouped_rows(rng, kind, groups):
    """Return confidence, correct and group. Only "large are worse" is not calibrated."""
    sizes = {
        "triplets": rng.integers(1, 11, groups),
        "replies": rng.geometric(0.6, groups),
        "templates": np.where(rng.random(groups) < 0.03, 40, 1),
        "very unequal": np.minimum(1 + rng.pareto(1.1, groups), 300).astype(int),
        "large are worse": np.where(rng.random(groups) < 0.04, 15, 1),
    }[kind]
    group = np.repeat(np.arange(groups), sizes)
    confidence = rng.random(len(group)) if kind == "triplets" else rng.random(groups)[group]
    chance = confidence * np.where((kind == "large are worse") & (sizes[group] > 1), 0.75, 1)
    return confidence, rng.random(groups)[group] < chance, group


def groups():
    print_header("Groups", "Count", "Failed / accepted", "If taken as independent")
    for kind in ("triplets", "replies", "templates", "very unequal", "large are worse"):
        rng = np.random.default_rng(0)
        everyone = coverage_curve(*grouped_rows(rng, kind, 1_000_000)[:2])
        for count in (300, 1500):
            draws = (grouped_rows(rng, kind, count) for _ in range(DRAWS // 2))
            cuts = np.array(
                [
                    [certify_threshold(*rows, groups=g).threshold for g in (group, None)]
                    for *rows, group in draws
                ]
            )
            at = np.searchsorted(-everyone.threshold, -cuts, "right") - 1
            failed = np.mean((at >= 0) & (everyone.accuracy[at] < 0.8), axis=0)
            accepted = np.mean((at >= 0) * everyone.coverage[at], axis=0)
            cells = (f"{a:.1%} / {b:.1%}" for a, b in zip(failed, accepted, strict=True))
            print_row(kind, f"{count:,}", *cells)


def mapie_threshold(confidence, correct):
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        lambda column: np.hstack([1 - column, column]), "precision", 0.8, confidence_level=0.9
    )
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(confidence[:, None], correct.astype(int))
    return controller.valid_predict_params.min(initial=np.inf)


def mapie():
    print_header("Data", "Rows to certify on", "In hindsight", "Calibrant", "MAPIE")
    for name in DATA:
        train, test = load(name)
        with warnings.catch_warnings(action="ignore"):
            found = labels.evaluate(labels.train(train), test)
        confidence, correct = found.confidence, found.correct
        rng, shares = np.random.default_rng(0), []
        for _ in range(SPLITS):
            known, new = np.array_split(rng.permutation(len(correct)), 2)
            rows = confidence[known], correct[known]
            cuts = certify_threshold(*rows).threshold, mapie_threshold(*rows)
            shares.append([np.mean(confidence[new] >= cut) for cut in cuts])
        cells = coverage_at(confidence, correct), *np.mean(shares, 0)
        print_row(name, f"{len(known):,}", *(f"{cell:.2%}" for cell in cells))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("validity", "groups", "mapie"):
        {"validity": validity, "groups": groups, "mapie": mapie}[part]()
