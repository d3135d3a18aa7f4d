from dataclasses import replace

import pytest

from calibrant.datasets import make_scenes
from calibrant.errors import CalibrantWarning, DataError
from calibrant.graphs import GraphDataset, SceneGraph, read_graphs
from calibrant.graphs.data.checks import check_known_classes, check_training_data, count_oddities


def test_oddities_are_counted_in_one_line():
    boxes = [[0, 0, 30, 5], [2, 2, 2, 8], [1, 1, 5, 5]]
    graph = SceneGraph(boxes, [0, 0, 0], [[0, 1, 0], [0, 1, 0], [2, 2, 0]], (20, 20))
    with pytest.warns(CalibrantWarning) as caught:
        check_training_data(GraphDataset([graph], ["a"], ["on"]))
    (warning,) = caught
    counted = "1 boxes out of frame, 1 boxes of no size, 1 self relations, 1 repeated relations"
    assert counted in str(warning.message)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda g: replace(g, relations=[]), "no relation"),
        (lambda g: replace(g, labels=g.labels + 12), "image scene-0-0.png: class"),
        (lambda g: replace(g, boxes=g.boxes / 640), "from 0 to 1"),
        (lambda g: replace(g, boxes=g.boxes - g.boxes[:, [0, 1, 0, 1]] * [0, 0, 1, 1]), "width"),
    ],
)
def test_unusable_training_data(spoil, message):
    data = make_scenes(5)
    with pytest.raises(DataError, match=message):
        check_training_data(replace(data, graphs=list(map(spoil, data))))


def test_unknown_classes_name_the_image():
    data = make_scenes(5)
    with pytest.warns(CalibrantWarning, match="scene-0-0.png: the model has no class 'person'"):
        check_known_classes(data, data.classes[1:])
    with pytest.raises(DataError, match="nor any other"):
        check_known_classes(data, ["sofa"])


def test_gqa_oddities(real_data):
    counts = count_oddities(read_graphs(real_data / "graphs/gqa200/GQA_200_Test.json"))
    assert (counts["boxes of no size"], counts["self relations"]) == (64, 207)
