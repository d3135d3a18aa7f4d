from collections import Counter

import numpy as np
import pytest

from calibrant.datasets.scenes import make_scenes
from calibrant.graphs import SceneGraph
from calibrant.graphs.data.scenes import IGNORED, Scenes
from calibrant.graphs.learning.flips import find_opposites, mirrored
from calibrant.graphs.learning.proposals import with_proposals
from calibrant.graphs.learning.sampling import plan_epoch, sample_pairs
from calibrant.graphs.nn.batching import make_batch
from calibrant.graphs.settings import Settings

SIDE_BY_SIDE = [[0, 0, 20, 20], [60, 0, 90, 30]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_taking_images_equals_flattening_them():
    data, images = make_scenes(9, seed=0), np.array([7, 2, 2, 0])
    taken, expected = Scenes.of(data, 12).take(images), Scenes.of(data.take(images), 12)
    for name in ("starts", "boxes", "labels", "relations"):
        np.testing.assert_array_equal(getattr(taken, name), getattr(expected, name))


def test_an_epoch_has_each_image_once(rng):
    plan = plan_epoch(Scenes.of(make_scenes(101, seed=0), 12), 8, rng)
    assert sorted(np.concatenate(plan)) == list(range(101))
    assert sorted(map(len, plan)) == [5] + [8] * 12


def test_a_batch_keeps_every_relation_and_a_known_share_of_background(rng):
    data = make_scenes(10, seed=0)
    scenes = Scenes.of(data, 12)
    batch = make_batch(scenes, *sample_pairs(scenes, Settings(background_pairs=5), rng))
    width = batch.present.shape[1]
    for image, graph in enumerate(data):
        own = batch.images == image
        rows = np.column_stack([batch.pairs[own] % width, batch.predicates[own] - 1])
        assert set(map(tuple, rows[rows[:, 2] >= 0])) == set(map(tuple, graph.relations))
        background = len(graph.boxes) * (len(graph.boxes) - 1) - len(graph.relations)
        assert 0 < (drawn := (rows[:, 2] < 0).sum()) <= 5
        assert batch.background_rates[own][0] == pytest.approx(drawn / background)


def test_a_pair_with_several_annotations_gets_each_in_turn_and_an_ignored_one_none(rng):
    scenes = Scenes.of([SceneGraph(SIDE_BY_SIDE, [0, 0], [[0, 1, 0], [0, 1, 1]], (99, 99))], 1)
    drawn = Counter(sample_pairs(scenes, Settings(), rng)[0][0, 0, 1] for _ in range(200))
    assert drawn.keys() == {1, 2}
    assert 70 < drawn[1] < 130
    ignoring = scenes.with_predicates(np.full(2, IGNORED))
    assert make_batch(ignoring, *sample_pairs(ignoring, Settings(), rng)).pairs.tolist() == [[1, 0]]


def test_proposals_take_the_labels_and_relations_that_they_match(rng):
    truth = SceneGraph(SIDE_BY_SIDE, [0, 1], [[0, 1, 4]], (100, 100))
    boxes = [[0, 0, 20, 18], [0, 1, 20, 20], [62, 0, 90, 30], [0, 0, 20, 9]]
    found = SceneGraph(boxes, [2, 7, 1, 0], [], (100, 100), label_scores=[0.9, 0.8, 0.7, 0.6])
    scenes = with_proposals(
        Scenes.of([truth] * 2, 3), Scenes.of([found] * 2, 3, detected=True), rng
    )
    second = scenes.take(np.array([1]))
    assert second.labels.tolist() == [0, 1, 0, 0, 1, 3]
    assert second.hints.tolist() == [3, 1, 2, 3, 1, 0]
    relations = set(map(tuple, second.relations))
    assert len(relations) == 4
    assert relations < {(subject, target, 5) for subject in (0, 2, 3) for target in (1, 4)}
    grid, _ = sample_pairs(second, Settings(), rng)
    assert (grid[0, 5] == IGNORED).all()


def sided_scenes():
    graph = SceneGraph(SIDE_BY_SIDE, [0, 0], [[0, 1, 0], [1, 0, 1], [0, 1, 2], [1, 0, 2]], (99, 99))
    return Scenes.of([graph] * 40, 1)


def test_flips_keep_left_and_right_true(rng):
    opposites = find_opposites(sided_scenes(), ["cup"], ["Left of", "right of", "near"])
    flipped = mirrored(sided_scenes(), opposites, rng)
    subjects, objects, predicates = flipped.relations.T
    on_the_left = flipped.boxes[subjects, 2] < flipped.boxes[objects, 0]
    assert on_the_left[predicates == 1].all()
    assert not on_the_left[predicates == 2].any()
    assert 10 < on_the_left[::4].sum() < 30
    assert (predicates == 3).sum() == 80


@pytest.mark.parametrize(
    ("classes", "predicates"),
    [
        (["cup"], ["links von", "rechts von", "neben"]),
        (["cup"], ["left of", "right of", "to the left side of"]),
        (["left_hand"], ["left of", "right of", "near"]),
    ],
)
def test_flips_are_off_where_a_side_cannot_be_swapped(classes, predicates):
    assert find_opposites(sided_scenes(), classes, predicates) is None
