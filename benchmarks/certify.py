"""Certified thresholds: how often the promise fails, and how much is accepted beside MAPIE.

CALIBRANT_DATA=... python benchmarks/certify.py [validity] [mapie]
"""

import sys
import warnings

import numpy as np
from label_data import load, print_header, print_row
from mapie.risk_control import BinaryClassificationController
from scipy.special import expit, logit

from calibrant import labels
from calibrant.calibration import certify_threshold, coverage_at
from calibrant.calibration.sequence import Ranking, lowest_threshold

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
            rankings = (
                Ranking.of(confidence(u), rng.random(rows) < chance(u), None) for u in draws
            )
            cuts = np.array([lowest_threshold(ranking, 0.8, 0.9) for ranking in rankings])
            accepted = np.searchsorted(-values, -cuts, "right")
            failed = (accepted > 0) & (accuracy[accepted - 1] < 0.8)
            cells.append(f"{failed.mean():.1%} / {accepted.mean() / len(everyone):.1%}")
        print_row(name, *cells)

    print_header("Images", "Correlation", "Failed, with groups", "Failed, without")
    for images, correlation in ((50, 0.5), (500, 0.1), (500, 0.5), (500, 0.9)):
        rng, failed = np.random.default_rng(0), []
        for _ in range(DRAWS):
            image = np.repeat(np.arange(images), rng.geometric(1 / 8, images))
            chance = rng.beta(*np.array([0.799, 0.201]) * (1 / correlation - 1), images)
            rows = rng.random(len(image)), rng.random(len(image)) < chance[image]
            cuts = (lowest_threshold(Ranking.of(*rows, g), 0.8, 0.9) for g in (image, None))
            failed.append([cut <= 1 for cut in cuts])
        print_row(images, correlation, *(f"{share:.1%}" for share in np.mean(failed, 0)))


def mapie_threshold(confidence, correct):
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
    for part in sys.argv[1:] or ("validity", "mapie"):
        {"validity": validity, "mapie": mapie}[part]()
