"""Shortlists: the default model where there are too many labels to weigh them all."""

import subprocess
import sys

import numpy as np
import pytest
from joblib import parallel_config
from scipy import sparse

from calibrant import load
from calibrant.errors import DataError, SettingError
from calibrant.labels import BinaryRelevance, BRRerank, SetReranker, memory
from calibrant.labels.ranking import ranking_metrics
from calibrant.labels.rerank import plans
from calibrant.labels.scorers.shortlist import ShortlistScorer, scorer
from calibrant.labels.sets import as_sets, keys
from calibrant.progress import watching_batches

LABELS, WORDS, TRAINING = 2500, 6000, 3000


def draw(rows, labels=LABELS):
    """A row has two labels from a long tail, a few of their eight words, and noise."""
    random = np.random.default_rng(0)
    shares = 1 / np.arange(20, labels + 20)
    tags = random.choice(labels, (rows, 2), p=shares / shares.sum())
    own = random.integers(WORDS, size=(labels, 8))[
        tags.repeat(4, axis=1), random.integers(8, size=(rows, 8))
    ]
    words = np.hstack([own, random.integers(WORDS, size=(rows, 6))])

    def matrix(columns, width):
        places = np.arange(rows).repeat(columns.shape[1]), columns.ravel()
        return sparse.csr_array((np.ones(columns.size), places), (rows, width))

    return matrix(words, WORDS), as_sets(matrix(tags, labels))


@pytest.fixture(scope="module")
def data():
    X, Y = draw(TRAINING + 2000)
    return X[:TRAINING], Y[:TRAINING], X[TRAINING:], Y[TRAINING:]


@pytest.fixture(scope="module")
def model(data):
    return BRRerank().fit(*data[:2])


def test_a_shortlist_ranks_as_well_as_regression_on_every_label(model, data):
    X, Y, new, truth = data
    plain = BinaryRelevance(C=100, scale=True).fit(X, Y)
    ours, theirs = (ranking_metrics(truth, m.label_chances(new)) for m in (model, plain))
    assert ours["P@1"] > theirs["P@1"] - 0.01 and ours["R@5"] > theirs["R@5"] - 0.01
    assert model.label_chances(new).nnz == 256 * new.shape[0]


def test_chances_and_confidence_are_calibrated(model, data):
    *_, new, truth = data
    chances, right = model.predict_proba(new).ravel(), truth.toarray().ravel()
    for low, high in [(0, 0.01), (0.01, 0.2), (0.2, 0.8), (0.8, 1)]:
        inside = (low < chances) & (chances <= high)
        assert chances[inside].sum() == pytest.approx(right[inside].sum(), rel=0.25)
    sets, confidence = model.predict_sets(new)
    assert confidence.mean() == pytest.approx(np.mean(keys(sets) == keys(truth)), abs=0.05)


def test_the_long_list_has_true_labels_that_the_shortlist_lacks(model, data):
    *_, new, truth = data
    short = model.scorer_.shortlist(model.prepare(new)).labels
    in_short = np.take_along_axis(truth.toarray(), short, axis=1).sum()
    assert truth.multiply(model.label_chances(new)).nnz > in_short


def test_every_way_to_ask_names_the_same_labels(model, data):
    new = data[2][:50]
    sets, confidence = model.predict_sets(new)
    listed = model.label_chances(new).tocoo()
    assert model.predict_proba(new)[listed.coords] == pytest.approx(listed.data)
    assert model.confidence_in(new, sets) == pytest.approx(confidence)
    assert [row[0][0] for row in model.predict_top(new, 2)] == sets.tolil().rows.tolist()
    decoded = model.with_settings(decode="f1").predict_sets(new)[0]
    assert decoded.multiply(sets).nnz > 0.8 * sets.nnz
    assert np.all(model.with_settings(min_labels=6).predict_sets(new)[0].sum(axis=1) >= 6)
    with pytest.raises(SettingError, match="labels are weighed"):
        model.with_settings(min_labels=500).predict(new)


def test_the_file_is_small_and_a_row_does_not_depend_on_its_batch(model, data, tmp_path):
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < WORDS * LABELS / 2
    alone = load(tmp_path / "model").label_chances(data[2][[7]])
    assert alone.toarray() == pytest.approx(model.label_chances(data[2])[[7]].toarray())


def test_margins_are_the_weights_times_the_features(model, data):
    X = model.prepare(data[2][[0]])
    found = model.scorer_.shortlist(X)
    for label, margin in zip(found.labels[0], found.margins[0], strict=True):
        weights = model.scorer_.weights_at(X.indices, np.full(X.nnz, label))
        assert margin == pytest.approx(weights @ X.data + model.scorer_.intercepts[label], abs=1e-4)


