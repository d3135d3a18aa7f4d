import numpy as np
import pytest

from calibrant.errors import DataError
from calibrant.graphs import GraphDataset, GraphPrediction, SceneGraph
from calibrant.graphs.data.boxes import box_iou, safe_boxes

BOXES = [[0, 0, 9, 9], [5, 0, 14, 9]]
GRAPH = {"boxes": BOXES, "labels": [0, 1], "relations": [[0, 1, 2]], "size": (20, 10)}
GUESS = {"boxes": BOXES, "labels": [0, 1], "label_scores": [0.5, 0.8], "pairs": [[0, 1], [1, 0]]}
GUESS["predicate_probs"] = [[0.1, 0.3], [0.5, 0.0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [[0, 0, 9], [1, 1, 2]]}, r"shape \(n, 4\)"),
        ({"boxes": [[0, 0, 9, np.nan], BOXES[1]]}, "NaN"),
        ({"boxes": np.zeros((1001, 4))}, "1,000 objects at most"),
        ({"labels": ["cat", "dog"]}, "numbers only"),
        ({"labels": [0.5, 1]}, "whole numbers"),
        ({"labels": [0]}, r"shape \(2\)"),
        ({"relations": [[0, 1, 0], [0, 2, 0]]}, "relation 1 points at object 2"),
        ({"relations": [[-1, 1, 0]]}, "whole numbers"),
        ({"size": (0, 10)}, "width and a height"),
    ],
)
def test_a_bad_graph_is_refused(change, message):
    with pytest.raises(DataError, match=message):
        SceneGraph(**GRAPH | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predicate_probs": [[2.5, -1], [0, 0]]}, "not logits"),
        ({"predicate_probs": [[np.nan, 0], [0, 0]]}, "NaN"),
        ({"predicate_probs": None}, "predicates and scores"),
        ({"pairs": [[0, 1], [0, 1]]}, "same pair twice"),
        ({"predicates": [0, 2]}, "no column for predicate 2"),
        ({"confidence": [50, 20]}, "percentages"),
        ({"scores": [np.nan, 1]}, "NaN"),
    ],
)
def test_a_bad_prediction_is_refused(change, message):
    with pytest.raises(DataError, match=message):
        GraphPrediction(**GUESS | change)


def test_defaults_of_a_prediction():
    ranked = GraphPrediction(
        **GUESS | {"predicate_probs": np.float16(GUESS["predicate_probs"])}
    ).ranked()
    assert ranked.pairs.tolist() == [[1, 0], [0, 1]]
    assert ranked.predicates.tolist() == [0, 1]
    assert ranked.scores == pytest.approx([0.2, 0.12], abs=1e-3)
    assert ranked.predicate_confidence == pytest.approx([1, 0.75], abs=1e-3)


def test_tensors_are_taken_as_they_come():
    import torch

    probs = torch.tensor([[0.25, 0.5], [1, 0]], dtype=torch.bfloat16, requires_grad=True)
    guess = GraphPrediction(**GUESS | {"predicate_probs": probs, "labels": torch.tensor([0, 1])})
    assert guess.predicate_probs.tolist() == [[0.25, 0.5], [1, 0]]


def test_an_image_may_be_empty():
    assert SceneGraph([], [], [], (5, 5)).relations.shape == (0, 3)
    assert GraphPrediction([], [], [], [], []).ranked().pairs.shape == (0, 2)


def test_vocabularies_are_matched_by_name():
    data = GraphDataset([SceneGraph(**GRAPH)], ["cafe\u0301 ", "dog", "unused"], ["a", "b", "c"])
    moved = data.with_vocabulary(["dog", "café"], ["b", "a"])
    assert (moved.classes, moved.predicates) == (["dog", "café"], ["b", "a", "c"])
    assert moved[0].labels.tolist() == [1, 0]
    assert data[0].labels.tolist() == [0, 1]


def test_commonest_drops_objects_with_their_relations():
    relations = [[0, 1, 0], [1, 2, 1], [2, 1, 1], [2, 3, 2], [0, 3, 0], [0, 2, 0]]
    graph = SceneGraph(np.arange(16).reshape(4, 4), [0, 1, 1, 1], relations, (20, 20))
    kept = GraphDataset([graph], ["rare", "common"], ["a", "b", "c"]).commonest(1, 1)
    assert (kept.classes, kept.predicates) == (["common"], ["b"])
    assert kept[0].relations.tolist() == [[0, 1, 0], [1, 0, 0]]
    assert kept[0].boxes[:, 0].tolist() == [4, 8, 12]
    assert graph.relations.tolist() == relations


def test_box_geometry():
    boxes = np.float32(BOXES)
    assert box_iou(boxes, boxes)[0, 1] == pytest.approx(50 / 150)
    odd = np.float32([[-5, -5, 30, 30], [8, 8, 2, 2], [4, 4, 4, 4], [50, 50, 60, 60]])
    expected = [[0, 0, 20, 10], [2, 2, 8, 8], [4, 4, 5, 5], [19, 9, 20, 10]]
    assert safe_boxes(odd, (20, 10)).tolist() == expected
