"""Certified thresholds: how often the promise fails, and how much is accepted beside MAPIE.

CALIBRANT_DATA=... python benchmarks/certify.py [validity] [mapie]
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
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
FILES = {
    **{
        name: (f"{name}-train.arff", f"{name}-test.arff")
        for name in ("bibtex", "enron", "medical", "yeast", "emotions")
    },
    "ohsumed": ("train.csv.gz", "test.csv.gz"),
    "goemotions": ("train.jsonl.gz", "test.jsonl.gz"),
    "cooking": ("cooking.train", "cooking.valid"),
    "rcv1": ("train.svm.gz", "test.svm.gz"),
}


def validity():
    sizes, everyone = (100, 1500, 10_000), (np.arange(200_000) + 0.5) / 200_000
    print("| Scores | Could accept |", *(f"{rows:,} rows: failed / accepted |" for rows in sizes))
    print("|---" * 5 + "|")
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
        print(f"| {name} |", *(f"{cell} |" for cell in cells))

    print("\n| Images | Correlation | Failed, with groups | Failed, without |\n|---|---|---|---|")
    for images, correlation in ((50, 0.5), (500, 0.1), (500, 0.5), (500, 0.9)):
        rng, failed = np.random.default_rng(0), []
        for _ in range(DRAWS):
            image = np.repeat(np.arange(images), rng.geometric(1 / 8, images))
            chance = rng.beta(*np.array([0.799, 0.201]) * (1 / correlation - 1), images)
            rows = rng.random(len(image)), rng.random(len(image)) < chance[image]
            cuts = (lowest_threshold(Ranking.of(*rows, g), 0.8, 0.9) for g in (image, None))
            failed.append([cut <= 1 for cut in cuts])
        print(f"| {images} | {correlation} |", *(f"{s:.1%} |" for s in np.mean(failed, 0)))


def mapie_threshold(confidence, correct):
    controller = BinaryClassificationController(
        lambda column: np.hstack([1 - column, column]), "precision", 0.8, confidence_level=0.9
    )
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(confidence[:, None], correct.astype(int))
    return controller.valid_predict_params.min(initial=np.inf)


def mapie():
    print(
        "\n| Data | Rows to certify on | In hindsight | Calibrant | MAPIE |"
        + "\n"
        + "|---" * 5
        + "|"
    )
    for name, files in FILES.items():
        train, test = (Path(os.environ["CALIBRANT_DATA"], "labels", name, file) for file in files)
        model = labels.train(labels.read_dataset(train))
        with warnings.catch_warnings(action="ignore"):
            found = labels.evaluate(model, labels.read_dataset(test, like=model))
        confidence, correct = found.confidence, found.correct
        rng, shares = np.random.default_rng(0), []
        for _ in range(SPLITS):
            known, new = np.array_split(rng.permutation(len(correct)), 2)
            rows = confidence[known], correct[known]
            cuts = certify_threshold(*rows).threshold, mapie_threshold(*rows)
            shares.append([np.mean(confidence[new] >= cut) for cut in cuts])
        cells = coverage_at(confidence, correct), *np.mean(shares, 0)
        print(f"| {name} | {len(known):,} |", *(f"{cell:.1%} |" for cell in cells), flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("validity", "mapie"):
        {"validity": validity, "mapie": mapie}[part]()
