import numpy as np
from PIL import Image

from calibrant.datasets import make_scenes, render_scenes, true_scene_probabilities
from calibrant.datasets.rendered import PIXEL_PREDICATES
from calibrant.graphs import TrainingCounts, evaluate, read_graphs


def test_scenes_follow_their_stated_probabilities():
    data = make_scenes(600, seed=4)
    truths = [true_scene_probabilities(graph) for graph in data]
    expected = sum(truth.predicate_probs.sum(axis=0) for truth in truths)
    counts = TrainingCounts.of(data).predicate_counts
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()
    assert counts.max() > 25 * counts.min()
    assert evaluate(data, truths)["ece"] < 0.02
    assert np.array_equal(make_scenes(3, seed=4)[2].relations, data[2].relations)


def test_pixel_predicates_differ_in_colour_alone(tmp_path):
    data = read_graphs(render_scenes(tmp_path, 60).path)
    colours, gaps = {name: set() for name in PIXEL_PREDICATES}, set()
    for graph in data:
        for subject, target, predicate in graph.relations:
            if (name := data.predicates[predicate]) in colours:
                first, second = graph.boxes[[subject, target]].astype(int)
                with Image.open(data.image_path(graph)) as picture:
                    colours[name].add(picture.getpixel((first[2] + 16, (first[1] + first[3]) // 2)))
                gaps.add(second[0] - first[2])
    assert [len(found) for found in colours.values()] == [1, 1, 1]
    assert len(set.union(*colours.values())) == 3
    assert gaps == {32}
