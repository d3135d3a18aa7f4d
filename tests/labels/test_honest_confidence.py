"""The default's confidence, against data whose true probabilities are known."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from calibrant.labels import BinaryRelevance, BRRerank
from calibrant.labels.features.text import TextFeatures
from calibrant.labels.rerank import features
from calibrant.labels.rerank.folding import as_if_prepared_on

NEW_ROWS = 500
SIGNALS = {"none": 0, "weak": 0.6, "strong": 4}


def draw(kind, labels, signal, rows, seed):
    """Return the training rows and their labels, then new rows and their labels' true chances."""
    random, total = np.random.default_rng([seed, labels, rows]), rows + NEW_ROWS
    if kind == "numbers":
        X = random.normal(size=(total, 8))
        scores = X @ random.normal(size=(8, labels))
    else:
        shares = 1 / np.arange(3, 603)
        chosen = random.choice(600, (total, 12), p=shares / shares.sum())
        words = np.array(["".join(random.choice(list("abcdefghij"), 6)) for _ in shares])
        X = [" ".join(row) for row in words[chosen]]
        effects = random.normal(size=(600, labels)) * (random.random((600, 1)) < 0.2)
        scores = effects[chosen].sum(axis=1)
    standard = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    chances = expit(SIGNALS[signal] * standard - (2.5 if labels > 3 else 0))
    Y = random.random(chances.shape) < chances
    return X[:rows], Y[:rows], X[rows:], chances[rows:]


def accuracy(sets, chances):
    return np.where(sets, chances, 1 - chances).prod(axis=1).mean()


@pytest.mark.parametrize(
    ("kind", "labels", "signal", "rows"),
    [
        *product(["numbers", "text"], [1, 3, 12], SIGNALS, [300]),
        *product(["text"], [1, 12], SIGNALS, [2000]),
        ("numbers", 3, "weak", 2000),
    ],
)
def test_confidence_is_near_accuracy_and_accuracy_near_plain_regression(kind, labels, signal, rows):
    """The share of heads in 300 tosses is itself 3 points off, so few rows are drawn thrice."""
    found = []
    for seed in range(3 if rows < 1000 else 1):
        X, Y, new, chances = draw(kind, labels, signal, rows, seed)
        sets, confidence = BRRerank().fit(X, Y).predict_with_confidence(new)
        plain = BinaryRelevance(C=10, scale=True).fit(X, Y).predict(new)
        found.append([confidence.mean(), accuracy(sets, chances), accuracy(plain, chances)])
    claimed, ours, plain = np.mean(found, axis=0)
    assert claimed == pytest.approx(ours, abs=0.04)
    assert ours > plain - 0.015


@pytest.mark.parametrize("kind", ["numbers", "text"])
def test_each_feature_is_alike_out_of_fold_and_for_new_rows(kind, monkeypatch):
    described, describe = [], features.Describer.__call__

    def recording(*arguments):
        described.append(describe(*arguments))
        return described[-1]

    monkeypatch.setattr(features.Describer, "__call__", recording)
    X, Y, new, _ = draw(kind, 2, "weak", 600, seed=0)
    BRRerank().fit(X, Y).predict(new)
    out_of_fold, final = np.vstack(described[:-1]), described[-1]
    shift = np.abs(final.mean(axis=0) - out_of_fold.mean(axis=0))
    assert np.all(shift <= 0.5 * out_of_fold.std(axis=0) + 1e-6)


def test_held_out_texts_get_nearly_the_features_that_new_texts_would():
    texts = draw("text", 1, "none", 200, seed=0)[0]
    fitted = np.arange(200) >= 40
    X, exact = TextFeatures.fit(texts)(texts), TextFeatures.fit(texts[40:])(texts)
    errors = []
    for found in (X, as_if_prepared_on(X, fitted)):
        errors.append(abs(found[:40] @ found[40:].T - exact[:40] @ exact[40:].T).mean())
    assert found.nnz == exact.nnz < X.nnz and errors[1] < errors[0] / 2


def test_measurements_and_categories_keep_their_values_in_a_fold():
    random = np.random.default_rng(0)
    kept = np.column_stack([random.normal(size=100), 0.4 * (np.arange(100) % 3 == 0)])
    words = random.random((100, 200)) * (random.random((100, 200)) < 0.03)
    X = sparse.csr_array(np.hstack([kept, words]), dtype=np.float32)
    found = as_if_prepared_on(X, np.arange(100) >= 20)
    assert (found[:, :2] != X[:, :2]).nnz == 0 and (found[:, 2:] != X[:, 2:]).nnz > 0


def test_a_group_is_never_split_between_folds():
    """Each customer has a signature and a random set, so only split groups reward memorising."""
    random = np.random.default_rng(0)
    customers = np.repeat(np.arange(100), 4)
    X = random.normal(size=(100, 10))[customers] + random.normal(0, 0.3, (400, 10))
    Y = (random.random((100, 2)) < 0.5)[customers]
    grouped = BRRerank().fit(X, Y, groups=customers)
    misled = BRRerank().fit(X, Y)
    assert grouped.predict_sets(X)[1].mean() < 0.6 < misled.predict_sets(X)[1].mean()
