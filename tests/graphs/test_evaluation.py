import json
import subprocess
import sys
import tracemalloc
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from calibrant.calibration import ece, mece
from calibrant.datasets import make_scenes, true_scene_probabilities
from calibrant.errors import DataError
from calibrant.graphs import GraphPrediction, SceneGraph, all_pairs, evaluate, read_graphs

BOXES = [[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9]]
TRUTH = SceneGraph(BOXES, [0, 1, 2], [[0, 1, 0], [0, 1, 1], [1, 2, 1]], (50, 10))
GUESS = GraphPrediction(
    BOXES, [0, 1, 2], [1, 1, 1], [[0, 1], [1, 2]], [[0.4, 0.2, 0.2], [0.3, 0.1, 0]]
)


def test_a_worked_case():
    train = [SceneGraph(BOXES, [0, 1, 2], [[0, 1, 0]] * 3 + [[0, 1, 1], [1, 2, 2]], (50, 10))]
    found = evaluate([TRUTH], [GUESS], "predcls", train)
    expected = {"R@20": 1 / 3, "mR@20": 1 / 3, "MR@20": 1 / 3, "F@20": 1 / 3, "A@20": 1 / 3}
    expected |= {"ngR@20": 1, "ngmR@20": 2 / 3, "zR@20": 0, "hR@20": 1, "tR@20": 0}
    expected |= {"images": 1, "predicates": 3, "ece": (0.5 + 0.75) / 2, "sgece": (0.5 + 0.75) / 2}
    expected |= {"mse": (0.5**2 + 0.75**2) / 2, "nll": -np.log(0.75 * 0.25) / 2}
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_own_choices_are_used():
    found = evaluate([TRUTH], [replace(GUESS, predicates=[1, 1], predicate_confidence=[0.9, 0.9])])
    assert (found["R@20"], found["ece"]) == pytest.approx((2 / 3, 0.1))


def test_what_the_input_cannot_support_is_left_out():
    short = replace(GUESS, predicate_probs=None, predicates=[0, 1], scores=[2, 1])
    names = {key.partition("@")[0] for key in evaluate([TRUTH], [short], "sgdet")}
    assert names == {"R", "mR", "MR", "F", "P", "mAP", "images", "predicates"}


def test_no_prediction_is_recall_zero_and_no_annotation_is_skipped():
    nothing, bare = GraphPrediction([], [], [], [], []), replace(TRUTH, relations=[])
    found = evaluate([TRUTH, TRUTH, bare], [GUESS, nothing, GUESS])
    assert (found["images"], found["R@100"]) == (2, pytest.approx(1 / 6))


def test_a_predicate_that_only_the_truth_has_joins_the_mean():
    found = evaluate([replace(TRUTH, relations=[[0, 1, 0], [1, 2, 3]])], [GUESS])
    assert (found["predicates"], found["mR@100"]) == (4, 0.25)
    assert np.isfinite(list(found.values())).all()


def test_mismatched_inputs():
    with pytest.raises(DataError, match="predictions ended after 1"):
        evaluate([TRUTH, TRUTH], [GUESS])
    with pytest.raises(DataError, match="use the task sgdet"):
        evaluate([SceneGraph(BOXES[:2], [0, 1], [[0, 1, 0]], (50, 10))], [GUESS])


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + 1, 0))
    return shared / (np.prod(a[2:] - a[:2] + 1) + np.prod(b[2:] - b[:2] + 1) - shared)


