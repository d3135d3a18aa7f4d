from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from calibrant.calibration import ece, mse
from calibrant.datasets import make_documents, true_set_probabilities
from calibrant.errors import DataError, SettingError
from calibrant.labels import BinaryRelevance, BRRerank, PosterRerank, SetReranker, evaluate
from calibrant.labels.metrics import exactly_right
from calibrant.labels.poster import SET_CALIBRATORS
from calibrant.labels.rerank.decoding import Remainder, best_f1
from calibrant.labels.rerank.neighbours import Neighbours
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.search import Candidates
from calibrant.labels.sets import as_sets, sizes


@pytest.fixture(scope="module")
def train():
    return make_documents(3000, seed=0, text=False)


@pytest.fixture(scope="module")
def test():
    return make_documents(4000, seed=1, text=False)


@pytest.fixture(scope="module")
def fitted(train):
    return BRRerank().fit(train.X, train.Y, train.label_names)


@pytest.fixture
def model(fitted):
    return fitted.set_params(decode="set", min_labels=0, max_labels=None)


def test_the_generator_knows_its_own_probabilities(model, test):
    guesses = model.predict(test.X)
    truth = true_set_probabilities(test.X, guesses)
    assert ece(truth, exactly_right(test.Y, guesses)) < 0.02


def test_confidence_follows_the_true_probability(model, test):
    sets, confidence = model.predict_with_confidence(test.X)
    truth = true_set_probabilities(test.X, sets)
    for fifth in np.array_split(np.argsort(confidence), 5):
        assert confidence[fifth].mean() == pytest.approx(truth[fifth].mean(), abs=0.05)


def test_reranking_beats_binary_relevance(model, train, test):
    plain = BinaryRelevance(C=10, scale=True).fit(train.X, train.Y).score(test.X, test.Y)
    poster = PosterRerank().fit(train.X, train.Y).score(test.X, test.Y)
    assert plain + 0.03 < poster < model.score(test.X, test.Y)


def test_set_calibrators_share_predictions_and_improve_on_the_product(model, train, test):
    found = {
        name: PosterRerank(name, k=1).fit(train.X, train.Y).predict_sets(test.X)
        for name in SET_CALIBRATORS
    }
    sets = found["uncalibrated"][0]
    assert all((other != sets).nnz == 0 for other, _ in found.values())
    correct = exactly_right(test.Y, sets)
    errors = {name: mse(confidence, correct) for name, (_, confidence) in found.items()}
    assert errors["reranker"] < errors["cardinality"] < errors["isotonic"] < errors["uncalibrated"]
    assert mse(model.confidence_in(test.X, sets), correct) < min(errors.values())


def test_label_probabilities_are_calibrated(model, test):
    chances, truth = model.predict_proba(test.X).ravel(), test.Y.toarray().ravel()
    assert ece(chances, truth) < 0.006
    assert ece(chances[chances > 0.2], truth[chances > 0.2]) < 0.03


def test_top_sets_are_distinct_ordered_and_start_with_the_prediction(model, test):
    X = test.X[:50]
    for listed, confidence in zip(model.predict_top(X, 4), model.predict_sets(X)[1], strict=True):
        chances = [chance for _, chance in listed]
        assert len({tuple(names) for names, _ in listed}) == 4
        assert chances == sorted(chances, reverse=True) and sum(chances) <= 1
        assert chances[0] == confidence


@pytest.mark.parametrize("decode", ["set", "f1"])
@pytest.mark.parametrize(("fewest", "most"), [(0, 0), (1, 1), (2, 3), (7, 9), (12, None)])
def test_sizes_stay_within_bounds(model, test, decode, fewest, most):
    model.set_params(decode=decode, min_labels=fewest, max_labels=most)
    found = sizes(model.predict(test.X[:200]))
    assert found.min() >= fewest and found.max() <= (12 if most is None else most)


def test_impossible_bounds_are_refused(model, test):
    with pytest.raises(SettingError, match="No set has 3 to 2 labels"):
        model.set_params(min_labels=3, max_labels=2).predict(test.X[:1])


def test_f1_decoding_trades_exact_sets_for_f1(model, test):
    exact = evaluate(model, test).metrics
    f1 = evaluate(model.set_params(decode="f1"), test).metrics
    assert f1["instance_f1"] > exact["instance_f1"] and f1["set_accuracy"] < exact["set_accuracy"]
    assert f1["ece"] < 0.04


