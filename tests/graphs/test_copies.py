from dataclasses import replace

import numpy as np
import pytest

from calibrant.datasets import make_scenes
from calibrant.graphs.data.copies import SeenImages, copy_groups

SCENES = make_scenes(300)
RANDOM = np.random.default_rng(0)


def mirrored(graph):
    return replace(graph, boxes=graph.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (640, 0, 640, 0))


CHANGES = {
    "renamed": lambda graph: graph,
    "reordered": lambda graph: replace(graph, boxes=graph.boxes[::-1], labels=graph.labels[::-1]),
    "resized": lambda graph: replace(graph, boxes=graph.boxes / 2, size=(320, 240)),
    "mirrored": mirrored,
    "padded": lambda graph: replace(graph, boxes=graph.boxes + 60, size=(800, 560)),
    "drawn anew": lambda g: replace(g, boxes=g.boxes + RANDOM.uniform(-4, 4, g.boxes.shape)),
    "an object fewer": lambda graph: graph.with_objects(np.arange(len(graph.boxes)) > 0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_image_is_known_again_and_is_one_draw_with_its_original(change):
    copies = [replace(CHANGES[change](graph), image=None) for graph in SCENES]
    assert SeenImages.of(SCENES).knows(copies).mean() > 0.98
    originals, again = copy_groups([*SCENES, *copies]).reshape(2, -1)
    assert (originals == again).mean() > 0.98
    assert len(set(originals)) == len(SCENES)


def test_other_images_and_empty_ones_are_new():
    empty = replace(SCENES[0].with_objects(np.zeros(len(SCENES[0].boxes), bool)), image=None)
    assert not SeenImages.of([*SCENES, empty]).knows([*make_scenes(300, seed=1), empty]).any()
    assert len(set(copy_groups([empty, empty]))) == 2


def test_other_objects_in_nearly_the_same_places_are_new():
    others = [replace(graph, boxes=graph.boxes + 2, labels=graph.labels + 1) for graph in SCENES]
    assert not SeenImages.of(SCENES).knows(others).any()


def test_hundreds_of_near_copies_are_still_one_draw():
    copies = [replace(CHANGES["drawn anew"](g), image=None) for g in SCENES.graphs[:3] * 400]
    assert len(set(copy_groups(copies))) == 3


def test_two_annotations_of_one_photo_are_one_draw():
    graphs = [SCENES[0], replace(SCENES[1], image=SCENES[0].image), SCENES[2]]
    assert copy_groups(graphs).tolist() == [0, 0, 1]
