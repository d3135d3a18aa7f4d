from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from calibrant.datasets import make_scenes, render_scenes, true_scene_probabilities
from calibrant.errors import OutputError
from calibrant.graphs import GraphPrediction
from calibrant.graphs.drawing import Drawer, draw_graph
from calibrant.graphs.short_lists import short_list


def test_boxes_land_on_the_photo_even_if_it_was_resized():
    boxes = [[20, 20, 50, 40], [60, 10, 90, 45]]
    guess = GraphPrediction(boxes, [0, 1], [1, 1], [[0, 1]], [[0.9]], size=(100, 50))
    picture = draw_graph(guess, ["a\n$b", "犬" * 99], ["on"], Image.new("RGB", (400, 200)))
    pixels = np.asarray(picture)
    assert pixels[216, 145].tolist() == [0x0B, 0x63, 0xC5]  # the first box's left edge
    assert not pixels[216, 250].any()
    assert (pixels[:, 720:] < 128).any()


def test_names_cannot_leave_the_folder_or_collide(tmp_path):
    names = [
        "../up.jpg",
        str(tmp_path / "abs.jpg"),
        "..\\win.jpg",
        "a/x.jpg",
        "b/X.png",
        "..",
        None,
    ]
    data, folder = make_scenes(len(names)), tmp_path / "deep" / "drawn"
    data.graphs = [replace(graph, image=name) for graph, name in zip(data, names, strict=True)]
    drawer = Drawer(folder, data)
    for index, graph in enumerate(data):
        drawer.draw(index, short_list(true_scene_probabilities(graph)), data)
    assert [path.parent for path in tmp_path.rglob("*.jpg")] == [folder] * len(names)


def test_photos_are_never_drawn_over(tmp_path):
    with pytest.raises(OutputError, match="photos are in it"):
        Drawer(tmp_path, render_scenes(tmp_path, 1))


def test_only_earlier_drawings_are_replaced(tmp_path):
    data = make_scenes(1)
    data.graphs = [replace(data[0], image="a.jpg")]
    Image.new("RGB", (8, 8)).save(original := tmp_path / "a.jpg")
    before, listed = original.read_bytes(), short_list(true_scene_probabilities(data[0]))
    drawn = {Drawer(tmp_path, data).draw(0, listed, data).name for _ in range(2)}
    assert (drawn, original.read_bytes()) == ({"a-2.jpg"}, before)


def test_names_and_frames_leave_a_cluster_of_small_objects_in_view():
    corners = np.array([(x, y) for x in (300, 340, 380) for y in (300, 340, 380)])
    boxes, pairs = np.c_[corners, corners + 14], [[0, other] for other in range(1, 9)]
    guess = GraphPrediction(boxes, [0] * 9, [1] * 9, pairs, [[0.9]] * 8, size=(720, 720))
    pixels = np.asarray(draw_graph(guess, ["sunglasses"], ["by"], Image.new("RGB", (720, 720))))
    hidden = [
        pixels[top:bottom, left:right].any(axis=2).mean() for left, top, right, bottom in boxes
    ]
    assert max(hidden) < 0.3  # A line to a name may cross one.