def test_f1_decoding_equals_brute_force():
    every = np.array(list(product([0, 1], repeat=4)))
    totals = every.sum(axis=1)[:, None] + every.sum(axis=1)
    f1 = np.where(totals, 2 * (every @ every.T) / totals.clip(1), 1)
    chances = np.random.default_rng(0).dirichlet(np.full(16, 0.2), size=500)
    candidates = Candidates(as_sets(np.tile(every, (500, 1))), chances.ravel(), np.arange(501) * 16)
    remainder = Remainder(np.zeros(5), np.ones(2))
    found = best_f1(candidates, np.zeros((500, 4)), remainder, 0, 4).toarray() @ [8, 4, 2, 1]
    expected = chances @ f1
    assert expected[np.arange(500), found] == pytest.approx(expected.max(axis=1))


@pytest.mark.parametrize("estimator", [BRRerank, PosterRerank])
@pytest.mark.parametrize("copies", [1, 6])
def test_noise_gets_no_confidence_even_when_rows_repeat(estimator, copies):
    """A row that met itself, as a neighbour, in a prior or through a copy, would look sure."""
    random = np.random.default_rng(0)
    X = sparse.csr_array((random.random((500, 300)) < 0.05).astype(float))
    rows = np.tile(np.arange(300), copies)
    model = estimator().fit(X[rows], (random.random((300, 8)) < 0.5)[rows])
    assert model.predict_sets(X[300:])[1].mean() < 0.06


def test_dense_features_get_curved_boundaries():
    X = np.random.default_rng(0).normal(size=(900, 2)) * [1, 1000]
    Y = np.column_stack([X[:, 0] * X[:, 1] > 0, np.abs(X[:, 0]) < 0.7])
    assert BRRerank().fit(X[:600], Y[:600]).score(X[600:], Y[600:]) > 0.85


def test_neighbours_are_those_of_greatest_cosine(train, test):
    X, queries = as_rows(train.X[:300]), as_rows(test.X[:20])
    importance = np.linspace(0.5, 2, X.shape[1], dtype=np.float32)
    found, cosines = Neighbours.fit(X, importance)(queries, 5)
    exact = cosine_similarity(queries * importance, X * importance)
    assert np.take_along_axis(exact, found, axis=1) == pytest.approx(-np.sort(-exact)[:, :5])
    assert cosines == pytest.approx(-np.sort(-exact)[:, :5], rel=1e-5)


@pytest.mark.parametrize("estimator", [LinearSVC(), GaussianNB()])
def test_any_scikit_learn_classifier_can_be_the_first_stage(estimator, train, test):
    model = BRRerank(estimator).fit(train.X[:1000], train.Y[:1000])
    assert isinstance(model.scorer_.models[0], type(estimator))
    sets, confidence = model.predict_sets(test.X[:1000])
    correct = exactly_right(test.Y[:1000], sets)
    assert correct.mean() > 0.5 and ece(confidence, correct) < 0.08


def test_set_reranker_repairs_an_overconfident_model(train, test):
    chances = BinaryRelevance(C=10, scale=True).fit(train.X, train.Y).predict_proba(test.X)
    chances = expit(6 * logit(chances)).astype(np.float16)
    assert (chances == 0).any() and (chances == 1).any()
    model = SetReranker().fit(chances[:2000], test.Y[:2000])
    sets, confidence = model.predict_with_confidence(chances[2000:])
    correct = exactly_right(test.Y[2000:], sets)
    assert (
        correct.mean() > exactly_right(test.Y[2000:], as_sets(chances[2000:] > 0.5)).mean() + 0.05
    )
    assert ece(confidence, correct) < 0.04
    with pytest.raises(DataError, match="logits"):
        model.predict(np.full((1, 12), -3.0))


def test_set_reranker_matches_columns_by_name():
    cat = np.tile([0.9, 0.1], 20)
    table = pd.DataFrame({"p_dog": 1 - cat, "other": 7.0, "p_cat": cat})
    model = SetReranker().fit(table, [["cat"], ["dog"]] * 20)
    assert model.predict(table[["p_cat", "p_dog"]][:2]) == [["cat"], ["dog"]]
    with pytest.raises(DataError, match="'bird'"):
        SetReranker().fit(table, [["cat"], ["bird"]] * 20)
