"""What makes each method that method, against brute force, a peer or a worked case."""

import itertools

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from calibrant.datasets.labels import make_documents
from calibrant.labels import baselines
from calibrant.labels.baselines import pdsparse
from calibrant.labels.baselines.neural import constrain, dvn, spen
from calibrant.labels.baselines.neural.network import EnergyNetwork, View, soft_f1
from calibrant.labels.baselines.softmax import PartSoftmax
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.sets import as_sets, keys

DATA = make_documents(500, labels=5, words=120, length=12, text=False)
X, Y = DATA.X, DATA.Y
EVERY_SET = np.array(list(itertools.product([0, 1], repeat=5)))


def assert_predicts_the_likeliest(model, chances):
    sets, confidence = model.predict_sets(X)
    assert confidence == pytest.approx(chances.max(1), rel=1e-3)
    assert (sets.toarray() == EVERY_SET[chances.argmax(1)]).all()


def bernoulli(logits):
    return np.where(EVERY_SET, expit(logits[:, None]), expit(-logits[:, None])).prod(2)


def test_cbm_likelihood_rises_and_its_search_equals_brute_force():
    model = baselines.BernoulliMixture(C=10.0, components=4, rounds=6).fit(X, Y)
    rows = model.prepare(X)
    experts = np.stack([bernoulli(expert(rows)) for expert in model.experts_])
    chances = np.einsum("rk,krs->rs", model.gate_(rows), experts)
    likelihood = np.log(chances[np.arange(500), Y @ 2 ** np.arange(4, -1, -1)]).sum()
    penalty = sum((s.weights**2).sum() for s in [model.gate_.scorer, *model.experts_]) / 20
    assert len(model.objective_) >= 4
    assert (np.diff(model.objective_) > 0).all()
    assert model.objective_[-1] == pytest.approx(likelihood - penalty, rel=1e-4)
    chances[:, 0] *= model.allows_empty_
    assert_predicts_the_likeliest(model, chances)


def test_pcc_with_a_full_beam_equals_brute_force():
    model = baselines.ClassifierChain(C=10.0, beam=32).fit(X, Y)
    logits = model.scorer_(model.prepare(X))
    given = np.stack([model.trees_(logits, np.tile(bits, (500, 1))) for bits in EVERY_SET], 1)
    chances = np.where(EVERY_SET, expit(given), expit(-given)).prod(2)
    assert chances.sum(1) == pytest.approx(1, abs=1e-5)
    assert_predicts_the_likeliest(model, chances)


def test_crf_scores_are_labels_plus_pairs_over_the_sets_seen():
    model = baselines.PairwiseCRF(C=10.0).fit(X, Y)
    seen, rows = model.sets_.toarray().astype(int), model.prepare(X)
    assert set(keys(model.sets_)) == set(keys(Y))
    chances = softmax(model.softmax_.scorer(rows) @ seen.T + model.softmax_.biases, 1)
    assert model.predict_sets(X)[1] == pytest.approx(chances.max(1), abs=1e-5)
    # At the optimum, each pair is expected about as often as it occurs.
    expected = seen.T * chances.mean(0) @ seen
    assert expected == pytest.approx((Y.T.astype(int) @ Y).toarray() / 500, abs=0.015)


def test_the_softmax_agrees_with_scikit_learn():
    rows, classes = as_rows(X / 4), Y.toarray().argmax(1)
    each, none = sparse.eye_array(5).tocsr(), sparse.csr_array((5, 0))
    ours = PartSoftmax.fit(rows, np.eye(5)[classes], each, none, 3.0, 100)
    peer = LogisticRegression(alpha=1 / 3, tol=1e-8, max_iter=500).fit(rows, classes)
    assert ours(rows) == pytest.approx(peer.predict_proba(rows), abs=0.02)


def test_mlknn_on_a_worked_case():
    """Nearest others of 0 1 3 10 11 13: 1 0 1 11 10 11. The label is on for 0, 1, 3 and 13.

    Of the four with it, three have a positive neighbour; of the two without, none.
    Near 0: 5/8 * 4/6 against 3/8 * 1/4, so 40/49. Near 10: 5/8 * 2/6 against 3/8 * 3/4, so 20/47.
    """
    places, label = np.array([[0.0], [1], [3], [10], [11], [13]]), [[1], [1], [1], [0], [0], [1]]
    model = baselines.MLkNN(k=1).fit(places, np.array(label))
    sets, confidence = model.predict_with_confidence([[0.2], [9.0]])
    assert sets.tolist() == [[1], [0]]
    assert confidence == pytest.approx([40 / 49, 27 / 47])


def test_svm_is_linear_svc_with_at_least_one_label():
    model = baselines.OneVsRestSVM(C=0.3).fit(X, Y)
    rows = model.prepare(X)
    peer = LinearSVC(C=0.3, intercept_scaling=10)
    margins = np.column_stack([peer.fit(rows, y).decision_function(rows) for y in Y.T.toarray()])
    assert (margins.max(1) < 0).any()
    wanted = margins >= np.minimum(margins.max(1, keepdims=True), 0)
    assert (model.predict(X).toarray() == wanted).all(1).mean() > 0.95


