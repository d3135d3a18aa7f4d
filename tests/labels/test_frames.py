"""pandas, polars and scikit-learn's own tools."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import KFold, cross_val_score

from calibrant import load
from calibrant.errors import CalibrantWarning
from calibrant.labels import BinaryRelevance, train

TEXTS = ["a tall oak", "one low fir", "oak and fir"] * 8
SETS = [["oak"], ["fir"], ["fir", "oak"]] * 8
FLAGS = {name: [int(name in names) for names in SETS] for name in ("fir", "oak")}
CLASSES = ["tall", "low", "both"] * 8

libraries = pytest.mark.parametrize("library", [pd, pl])


def model():
    return BinaryRelevance(C=100, scale=True)


@libraries
def test_series_of_texts_sets_and_classes(library):
    texts = library.Series(TEXTS)
    for given, expected in [(SETS, SETS), (CLASSES, CLASSES)]:
        for Y in (library.Series(given), library.DataFrame({"y": given})):
            assert list(model().fit(texts, Y).predict(texts)) == expected
        with pytest.warns(CalibrantWarning, match="1 of 24 rows is not labelled"):
            fitted = model().fit(texts, library.Series([None, *given[1:]]))
        assert list(fitted.predict(texts)) == expected


@libraries
def test_a_frame_of_flags_comes_back_in_kind(library, tmp_path):
    X, Y = library.DataFrame({"text": TEXTS}), library.DataFrame(FLAGS)
    model().fit(X, Y).save(tmp_path / "model")
    assert load(tmp_path / "model").predict(X).equals(Y)


@libraries
def test_train_takes_a_frame_as_it_takes_a_file(library):
    frame = library.DataFrame({"id": range(24), "text": TEXTS, "tags": SETS})
    fitted = train(frame, "br")
    assert (fitted.layout.features, fitted.classes_.tolist()) == (["text"], ["fir", "oak"])
    assert fitted.score(TEXTS, SETS) == 1


def test_cross_validation_of_lists_of_names():
    assert cross_val_score(model(), TEXTS, SETS, cv=KFold(2)).tolist() == [1, 1]


def test_two_labels_are_not_scored_as_two_classes():
    X = np.random.default_rng(0).normal(size=(60, 3))
    Y = (X[:, :2] + X[:, 2:] ** 3 > 0).astype(int)
    fitted = model().fit(X, Y)
    assert get_scorer("roc_auc")(fitted, X, Y) == roc_auc_score(Y, fitted.predict_proba(X))