@pytest.mark.parametrize("backend", ["threading", "dask"])
def test_workers_give_the_same_weights(backend, model, data, monkeypatch, request):
    monkeypatch.setattr(scorer, "_ROWS_OF_A_TASK", 1000)
    if backend == "dask":
        distributed = pytest.importorskip("distributed")
        client = distributed.Client(processes=False, n_workers=1, dashboard_address=None)
        request.addfinalizer(client.close)
    own = model.scorer_
    with parallel_config(backend):
        found = ShortlistScorer.fit(
            model.prepare(data[0]), data[1], own.names, own.length, 2, lambda done, total: None
        )
    assert np.array_equal(found.steps, own.steps)


def test_a_name_finds_a_label_that_its_rows_would_not(monkeypatch):
    """Each label has one or two rows, so a held-out row's own word is all there is to go by."""
    monkeypatch.setattr(plans, "_MANY_LABELS", 100)
    random = np.random.default_rng(0)
    names = ["".join(random.choice(list("abcdefghijklmnop"), 8)) for _ in range(300)]
    tags = random.integers(300, size=900)
    texts = [f"{names[tag]} {' '.join(random.choice(names, 3))}" for tag in tags]
    Y = np.eye(300, dtype=int)[tags]
    named, unnamed = (BRRerank().fit(texts[:600], Y[:600], given) for given in (names, None))
    found = [
        ranking_metrics(as_sets(Y[600:]), m.label_chances(texts[600:])) for m in (named, unnamed)
    ]
    assert found[0]["R@5"] > found[1]["R@5"] + 0.1


def test_measurements_classes_and_given_scores_get_a_shortlist_too(monkeypatch):
    monkeypatch.setattr(plans, "_MANY_LABELS", 50)
    random = np.random.default_rng(0)
    classes = random.integers(80, size=900)
    X = random.normal(size=(80, 20))[classes] + random.normal(0, 0.5, (900, 20))
    model = BRRerank().fit(X[:600], classes[:600])
    assert model.judge_ and model.score(X[600:], classes[600:]) > 0.9
    Y = np.eye(80, dtype=int)[classes]
    scores = 0.3 * Y + 0.2 * random.random(Y.shape)
    model = SetReranker().fit(scores[:600], Y[:600])
    assert model.judge_ and model.score(scores[600:], Y[600:]) > 0.9


def test_ranking_metrics_on_a_worked_case():
    chances = np.array([[0.9, 0.8, 0.7, 0.6, 0.5, 0.4], [0, 0.2, 0.3, 0, 0, 0], [1, 0, 0, 0, 0, 0]])
    truth = np.array([[1, 0, 1, 0, 0, 1, 1], [0, 1, 0, 0, 0, 0, 0], [0] * 7])
    found = ranking_metrics(as_sets(truth), sparse.csr_array(chances))
    assert found == pytest.approx({"P@1": 1 / 3, "P@5": 3 / 15, "R@5": (2 / 4 + 1) / 2})


def test_progress_rises_to_its_end(data):
    told = {}

    def stages(title):
        return lambda done, total: told.setdefault(title, []).append(done / total)

    BRRerank().fit(data[0][:300], data[1][:300], stages=stages)
    assert list(told) == ["Preparing the rows", "Training"]
    assert all(shares == sorted(shares) and shares[-1] == 1 for shares in told.values())


def test_prediction_tells_of_each_batch(model, data):
    told = []
    with watching_batches(lambda *progress: told.append(progress)):
        model.predict(data[2])
    model.predict(data[2])
    assert told == [(1, 2), (2, 2)]


def test_a_table_too_large_for_memory_is_refused(model, data, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**8)
    with pytest.raises(DataError, match=r"6,000 rows by 2,500 labels .* Use label_chances"):
        model.predict_proba(sparse.vstack([data[2]] * 3))


CAPPED = """
import resource, numpy as np, psutil
from scipy import sparse
from calibrant.errors import DataError
from calibrant.labels import BinaryRelevance, BRRerank

def attempt(model, rows, features, labels):
    random = np.random.default_rng(0)
    X = sparse.random_array((rows, features), density=200 / features, rng=random, format="csr")
    Y = sparse.random_array((rows, labels), density=3 / labels, rng=random, format="csr") > 0
    try:
        model.fit(X, Y)
    except DataError as error:
        print(error)

BRRerank().fit(sparse.random_array((40, 100), density=0.1), np.eye(2)[[0, 1] * 20])
cap = psutil.Process().memory_info().vms + 400 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
attempt(BRRerank(), 20_000, 100_000, 50_000)
attempt(BRRerank(), 5000, 200_000, 390)
attempt(BRRerank(), 15_000, 200, 10)
attempt(BinaryRelevance(), 100, 1000, 60_000)
attempt(BRRerank(), 100, 1000, 1_000_001)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_what_cannot_fit_is_refused_under_a_cap_on_memory_and_time():
    run = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True)
    many, wide, dense, other_method, too_many = run.stdout.splitlines()
    assert "20,000 rows with 50,000 labels needs about" in many and "GB are free" in wide
    assert "15,000 rows with 10 labels needs about" in dense
    assert "Use the default method" in other_method and "1 to 1,000,000" in too_many
