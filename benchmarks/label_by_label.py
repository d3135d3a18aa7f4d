"""Promises of precision and recall, explanations, and wrong labels, beside MAPIE and cleanlab.

CALIBRANT_DATA=... python benchmarks/label_by_label.py [validity] [mapie] [words] [cleanlab]
"""

import sys
import time
import warnings
from dataclasses import replace
from functools import cache, partial

import numpy as np
from label_data import load, print_header, print_row
from sklearn.metrics import average_precision_score
from tag_worlds import WORLDS, simulate

from calibrant import labels
from calibrant.labels.features import Preparer
from calibrant.labels.features.text import word_spans
from calibrant.labels.sets import as_sets
from calibrant.promises import TagOutcomes

DRAWS, SPLITS, SHARE = 2000, 100, 0.9
GRID = np.unique(np.r_[np.arange(0, 0.15, 0.002), np.arange(0, 1, 0.01)].round(3))


def validity():
    print_header("World", "Groups", "Precision: made", "broken", "Recall: made", "broken")
    cases = [(world, None, world.__name__.replace("_", " ")) for world in WORLDS]
    for world, column, name in [*cases, (WORLDS[0], 0, "calibrated, one label")]:
        # Enough for a promise to be made often, since one that is not made cannot break.
        groups = 2000 if column is not None or name.startswith("too") else 500
        found = [simulate(world, of, groups, DRAWS, column) for of in ("precision", "recall")]
        print_row(name, groups, *(f"{100 * share:.1f}" for share in np.ravel(found)))


@cache
def trained(name):
    train, test = load(name)
    return labels.train(train, n_jobs=1), test


def ours(outcomes, half):
    found = outcomes[half].certify(SHARE)
    return found.select(outcomes.chances, outcomes.held_back).toarray()


def theirs(chances, truth, risk):
    """Return MAPIE at several settings, each as a function of the rows to certify on."""
    from mapie.risk_control import MultiLabelClassificationController

    make = partial(MultiLabelClassificationController, lambda rows: chances[rows], risk)
    # Its risks for each row and threshold take long, and are the same in every split.
    risks = make(confidence_level=0.9, predict_params=GRID)
    risks = risks.compute_risks(np.arange(len(truth)), truth)._risks

    def listed(half, kept=slice(None), **settings):
        controller = make(confidence_level=0.9, predict_params=GRID[kept], **settings)
        controller._risks = risks[half][:, kept]
        return chances > controller.compute_best_predict_param().best_predict_param[0]

    if risk == "precision":
        # Fewer thresholds make its correction for many tests milder.
        grids = {"all": slice(None), "from 0.5": GRID >= 0.5, "7": np.isin(GRID, GRID[-50::8])}
        return {f"LTT, {name} thresholds": partial(listed, kept=at) for name, at in grids.items()}
    bounds = ("wsr", "bernstein", "hoeffding")
    return {
        f"RCPS, {b}": partial(listed, kept=GRID < 0.12, method="rcps", rcps_bound=b) for b in bounds
    }


