"""Certified thresholds: how often the promise fails, and how much is accepted beside MAPIE.

CALIBRANT_DATA=... python benchmarks/certify.py [validity] [groups] [mapie]
"""

import sys
import warnings
from itertools import product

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
KINDS_OF_GROUPS = (
    "triplets",
    "replies",
    "templates",
    "very unequal",
    "large are worse",
    "rare giants are worse",
)
DATA = ("bibtex", "ohsumed", "goemotions", "cooking", "enron", "medical", "yeast", "emotions")
MAPIE_TESTS = ("bonferroni_holm", "split_fixed_sequence", 1, 3, 10)
MAPIE_GRIDS = [(top, step) for top in (0.75, 0.8, 0.85, 0.9, 0.99) for step in (0.01, 0.04)]
LOWEST_THRESHOLD = 0.45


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
    """Return confidence, correct and group. The last two kinds are not calibrated."""
    sizes = {
        "triplets": rng.integers(1, 11, groups),
        "replies": rng.geometric(0.6, groups),
        "templates": np.where(rng.random(groups) < 0.03, 40, 1),
        "very unequal": np.minimum(1 + rng.pareto(1.1, groups), 300).astype(int),
        "large are worse": np.where(rng.random(groups) < 0.04, 15, 1),
        "rare giants are worse": rng.zipf(2.2, groups).clip(max=500),
    }[kind]
    group = np.repeat(np.arange(groups), sizes)
    confidence = rng.random(len(group)) if kind == "triplets" else rng.random(groups)[group]
    chance = confidence * np.where((kind == "large are worse") & (sizes[group] > 1), 0.75, 1)
    if kind == "rare giants are worse":
        chance = np.where(sizes[group] > 10, 0.45, 0.95)
    return confidence, rng.random(groups)[group] < chance, group


def groups():
    print_header("Groups", "Count", "Failed / accepted", "If taken as independent")
    for kind in KINDS_OF_GROUPS:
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


def mapie_threshold(confidence, correct, test, grid):
    """`test` is one of MAPIE's by name, or the number of starts of its fixed sequence."""
    from mapie.risk_control import BinaryClassificationController
    from mapie.risk_control.fwer_control import FWERFixedSequenceTesting

    top, step = grid
    controller = BinaryClassificationController(
        lambda column: np.hstack([1 - column, column]),
        "precision",
        0.8,
        confidence_level=0.9,
        list_predict_params=np.arange(top, LOWEST_THRESHOLD, -step)[::-1],
        fwer_method=test if isinstance(test, str) else FWERFixedSequenceTesting(test),
    )
    column, right = confidence[:, None], correct.astype(int)
    if test == "split_fixed_sequence":
        third = len(right) // 3
        controller.learn_fixed_sequence_order(column[:third], right[:third], np.logspace(-6, 0, 13))
        column, right = column[third:], right[third:]
    return controller.calibrate(column, right).valid_predict_params.min(initial=np.inf)


def mapie():
    """MAPIE's settings are chosen in hindsight: for each data set, and then once for them all."""
    settings, shares, rows = list(product(MAPIE_TESTS, MAPIE_GRIDS)), {}, {}
    for name in DATA:
        train, test = load(name)
        found = labels.evaluate(labels.train(train), test)
        confidence, correct = found.confidence, found.correct
        rng, accepted = np.random.default_rng(0), []
        for _ in range(SPLITS):
            known, new = np.array_split(rng.permutation(len(correct)), 2)
            half = confidence[known], correct[known]
            theirs = (mapie_threshold(*half, *setting) for setting in settings)
            cuts = certify_threshold(*half).threshold, *theirs
            accepted.append([np.mean(confidence[new] >= cut) for cut in cuts])
        shares[name] = 100 * np.mean(accepted, axis=0)
        rows[name] = f"{len(known):,}", f"{100 * coverage_at(confidence, correct):.1f}"
    shared = np.argmax(sum(shares.values())[1:])
    print(f"MAPIE's best for them all: {settings[shared]}")
    print_header("Data", "Rows", "Hindsight", "Calibrant", "MAPIE, one", "MAPIE, own", "Which")
    for name, (ours, *theirs) in shares.items():
        cells = (f"{share:.1f}" for share in (ours, theirs[shared], max(theirs)))
        print_row(name, *rows[name], *cells, settings[np.argmax(theirs)])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ("validity", "groups", "mapie"):
        {"validity": validity, "groups": groups, "mapie": mapie}[part]()
