from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import average_precision_score

from calibrant.graphs import GraphPrediction, SceneGraph, all_pairs, evaluate
from calibrant.graphs.data.boxes import box_iou
from calibrant.graphs.short_lists import best_distinct, short_list


def crowded_scenes(detected):
    """Small scenes that are full of ties, twin boxes and pairs with several predicates."""
    random = np.random.default_rng(0)
    for objects in random.integers(2, 9, 40):
        boxes = np.tile(random.integers(0, 4, (objects, 2)) * 2, 2) + np.array([0, 0, 9, 9])
        labels, pairs = random.integers(0, 3, objects), all_pairs(objects)
        relations = np.c_[random.choice(pairs, 12), random.integers(0, 4, 12)]
        truth, scores = SceneGraph(boxes, labels, relations, (20, 20)), np.ones(objects)
        if detected:
            boxes, scores = boxes + random.integers(0, 3, (objects, 4)), random.random(objects)
            labels = np.where(random.random(objects) < 0.3, random.integers(0, 4, objects), labels)
        probs = random.integers(1, 7, (len(pairs), 5)) / 32
        yield truth, GraphPrediction(boxes, labels, scores, pairs, probs)


def test_predicate_map_is_scikit_learns():
    examples, shares, annotated = list(crowded_scenes(False)), [], []
    for truth, guess in examples:
        for pair, probs in zip(guess.pairs.tolist(), guess.predicate_probs, strict=True):
            if own := [p for *ends, p in truth.relations.tolist() if ends == pair]:
                shares.append(probs / probs.sum())
                annotated.append(np.isin(range(4), own))
    expected = average_precision_score(annotated, np.array(shares)[:, :4])
    assert evaluate(*zip(*examples, strict=True))["predicate_mAP"] == pytest.approx(expected)


def as_coco(images):
    boxes = [
        {"image_id": image, "category_id": int(label), "bbox": [x, y, right - x + 1, low - y + 1]}
        | {"score": 1 if one.label_scores is None else one.label_scores[row]}
        for image, one in enumerate(images)
        for row, (label, (x, y, right, low)) in enumerate(zip(one.labels, one.boxes, strict=True))
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label} for label in range(4)],
        "annotations": [box | {"id": n, "area": 1, "iscrowd": 0} for n, box in enumerate(boxes, 1)],
    }
    coco.createIndex()
    return coco


def test_box_map_is_cocos():
    truths, guesses = zip(*crowded_scenes(True), strict=True)
    peer = COCOeval(as_coco(truths), as_coco(guesses), "bbox")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    assert 0.1 < peer.stats[1] < 0.9
    assert evaluate(truths, guesses, "sgdet")["mAP@50"] == pytest.approx(peer.stats[1])


@pytest.mark.parametrize("form", ["raw", "decided", "listed"])
def test_precision_of_the_best_five_against_brute_force(form):
    examples, right = list(crowded_scenes(True)), 0
    for truth, guess in examples:
        twins = (box_iou(guess.boxes, guess.boxes) >= 0.5) & (guess.labels[:, None] == guess.labels)
        hits = (box_iou(truth.boxes, guess.boxes) >= 0.5) & (truth.labels[:, None] == guess.labels)
        ranked, seen = guess.ranked(), []
        for (first, second), predicate in zip(ranked.pairs, ranked.predicates, strict=True):
            ends = {twins[first].argmax(), twins[second].argmax()}
            if len(ends) == 2 and ends not in seen and len(seen) < 5:
                seen.append(ends)
                right += any(
                    hits[s, first] and hits[o, second] and p == predicate
                    for s, o, p in truth.relations
                )
    truths, guesses = zip(*examples, strict=True)
    if form != "raw":
        guesses = [guess.ranked() for guess in guesses]
    if form == "listed":
        guesses = [replace(guess, predicate_probs=None) for guess in guesses]
    assert right > 10
    assert evaluate(truths, guesses, "sgdet")["P@5"] == pytest.approx(right / 5 / len(truths))


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_five_best_are_those_of_the_short_list(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 9)
    corners = rng.integers(3, size=(count, 2)) * 20.0  # so that some boxes are one object
    boxes, labels = np.hstack([corners, corners + 15]), rng.integers(2, size=count)
    pairs = all_pairs(count)
    scores = rng.integers(1, 9, len(pairs)) / 10  # with ties
    found = GraphPrediction(boxes, labels, np.ones(count), pairs, None, pairs[:, 0], scores)
    rows = best_distinct(found.boxes, found.labels, found.pairs, scores, 5)
    assert pairs[rows].tolist() == short_list(found, 5).pairs.tolist()
