from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from calibrant.calibration import IsotonicCalibrator, ece, ece_noise, mse
from calibrant.datasets import make_scenes, true_scene_probabilities
from calibrant.errors import DataError, SettingError
from calibrant.graphs import (
    Evaluator,
    GraphPrediction,
    SceneGraph,
    TrainingCounts,
    all_pairs,
    evaluate,
)
from calibrant.graphs.decisions import Decider
from calibrant.graphs.decisions.correction import LogitCorrection
from calibrant.graphs.metrics.triplets import matching_triplets
from calibrant.graphs.short_lists import short_list


def overconfident(graph):
    """A system that exaggerates the truth, and most for the common predicates."""
    truth = true_scene_probabilities(graph)
    odds = truth.predicate_probs.astype(float) ** 2 * np.linspace(4, 1, 12)
    rest = (1 - truth.predicate_probs.sum(axis=1, keepdims=True)) ** 2
    return replace(truth, predicate_probs=odds / (odds.sum(axis=1, keepdims=True) + rest))


@pytest.fixture(scope="module")
def counts():
    return TrainingCounts.of(make_scenes(500, seed=1))


@pytest.fixture(scope="module")
def decider(counts):
    val = make_scenes(500, seed=2)
    return Decider(counts, balance=0.5).fit(val, map(overconfident, val))


@pytest.fixture(scope="module")
def test():
    data = make_scenes(500, seed=3)
    return data, [overconfident(graph) for graph in data]


def test_the_correction_is_logistic_regression_once_data_is_plentiful():
    random = np.random.default_rng(0)
    features = random.normal(size=(50_000, 3)) * [3, 1, 10]
    right = random.random(50_000) < 1 / (1 + np.exp(-features @ [0.4, -1, 0.05] - 0.5))
    peer = LogisticRegression(alpha=1e-6).fit(features, right).predict_proba(features)[:, 1]
    assert LogitCorrection.fit(features, right).predict(features) == pytest.approx(peer, abs=0.005)
    assert LogitCorrection.fit(features[:0], right[:0]).predict(np.array([[0.0, 5, 5]])) == 0.5


def test_the_dial_trades_recall_for_mean_recall(counts, test):
    data, _ = test
    raw = [true_scene_probabilities(graph) for graph in data]
    found = [evaluate(data, (Decider(counts).decide(p, at) for p in raw)) for at in (0, 0.5, 1)]
    assert found[0] == pytest.approx(evaluate(data, raw))
    assert found[0]["R@100"] > found[1]["R@100"] > found[2]["R@100"]
    assert found[0]["mR@100"] < found[1]["mR@100"] < found[2]["mR@100"]
    assert found[1]["MR@100"] == max(metrics["MR@100"] for metrics in found)


@pytest.mark.parametrize("balance", [0, 0.4, 0.95])
def test_both_probabilities_are_calibrated_at_any_balance(decider, test, balance):
    data, raw = test
    decided = [decider.decide(guess, balance) for guess in raw]
    fitting, plain = (
        Evaluator()
        .add_all(part, (Decider(decider.counts).decide(overconfident(g), balance) for g in part))
        .samples()
        for part in (make_scenes(500, seed=2), data)
    )
    ours = Evaluator().add_all(data, decided).samples()
    assert ece(ours.confidence, ours.correct) < 0.025 < 0.06 < ece(plain.confidence, plain.correct)
    isotonic = (
        IsotonicCalibrator().fit(fitting.confidence, fitting.correct).predict(plain.confidence)
    )
    assert mse(ours.confidence, ours.correct) < mse(isotonic, plain.correct)
    tail = ~decider.counts.head[ours.predicted]
    noise = ece_noise(ours.confidence[tail]).typical
    assert ece(ours.confidence[tail], ours.correct[tail]) < noise + 0.02

    chances = np.concatenate([guess.confidence for guess in decided])
    right = np.concatenate(
        [matching_triplets(*both, "predcls") for both in zip(data, decided, strict=True)]
    )
    assert ece(chances[chances > 0.2], right[chances > 0.2]) < 0.03


def test_confidence_has_no_step_at_full_balance(decider, test):
    data, raw = test
    near, full = (evaluate(data, (decider.decide(p, at) for p in raw)) for at in (0.9999, 1))
    assert full == pytest.approx(near, abs=0.002)


def test_confidence_holds_only_where_it_was_fitted(counts, test):
    data, raw = test
    decider = Decider(counts).fit(data.graphs[:200], raw[:200])
    certificate = decider.certify(data.graphs[200:], raw[200:], accuracy=0.6)
    own = decider.decide(raw[0])
    assert certificate.certified
    assert (own.confidence[own.accepted] >= certificate.threshold).all()
    assert decider.decide(raw[0], balance=0.3).accepted is None
    other = decider.decide(raw[0], task="sgdet", detector="another")
    assert other.confidence is other.accepted is None
    assert other.predicate_confidence == pytest.approx(own.predicate_confidence)
    assert Decider(counts).decide(raw[0], balance=0.5).confidence is None
    with pytest.raises(SettingError, match="No calibrator"):
        decider.certify(data, raw, 0.6, task="sgdet")
    assert decider.fit(data.graphs[:50], raw[:50]).decide(raw[0]).accepted is None