def brute_force(truths, guesses, task):
    """Sort everything, and compare every prediction with every annotation."""
    recalls, samples = defaultdict(list), []
    for truth, guess in zip(truths, guesses, strict=True):
        overlaps = np.array([[overlap(a, b) for b in guess.boxes] for a in truth.boxes])
        overlaps *= truth.labels[:, None] == guess.labels
        scores = (
            guess.predicate_probs
            * guess.label_scores[guess.pairs].prod(axis=1, dtype=float)[:, None]
        )
        every = sorted(np.ndindex(scores.shape), key=lambda entry: -scores[entry])
        best = [(row, p) for row, p in every if p == scores[row].argmax()]
        for name, ranking in (("R@20", best), ("ngR@20", every)):
            found = [
                any(
                    q == p and overlaps[[s, o], guess.pairs[row]].min() >= 0.5
                    for row, q in ranking[:20]
                )
                for s, o, p in truth.relations
            ]
            recalls[name].append(np.mean(found))
        for pair, probs in zip(guess.pairs, guess.predicate_probs, strict=True):
            labels = [
                p
                for s, o, p in truth.relations
                if (
                    overlaps[[s, o], pair].min() > 0.5
                    if task == "sgdet"
                    else (pair == (s, o)).all()
                )
            ]
            if labels:
                right, shares = probs.argmax() in labels, probs / probs.sum(dtype=float)
                true = probs.argmax() if right else labels[0]
                samples.append((shares.max(), right, true, shares[list(set(labels))].sum()))
    confidence, right, true, share = map(np.array, zip(*samples, strict=True))
    result = {"ece": ece(confidence, right), "sgece": mece(confidence, right, true)}
    return result | {"nll": -np.log(share).mean()} | {k: np.mean(v) for k, v in recalls.items()}


@pytest.mark.parametrize("task", ["sgcls", "sgdet"])
def test_against_brute_force_with_ties_and_duplicate_boxes(task):
    random, truths, guesses = np.random.default_rng(0), [], []
    for _ in range(30):
        boxes = np.tile(random.integers(0, 3, (8, 2)) * 2, 2) + np.array([0, 0, 9, 9])
        relations = random.integers(0, (8, 8, 4), (12, 3))
        truths.append(SceneGraph(boxes, random.integers(0, 2, 8), relations, (20, 20)))
        boxes = boxes + random.integers(0, 2, (8, 4)) * (task == "sgdet")
        objects = random.integers(0, 2, 8), random.choice([0.5, 1], 8)
        guesses.append(
            GraphPrediction(boxes, *objects, all_pairs(8), random.integers(1, 9, (56, 4)) / 32)
        )
    expected, found = brute_force(truths, guesses, task), evaluate(truths, guesses, task)
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_order_of_images_and_pairs_changes_nothing():
    data, random = make_scenes(40), np.random.default_rng(0)
    guesses = [true_scene_probabilities(graph) for graph in data]
    shuffled = [guess.take(random.permutation(len(guess.pairs))) for guess in guesses]
    assert evaluate(data.graphs[::-1], shuffled[::-1]) == pytest.approx(
        evaluate(data, guesses), abs=1e-3
    )


def test_no_prediction_is_kept():
    graph, pairs = make_scenes(1)[0], all_pairs(40)
    objects = np.tile(graph.boxes[0], (40, 1)), np.full(40, 99), np.ones(40)
    evaluate([graph], [true_scene_probabilities(graph)], "sgdet")
    guesses = (
        GraphPrediction(*objects, pairs, np.zeros((len(pairs), 50), "f4")) for _ in range(300)
    )
    tracemalloc.start()
    evaluate([graph] * 300, guesses, "sgdet")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # All the predictions take 94 MB.


def test_evaluation_needs_no_torch():
    code = "import sys, calibrant.graphs.held_out.evaluating; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_standard_evaluator_is_reproduced(real_data, reference_tool):
    folder = real_data / "graphs"
    train = read_graphs(folder / "vrd/annotations_train.json")
    for case in json.loads((folder / "reference_metrics.json").read_text()):
        truth, classes, predicates = reference_tool["load_truth"](case["dataset"], folder)
        truth = truth[: case["images"]]
        guesses = reference_tool["simulate"](truth, classes, predicates, case["task"], case["seed"])
        found = evaluate(
            (SceneGraph(**graph) for graph in truth),
            (GraphPrediction(**guess) for guess in guesses),
            case["task"],
            train,
        )
        assert {key: found[key] for key in case["metrics"]} == pytest.approx(
            case["metrics"], abs=1e-6
        )
