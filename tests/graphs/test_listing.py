import json
from dataclasses import replace

import numpy as np
import pytest

from calibrant.calibration import ece
from calibrant.errors import DataError
from calibrant.graphs import (
    GraphPrediction,
    SceneGraph,
    TrainingCounts,
    evaluate,
    read_predictions,
    write_predictions,
)
from calibrant.graphs.decisions import Decider
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.short_lists import short_list

BOXES = np.arange(4)[:, None] * 20 + np.array([0, 0, 9, 9])
SIZE = (200, 200)


def said(prediction):
    return np.c_[prediction.pairs, prediction.predicates].tolist()


def test_likelihood_chooses_the_direction_and_the_balance_the_word():
    on, sleep_on, below = range(3)
    relations = [[0, 1, on]] * 90 + [[0, 1, sleep_on]] + [[1, 0, below]] * 20
    counts = TrainingCounts.of([SceneGraph(BOXES[:2], [0, 1], relations, SIZE)])

    def listed(cat_to_sofa):
        probs = [cat_to_sofa, [0, 0, 0.3]]
        guess = GraphPrediction(BOXES[:2], [0, 1], [1, 1], [[0, 1], [1, 0]], probs)
        decided = Decider(counts, balance=0.9).decide(guess)
        assert decided.predicates.tolist() == [sleep_on, below]
        return said(short_list(decided))

    assert listed([0.6, 0.2, 0]) == [[0, 1, sleep_on], [0, 1, on]]
    assert listed([0.6, 0.05, 0]) == [[0, 1, on]]


def test_one_partner_where_training_shows_one_and_several_where_it_shows_several():
    girl, chair, table, cup = range(4)
    sits_on, has = range(2)
    seated = SceneGraph(BOXES, [girl, girl, chair, chair], [[0, 2, sits_on], [1, 3, sits_on]], SIZE)
    laid = SceneGraph(BOXES[:3], [table, cup, cup], [[0, 1, has], [0, 2, has]], SIZE)
    decider = Decider(TrainingCounts.of([seated, laid] * 10), balance=0.5)
    probs = np.outer([0.6, 0.5, 0.55, 0.4], [1, 0])
    guess = GraphPrediction(BOXES, seated.labels, [1] * 4, [[0, 2], [0, 3], [1, 2], [1, 3]], probs)
    assert said(short_list(decider.decide(guess))) == seated.relations.tolist()
    guess = GraphPrediction(BOXES[:3], laid.labels, [1] * 3, [[0, 1], [0, 2]], [[0, 0.6], [0, 0.5]])
    assert said(short_list(decider.decide(guess))) == laid.relations.tolist()


def test_a_detected_object_is_listed_once_whatever_its_names_and_parts():
    pizza, plate, table, desk = range(4)
    on_top, large, part = [40, 40, 70, 70], [0, 30, 190, 190], [0, 30, 90, 150]
    boxes, labels = [on_top, on_top, large, large, part], [pizza, plate, table, desk, table]
    pairs = [[0, 1], [1, 2], [1, 3], [1, 4], [0, 4], [2, 3]]
    guess = GraphPrediction(boxes, labels, [0.9, 0.8, 0.7, 0.6, 0.5], pairs, [[0.8]] * 5 + [[0.1]])
    decider = Decider(TrainingCounts.of([SceneGraph(boxes, labels, [[0, 1, 0]], SIZE)]), 0.5)
    assert said(short_list(decider.decide(guess, task="sgdet"))) == [[0, 1, 0], [1, 2, 0]]
    assert len(short_list(decider.decide(guess)).pairs) == 6  # Given boxes are taken as given.


def players(images, seed):
    """Each pair has three predicates, each by its own known chance, and always a fourth."""
    random, truths, guesses = np.random.default_rng(seed), [], []
    for image in range(images):
        chances, corners = np.append(random.random(3), 1), random.integers(190, size=(2, 2))
        boxes, name = np.c_[corners, corners + 5], f"{image}.jpg"
        relations = [[0, 1, p] for p in np.flatnonzero(random.random(4) < chances)]
        truths.append(SceneGraph(boxes, [0, 1], relations, SIZE, name))
        probs = [chances / chances.sum(), [0.001] * 4]
        guess = GraphPrediction(boxes, [0, 1], [1, 1], [[0, 1], [1, 0]], probs, image=name)
        guesses.append(replace(guess, set_sizes=[chances.sum(), 1], size=SIZE))
    return truths, guesses


@pytest.fixture(scope="module")
def played():
    decider = Decider(TrainingCounts.of(players(200, 0)[0])).fit(*players(400, 1))
    assert decider.certify(*players(300, 2), accuracy=0.85).certified
    truths, guesses = players(400, 3)
    return truths, guesses, [decider.decide(guess) for guess in guesses]


def test_all_likely_predicates_are_listed_calibrated_and_promised(played):
    rows = []
    for truth, guess, decided in zip(*played, strict=True):
        listed, chances = short_list(decided), guess.predicate_chances()[0]
        assert set(np.flatnonzero(chances > 0.6)) <= set(listed.predicates)
        assert chances[listed.predicates].min() > 0.25
        right = np.isin(listed.predicates, truth.relations[:, 2])
        rows.append(np.c_[listed.confidence, right, listed.accepted])
    confidence, right, accepted = np.vstack(rows).T
    assert ece(confidence, right > 0) < 0.04
    assert accepted.sum() > 1.5 * len(rows)
    assert right[accepted > 0].mean() > 0.83


def test_recall_still_counts_one_predicate_a_pair(played):
    truths, _, decided = played
    expected = np.mean([1 / len(truth.relations) for truth in truths])
    assert evaluate(truths, decided)["R@100"] == pytest.approx(expected, abs=0.01)
    listed = evaluate(truths, map(short_list, decided))
    assert listed["R@100"] == pytest.approx(expected, abs=0.01)
    assert listed["P@5"] > 0.4


def written(path, predictions):
    write_predictions(path, Predictions(lambda: iter(predictions), ["a", "b"], list("wxyz")))
    return read_predictions(path)


def test_files_keep_every_predicate(played, tmp_path):
    truths, _, decided = (part[:30] for part in played)
    whole = list(written(tmp_path / "all.h5", decided))
    assert evaluate(truths, whole) == pytest.approx(evaluate(truths, decided))
    lists = [short_list(one) for one in whole]
    for path, given in (("few.jsonl", lists), ("all.jsonl", whole)):
        back = written(tmp_path / path, given)
        for listed, read in zip(lists, back, strict=True):
            names = [back.predicates[index] for index in read.predicates[read.accepted]]
            assert names == ["wxyz"[index] for index in listed.predicates[listed.accepted]]


def test_format_1_keeps_one_predicate_a_pair(played, tmp_path):
    written(path := tmp_path / "few.jsonl", [max(map(short_list, played[2]), key=said)])
    line = json.loads(path.read_text())
    assert len(line["relations"]) > 1
    path.write_text(json.dumps(line | {"calibrant_format": 1}))
    assert [len(one.pairs) for one in read_predictions(path)] == [1]


def test_a_list_may_repeat_a_pair_but_not_a_triplet():
    objects = BOXES[:2], [0, 1], [1, 1], [[0, 1], [0, 1]]
    assert said(GraphPrediction(*objects, None, [0, 1], [1, 2]).one_a_pair()) == [[0, 1, 1]]
    with pytest.raises(DataError, match="twice with one predicate"):
        GraphPrediction(*objects, None, [1, 1], [1, 2])