def test_a_layout_that_training_never_showed_gets_little_confidence(decider):
    data = make_scenes(1)
    labels, probs = [data.classes.index(name) for name in ("cup", "table")], np.zeros((1, 12))
    probs[0, data.predicates.index("on")] = 0.95

    def confidence(cup):
        guess = GraphPrediction([cup, [100, 150, 320, 270]], labels, [1, 1], [[0, 1]], probs)
        return decider.decide(guess).confidence[0]

    assert confidence([200, 135, 230, 170]) > 0.5
    far_off, far_below, huge = [600, 135, 630, 170], [200, 440, 230, 475], [-700, -700, 1100, 1000]
    assert max(map(confidence, (far_off, far_below, huge))) < 0.1


def test_triplet_ece_is_that_of_the_default_short_lists(decider, test):
    data, raw = test
    decided = [decider.decide(guess) for guess in raw]
    chances, right = [], []
    for graph, listed in zip(data, map(short_list, decided), strict=True):
        chances += listed.confidence.tolist()
        said = np.c_[listed.pairs, listed.predicates].tolist()
        right += [triplet in graph.relations.tolist() for triplet in said]
    # Matching also forgives a twin box of the same class, which these scenes seldom have.
    assert evaluate(data, decided)["triplet_ece"] == pytest.approx(ece(chances, right), abs=0.015)
    assert evaluate(data, decided)["triplet_ece"] < 0.03
    assert "triplet_ece" not in evaluate(data, raw)


def test_the_promise_holds_when_an_image_stands_or_falls_whole():
    """Each image has one hidden coin that decides all its triplets."""
    random, pairs = np.random.default_rng(0), all_pairs(8)[::7]
    boxes = np.arange(8)[:, None] * 20 + np.array([0, 0, 9, 9])
    relations = np.c_[pairs, np.zeros(len(pairs))]
    levels = np.linspace(0.5, 0.95, 10)
    guesses = [GraphPrediction(boxes, [0] * 8, [1] * 8, pairs, [[p]] * len(pairs)) for p in levels]

    def scene(related):
        corners = random.integers(190, size=(8, 2))
        return SceneGraph(
            np.c_[corners, corners + 1], [0] * 8, relations[: 99 * related], (200, 200)
        )

    def draw(images):
        kinds = random.integers(10, size=images)
        return [scene(random.random() < levels[k]) for k in kinds], [guesses[k] for k in kinds]

    counts = TrainingCounts.of([SceneGraph(boxes, [0] * 8, relations, (200, 200))])
    calibrators = Decider(counts).fit(*draw(300)).calibrators
    broken = certified = 0
    for _ in range(30):
        decider = Decider(counts, calibrators=calibrators)
        if decider.certify(*draw(150), accuracy=0.76, level=0.9).certified:
            accepted = [decider.decide(guess).accepted.sum() for guess in guesses]
            certified += 1
            broken += np.average(levels, weights=accepted) < 0.76
    assert certified >= 10
    assert broken <= 3


def test_rel_nms_gives_twin_pairs_different_predicates(counts):
    boxes = [[0, 0, 20, 20], [1, 0, 20, 20], [50, 50, 70, 70], [90, 90, 99, 99]]
    probs = np.zeros((3, 12))
    probs[:, :2] = [[0.5, 0.3], [0.6, 0.2], [0.5, 0.3]]
    guess = GraphPrediction(boxes, [0, 0, 1, 1], [1] * 4, [[0, 2], [1, 2], [0, 3]], probs)
    decided = Decider(counts, rel_nms=True).decide(guess)
    assert decided.predicates.tolist() == [1, 0, 0]
    assert decided.scores == pytest.approx([0.3, 0.6, 0.5])
    assert Decider(counts, rel_nms=True).decide(guess, task="sgdet").predicates.tolist() == [
        0,
        0,
        0,
    ]


def test_a_short_list_has_no_near_duplicates_and_keeps_what_is_accepted():
    boxes = [[0, 0, 20, 20], [1, 0, 20, 20], [50, 50, 70, 70], [90, 90, 99, 99]]
    pairs = [[0, 2], [1, 2], [2, 0], [0, 1], [2, 3], [0, 3]]
    probs = [[0.8], [0.7], [0.6], [0.9], [0.5], [0.01]]
    guess = GraphPrediction(boxes, [0, 0, 1, 1], [1] * 4, pairs, probs)
    assert short_list(guess).pairs.tolist() == [[0, 2], [2, 3]]
    assert short_list(guess, 5).pairs.tolist() == [[0, 2], [2, 3], [0, 3]]
    guess.accepted = np.arange(6) == 4
    assert short_list(guess, 1).pairs.tolist() == [[0, 2], [2, 3]]


def test_images_with_no_pairs_and_unusable_predictions(decider):
    lone = GraphPrediction([[0, 0, 5, 5]], [0], [1], [], [])
    assert len(short_list(decider.decide(lone)).confidence) == 0
    two = [[0, 0, 5, 5]] * 2, [0, 1], [1, 1], [[0, 1]]
    with pytest.raises(DataError, match="short list"):
        decider.decide(GraphPrediction(*two, None, [0], [1]))
    with pytest.raises(DataError, match="same vocabulary"):
        decider.decide(GraphPrediction(*two, [[0.5]]))
    for probs in (np.zeros((1, 12)), np.eye(12)[:1]):
        assert 0 <= decider.decide(GraphPrediction(*two, probs), 1).confidence[0] <= 1