def mapie():
    print_header("Data", "Promise", "Method", "Precision", "Recall", "Tags a row", "Short", "ms")
    for name in ("ohsumed", "goemotions"):
        model, test = trained(name)
        chances, truth, groups = (
            model.label_chances(test.X),
            test.Y.toarray(),
            model.groups_in(test),
        )
        rows = chances, test.Y, groups, model.reasons(test.X) != ""
        for measure in ("precision", "recall"):
            outcomes = TagOutcomes((measure, None), *rows, largest_set=model.largest_set_)
            methods = {"Calibrant": partial(ours, outcomes)}
            for method, certify in (methods | theirs(chances.toarray(), truth, measure)).items():
                found, started = [], time.process_time()
                for seed in range(SPLITS // 4 if "wsr" in method else SPLITS):  # It is slow.
                    half = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % 2 > 0
                    listed, true = certify(half)[~half], truth[~half]
                    hits = np.sum(listed * true)
                    found.append((hits / listed.sum(), hits / true.sum(), listed.sum(1).mean()))
                precision, recall, tags = np.nanmean(found, axis=0)
                short = np.mean(np.array(found)[:, int(measure == "recall")] < SHARE)
                shown = (
                    f"{100 * precision:.1f}",
                    f"{100 * recall:.1f}",
                    f"{tags:.2f}",
                    f"{short:.0%}",
                )
                took = 1000 * (time.process_time() - started) / len(found)
                print_row(name, measure, method, *shown, f"{took:.0f}")


def words():
    model, test = trained("ohsumed")
    texts, random = test.X.values["text"][:1000], np.random.default_rng(0)
    started = time.process_time()
    explained = labels.explain(model, texts)
    speed = len(texts) / (time.process_time() - started)
    columns, versions = [], {"Nothing": [], "Its three words": [], "Three others": []}
    for text, explanation in zip(texts, explained, strict=True):
        tokens = [text[start:stop] for start, stop in word_spans(text)]
        for label, named in explanation.items():
            own = {word.casefold() for word in named}
            rest = sorted({word.casefold() for word in tokens if word.isalnum()} - own)
            others = set(random.permutation(rest)[:3])
            columns.append(model.classes_.tolist().index(label))
            for version, gone in zip(versions.values(), (set(), own, others), strict=True):
                version.append(" ".join(word for word in tokens if word.casefold() not in gone))
    print_header("Deleted", "The label's mean probability")
    for name, version in versions.items():
        print_row(name, f"{model.predict_proba(version)[range(len(columns)), columns].mean():.3f}")
    print(f"\n{len(columns):,} labels; {speed:.0f} rows a CPU second, prediction included.")


def spoiled(truth, random):
    """Give a twentieth of the rows a wrong, a missing or an extra label. None is left empty."""
    given = truth.copy()
    for row in random.choice(len(truth), len(truth) // 20, replace=False):
        kind = random.choice(["wrong", "extra", "missing"][: 2 + (truth[row].sum() > 1)])
        if kind != "extra":
            given[row, random.choice(np.flatnonzero(truth[row]))] = False
        if kind != "missing":
            given[row, random.choice(np.flatnonzero(~truth[row]))] = True
    return given


def cleanlab():
    from cleanlab.multilabel_classification.rank import get_label_quality_scores

    print_header("Data", "Calibrant", "cleanlab", "cleanlab, by the worst label", "Mended")
    for name in ("ohsumed", "bibtex"):
        train, _ = load(name)
        truth, rows = train.Y.toarray() > 0, np.arange(len(train))
        given = spoiled(truth, np.random.default_rng(0))
        wrong = (given != truth).any(axis=1)
        found = labels.check_labels(replace(train, Y=as_sets(given), ids=rows), n_jobs=1)
        surprise = np.bincount(found["id"], found["surprise"], len(rows))
        names = np.array(train.label_names)
        first = list(zip(found["id"], found["likelier_labels"], strict=True))[: wrong.sum()]
        mended = np.mean([set(names[truth[at]]) == set(ours) for at, ours in first if wrong[at]])

        features, peers = Preparer.fit(train.X)(train.X), []
        lists = [np.flatnonzero(row).tolist() for row in given]
        for C in (3, 10, 30):
            chances = np.zeros(given.shape)
            for held in (rows % 5 == fold for fold in range(5)):
                fitted = labels.BinaryRelevance(C, tol=0.01).fit(features[~held], given[~held])
                chances[held] = fitted.predict_proba(features[held])
            quality = partial(get_label_quality_scores, lists, chances)
            worst = {"method": "exponential_moving_average", "alpha": 1}
            peers.append([-quality(), -quality(aggregator_kwargs=worst)])
        best = np.max([[average_precision_score(wrong, s) for s in both] for both in peers], axis=0)
        shares = average_precision_score(wrong, surprise), *best, mended
        print_row(name, *(f"{100 * share:.1f}" for share in shares))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"validity": validity, "mapie": mapie, "words": words, "cleanlab": cleanlab}
    for part in sys.argv[1:] or parts:
        parts[part]()
