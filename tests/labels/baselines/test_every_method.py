import itertools
import sys
from functools import cache

import numpy as np
import pytest

from calibrant import load
from calibrant.datasets.labels import make_documents
from calibrant.errors import MissingExtraError, SettingError
from calibrant.labels import BinaryRelevance
from calibrant.labels.baselines import BASELINES, OneVsRestSVM, base
from calibrant.labels.methods import make_method
from calibrant.labels.sets import keys

NEURAL = ["spen", "dvn", "pc"]
TRAIN, TEST = (make_documents(600, seed, labels=6, words=200, text=False) for seed in (0, 1))


def quick(name, epochs=3, n_jobs=1):
    return make_method(name, n_jobs=n_jobs, epochs=epochs if name in NEURAL else None)


@cache
def fitted(name):
    return quick(name).fit(TRAIN.X, TRAIN.Y)


@pytest.mark.parametrize("name", BASELINES)
def test_it_learns_and_is_surer_when_right(name):
    sets, confidence = fitted(name).predict_sets(TEST.X)
    correct = keys(sets) == keys(TEST.Y)
    commonest = np.unique(keys(TEST.Y), return_counts=True)[1].max() / len(TEST)
    assert correct.mean() > commonest + 0.1
    assert 0 <= confidence.min() <= confidence.max() <= 1
    assert confidence[correct].mean() > confidence[~correct].mean()


@pytest.mark.parametrize("name", BASELINES)
def test_a_saved_model_predicts_the_same_one_row_at_a_time(name, tmp_path):
    sets, confidence = fitted(name).predict_sets(TEST.X)
    fitted(name).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    for row in range(10):
        alone = loaded.predict_sets(TEST.X[[row]])
        assert keys(alone[0]) == keys(sets[[row]])
        assert alone[1] == pytest.approx(confidence[row], abs=1e-4)


@pytest.mark.parametrize("name", [name for name in BASELINES if name not in ("dvn", "pc")])
def test_threads_do_not_change_the_model(name):
    again = quick(name, n_jobs=2).fit(TRAIN.X, TRAIN.Y).predict_sets(TEST.X)
    assert (again[1] == fitted(name).predict_sets(TEST.X)[1]).all()


@pytest.mark.parametrize("name", BASELINES)
def test_ten_rows_with_constant_labels_and_empty_rows(name):
    X = np.arange(10.0)[:, None]
    for Y in (X > 4, np.hstack([X > 4, X < 0, X >= 0])):
        model = quick(name, epochs=1).fit(X, Y)
        sets, confidence = model.predict_with_confidence(X)
        assert sets.shape == Y.shape
        assert np.isfinite(confidence).all()
        if name not in NEURAL:
            assert (sets[[0, 9], 0] == [name == "svm" and Y.shape[1] == 1, 1]).all()


@pytest.mark.parametrize("name", ["pcc", "cbm", "crf", "rakel", "powerset"])
def test_joint_methods_learn_that_exactly_one_label_is_on(name):
    """Each of three labels is off more often than on, so BR predicts a set that never occurs."""
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(900, 5)), np.eye(3, dtype=bool)[rng.integers(3, size=900)]
    assert BinaryRelevance().fit(X, Y).predict(X).sum(1).mean() < 0.05
    assert (quick(name).fit(X, Y).predict(X).sum(1) == 1).mean() > 0.9


@pytest.mark.parametrize("name", ["2br", "dbr", "pcc", "cbm", "crf", "rakel", "powerset"])
def test_a_label_that_is_the_exclusive_or_of_two_others(name):
    corners = np.array(list(itertools.product([-1.0, 1.0], repeat=2)))
    rng = np.random.default_rng(0)
    X = rng.choice(corners, 800, p=[0.15, 0.2, 0.2, 0.45]) + rng.normal(0, 0.2, (800, 2))
    Y = np.column_stack([X > 0, (X[:, 0] > 0) ^ (X[:, 1] > 0)])
    assert BinaryRelevance().fit(X[:500], Y[:500]).score(X[500:], Y[500:]) < 0.87
    assert quick(name).fit(X[:500], Y[:500]).score(X[500:], Y[500:]) > 0.95


def test_given_settings_are_kept_and_the_others_searched():
    assert OneVsRestSVM(C=0.02).fit(TRAIN.X, TRAIN.Y).settings_ == {"C": 0.02}
    assert fitted("svm").settings_["C"] in (0.1, 0.3, 1, 3)
    with pytest.raises(SettingError, match="must be positive"):
        OneVsRestSVM(C=-1).fit(TRAIN.X, TRAIN.Y)


def test_the_rarest_features_go_when_the_weights_would_not_fit(monkeypatch):
    monkeypatch.setattr(base, "MAX_WEIGHTS", 6 * 150)
    model = OneVsRestSVM().fit(TRAIN.X, TRAIN.Y)
    assert model.scorer_.weights.shape == (150, 6)
    assert model.score(TEST.X, TEST.Y) > 0.7 * fitted("svm").score(TEST.X, TEST.Y)


def test_a_missing_torch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "calibrant.labels.baselines.neural.spen", raising=False)
    with pytest.raises(MissingExtraError, match=r"\[neural\]"):
        quick("spen").fit(TRAIN.X, TRAIN.Y)
