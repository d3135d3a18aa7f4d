import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from calibrant.labels import BinaryRelevance, BRRerank
from calibrant.labels.scorers.linear import fit_linear


def problem(kind, labels=3, rows=300):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 40))
    if kind.startswith("sparse"):
        X = np.abs(X) * (random.random(X.shape) < 0.1) / 2
    Y = random.random((rows, labels)) < expit(X @ random.normal(size=(40, labels)) - 1)
    if kind.endswith("badly scaled"):
        X = X * np.geomspace(1e-3, 1e3, 40)
        X[:, 0] += 2000
    return (sparse.csr_array(X) if kind.startswith("sparse") else X), Y


def objective(X, y, weights, intercept, C, hinge=False, variances=1.0):
    margins = (2.0 * y - 1) * (X @ weights.astype(float) + intercept)
    losses = np.maximum(1 - margins, 0) ** 2 if hinge else np.logaddexp(0, -margins)
    return np.sum(C * losses) + np.sum(weights.astype(float) ** 2 / variances) / 2


@pytest.mark.filterwarnings("error::calibrant.errors.CalibrantWarning")
@pytest.mark.parametrize("C", [0.01, 10, 1000])
@pytest.mark.parametrize("kind", ["sparse", "dense", "sparse, badly scaled", "dense, badly scaled"])
def test_reaches_the_objective_of_an_exact_solver(kind, C):
    X, Y = problem(kind)
    model = BinaryRelevance(C=C).fit(X, Y)
    assert model.coef_.shape == (3, 40)
    # Centring leaves the minimum as it is, and keeps the exact solver well conditioned.
    centred = sparse.csr_array(X).toarray() - X.mean(axis=0)
    for y, weights, intercept in zip(Y.T, model.coef_, model.intercept_, strict=True):
        exact = LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-9).fit(centred, y)
        least = objective(centred, y, exact.coef_[0], exact.intercept_[0], C)
        assert objective(X, y, weights, intercept, C) <= least * 1.001


@pytest.mark.parametrize("scale", [0.3, 30])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_row_costs_and_prior_variances_enter_the_objective(loss, scale):
    X, Y = problem("dense", labels=1)
    X, random, hinge = X * scale / 6, np.random.default_rng(1), loss == "squared_hinge"
    costs, variances = random.uniform(0, 2, (300, 1)), random.uniform(0.1, 3, (40, 1))
    fitted = fit_linear(X, Y, costs, loss=loss, spreads=lambda *_: variances**0.5, tol=1e-4)

    def value(point):
        return objective(X, Y[:, 0], point[:-1], point[-1], costs[:, 0], hinge, variances[:, 0])

    least = optimize.minimize(value, np.zeros(41), method="BFGS").fun
    assert value(np.r_[fitted.weights[:, 0], fitted.intercepts]) == pytest.approx(least, rel=5e-4)


def test_a_tighter_tolerance_gives_a_lower_objective():
    X, Y = problem("sparse", labels=1)
    loose, tight = (BinaryRelevance(C=30, tol=tol).fit(X, Y) for tol in (0.3, 1e-5))
    values = [objective(X, Y[:, 0], m.coef_[0], m.intercept_[0], 30) for m in (loose, tight)]
    assert values[1] < values[0] < 1.3 * values[1]


def test_constant_labels_get_constant_probabilities():
    X, Y = problem("sparse")
    Y[:, 0], Y[:, 1] = False, True
    chances = BinaryRelevance().fit(X, Y).predict_proba(X)
    assert np.ptp(chances[:, :2], axis=0).tolist() == [0, 0]
    assert chances[0, 0] < 0.01 and chances[0, 1] > 0.99


def test_threads_and_a_dask_cluster_give_the_same_weights():
    import joblib
    from dask.distributed import Client

    X, Y = problem("sparse", labels=100)
    alone = BinaryRelevance(n_jobs=1).fit(X, Y).coef_
    assert np.array_equal(BinaryRelevance(n_jobs=3).fit(X, Y).coef_, alone)
    reranked = BRRerank().fit(X[:60], Y[:60, :40]).predict_proba(X)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **local) as client, joblib.parallel_config("dask"):
        assert np.array_equal(BinaryRelevance(n_jobs=-1).fit(X, Y).coef_, alone)
        on_cluster = BRRerank(n_jobs=-1).fit(X[:60], Y[:60, :40])
        assert on_cluster.predict_proba(X) == pytest.approx(reranked, abs=1e-12)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 2


def test_compact_weights_score_almost_alike():
    X, Y = problem("sparse", labels=40)
    X = sparse.hstack([X, sparse.csr_array((300, 1))], format="csr", dtype=np.float32)
    exact = fit_linear(X, Y, 10)
    assert exact.compact()(X) == pytest.approx(exact(X), abs=0.05)
