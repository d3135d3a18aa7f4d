"""What all estimators promise: the forms of X and Y, scikit-learn's conventions, and files."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import calibrant
from calibrant.datasets import make_documents
from calibrant.errors import CalibrantWarning, DataError
from calibrant.labels import BinaryRelevance, BRRerank, PosterRerank, SetReranker
from calibrant.labels.targets import decode_names

ESTIMATORS = [BinaryRelevance, BRRerank, PosterRerank]


@pytest.fixture(scope="module")
def data():
    return make_documents(200, labels=5, words=150, text=False)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_passes_scikit_learns_checks(estimator):
    results = check_estimator(estimator(), on_fail=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_works_in_a_pipeline_under_grid_search():
    documents = make_documents(300, labels=4)
    texts, Y = documents.X.values["text"], documents.Y.toarray()
    pipeline = make_pipeline(TfidfVectorizer(), BRRerank())
    search = GridSearchCV(pipeline, {"brrerank__max_labels": [0, 3]}, cv=2).fit(texts, Y)
    assert search.best_params_ == {"brrerank__max_labels": 3}
    assert search.best_score_ > 0.5


def test_every_form_of_y_gives_the_same_model_and_comes_back(data):
    dense, names = data.Y.toarray(), sorted(data.label_names)
    sets, confidence = BRRerank().fit(data.X, dense).predict_with_confidence(data.X)
    forms = {
        sparse.csr_array: lambda Y: Y.toarray(),
        sparse.csc_matrix: lambda Y: Y.toarray(),
        lambda Y: Y.astype(bool): lambda Y: Y,
        lambda Y: Y.tolist(): lambda Y: Y,
        lambda Y: pd.DataFrame(Y, columns=names): lambda Y: Y[names].to_numpy(),
        lambda Y: decode_names(sparse.csr_array(Y), names): lambda Y: [
            [name in row for name in names] for row in Y
        ],
    }
    for convert, restore in forms.items():
        found, found_confidence = (
            BRRerank().fit(data.X, convert(dense)).predict_with_confidence(data.X)
        )
        assert np.array_equal(restore(found), sets)
        assert np.array_equal(found_confidence, confidence)


def test_int8_with_200_columns_is_not_scrambled():
    Y = np.tile(np.eye(200, dtype=np.int8), (3, 1))
    assert np.array_equal(BinaryRelevance(C=100).fit(Y.astype(float), Y).predict(Y), Y)


@pytest.mark.parametrize(
    "Y", [["cat", "dog"] * 5, pd.Series(["a|b", "b"] * 5), np.full((10, 2), 0.5)]
)
def test_other_forms_of_y_are_refused_with_the_accepted_ones(Y):
    with pytest.raises(DataError, match=r"0/1 matrix.*list of names"):
        BRRerank().fit(np.eye(10), Y)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("labels", [1, 2])
def test_ten_rows_few_labels_and_empty_sets(estimator, labels):
    X = np.linspace(-3, 3, 10)[:, None]
    Y = np.repeat(X > 0, labels, axis=1)
    sets, confidence = estimator().fit(X, Y).predict_with_confidence([[-3], [3]])
    assert sets.tolist() == [[False] * labels, [True] * labels]
    assert ((confidence > 0.3) & (confidence <= 1)).all()


def test_too_few_rows_says_how_many_are_needed():
    with pytest.raises(DataError, match="at least 10 rows"):
        BRRerank().fit(np.eye(4), np.eye(4))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_labels_that_are_constant_or_in_one_fold_only(estimator, data):
    once = np.arange(200) == 7
    Y = np.column_stack([np.zeros(200), np.ones(200), once, data.Y.toarray()]).astype(int)
    chances = estimator().fit(data.X, Y).predict_proba(data.X[100:])
    assert np.ptp(chances[:, :2], axis=0).tolist() == [0, 0]
    assert chances[0, 0] < 0.01 and chances[0, 1] > 0.99 and chances[:, 2].mean() < 0.03


def test_an_unseen_label_counts_as_wrong_with_one_warning():
    model = BinaryRelevance(C=100).fit(np.eye(2), [["a"], ["b"]])
    with pytest.warns(CalibrantWarning, match=r"never saw.*new") as caught:
        assert model.score(np.eye(2), [["a", "new"], [" b"]]) == 0.5
    assert len(caught) == 1


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_same_seed_same_model_with_any_threads_and_no_global_state(estimator):
    data = make_documents(300, labels=40, text=False)
    state = np.random.get_state()[1].copy()
    one, two = (estimator(n_jobs=jobs).fit(data.X, data.Y) for jobs in (1, 2))
    assert np.array_equal(one.predict_proba(data.X), two.predict_proba(data.X))
    assert np.array_equal(one.predict_sets(data.X)[1], two.predict_sets(data.X)[1])
    assert np.array_equal(np.random.get_state()[1], state)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, SetReranker])
def test_saved_pickled_and_one_at_a_time_predictions_are_equal(estimator, data, tmp_path):
    X = data.X
    if estimator is SetReranker:
        X = BinaryRelevance(C=0.01).fit(X, data.Y).predict_proba(X)
    model = estimator().fit(X, data.Y)
    sets, confidence = model.predict_sets(X)
    model.save(tmp_path / "model")
    for copy in (calibrant.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_sets(X)[0] != sets).nnz == 0
        assert np.array_equal(copy.predict_sets(X)[1], confidence)
    singly = [model.predict_sets(X[[row]])[1][0] for row in range(20)]
    assert singly == pytest.approx(confidence[:20], abs=1e-6)
    many = model.predict_sets(X[np.arange(1200) % 200])[1]
    assert many == pytest.approx(np.tile(confidence, 6), abs=1e-6)


@pytest.mark.parametrize("X", [np.ones((40, 3)), [chr(0x4E00 + row) for row in range(40)]])
def test_features_that_say_nothing_give_the_commonest_set_at_its_rate(X):
    model = BRRerank().fit(X, [["a"], ["a"], ["a"], ["a", "b"]] * 10)
    (labels,), (confidence,) = model.predict_with_confidence(X[:1])
    assert labels == ["a"] and confidence == pytest.approx(0.75, abs=0.15)