def test_powerset_predicts_only_sets_seen_and_rakel_on_all_labels_equals_it():
    powerset = baselines.LabelPowerset(C=1.0).fit(X, Y).predict(X)
    assert set(keys(powerset)) <= set(keys(Y))
    assert (baselines.RAkEL(k=5).fit(X, Y).predict(X) != powerset).nnz == 0


def test_rakel_takes_the_majority_of_distinct_subsets():
    model = baselines.RAkEL(k=2).fit(X, Y)
    assert len(np.unique(model.covers_, axis=0)) == 10
    votes = 0
    for cover in model.covers_:
        part = as_sets(Y.multiply(cover))
        votes += baselines.LabelPowerset(C=1.0).fit(X, part).predict(X).toarray()
    assert (model.predict(X).toarray() == (votes >= 2)).all(1).mean() > 0.95


def test_only_dbr_trusts_other_labels_as_if_they_were_known():
    """Two copies of a coin's toss: the true other label says all, and BR's guess says nothing."""
    twins = np.random.default_rng(0).integers(2, size=(500, 1)).repeat(2, 1)

    def sway(method):
        trees = method(C=0.1).fit(X, twins).trees_
        return np.ptp(trees(np.zeros((2, 2)), np.array([[0, 0], [1, 1]]))[:, 0])

    assert sway(baselines.DependentBR) > 5 > 2 > sway(baselines.StackedBR)


def test_pd_sparse_reaches_the_optimum_of_its_objective(monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12, 2))
    truth = np.column_stack([points[:, 0] > 0, points[:, 0] < 0.5, points[:, 1] > 0])
    monkeypatch.setattr(pdsparse, "_MAX_EPOCHS", 3000)
    monkeypatch.setattr(pdsparse, "_TOLERANCE", 1e-3)
    model = baselines.PDSparse(l1=0.3, threshold=0.5).fit(points, truth)
    rows = np.column_stack([model.prepare(points).toarray(), np.full(12, 0.3)])

    def objective(weights):
        scores = rows @ weights.reshape(3, 3)
        rival = np.where(truth, -99, scores).max(1) * ~truth.all(1)
        lead = np.where(truth, scores, 99).min(1) - rival
        return np.maximum(1 - lead, 0).sum() + 0.3 * abs(weights).sum() + (weights**2).sum() / 2

    ours = np.vstack([model.scorer_.weights, model.scorer_.intercepts / 0.3]).ravel()
    assert (ours == 0).any()
    assert objective(ours) <= 1.01 * minimize(objective, ours, method="Nelder-Mead").fun


@pytest.fixture
def network():
    torch.manual_seed(0)
    return EnergyNetwork(3, 4, 5), View(torch.randn(20, 5), torch.randn(20, 6))


def test_the_written_slope_is_the_scores_gradient(network):
    net, view = network
    y = torch.rand(20, 5, requires_grad=True)
    (gradient,) = torch.autograd.grad(net.score(view.labels, y).sum(), y)
    torch.testing.assert_close(net.slope(view.labels, y), gradient)


def test_spen_climbs_and_has_no_loss_once_the_truth_leads_by_the_margin(network):
    net, view = network
    start = net.score(view.labels, view.labels.sigmoid())
    assert (net.score(view.labels, spen.infer(net, view, **spen.INFERENCE)) > start).all()
    truth, sure = (view.labels > 0).float(), View(5 * view.labels.sign(), view.sizes)
    assert spen.loss(net, sure, truth).max() == 0
    assert spen.loss(net, sure, 1 - truth).min() > 20


def test_dvn_learns_the_f1_of_its_candidate(network):
    net, view = network
    y, truth = torch.tensor([[1.0, 0.5, 0, 0, 0]]), torch.tensor([[0.0, 1, 1, 0, 0]])
    assert soft_f1(y, truth).item() == pytest.approx(1 / 3.5, abs=1e-3)
    optimiser = torch.optim.SGD(net.parameters(), 0.2)
    for _ in range(100):
        optimiser.zero_grad()
        dvn.value_error(net, view.labels[:1], y, truth).backward()
        optimiser.step()
    assert net.score(view.labels[:1], y).sigmoid().item() == pytest.approx(1 / 3.5, abs=0.01)


def test_predict_and_constrain_keeps_to_its_size(network):
    net, view = network
    y = torch.tensor([[3.0, 0.9, 0.5, -1, 0]])
    nearest = constrain.project(y, torch.tensor([[2.0]]), 50)
    torch.testing.assert_close(nearest, torch.tensor([[1, 0.7, 0.3, 0, 0]]))
    torch.testing.assert_close(
        constrain.infer(net, view, **constrain.INFERENCE).sum(1), view.sizes.argmax(1).float()
    )
