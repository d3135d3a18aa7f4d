from dataclasses import replace

import numpy as np
import pytest

from calibrant import load
from calibrant.graphs import GraphDataset, SceneGraph
from calibrant.graphs.short_lists import short_list
from calibrant.graphs.training import train

PREDICATES = ["holds", "looks at", "swings", "sits on"]
QUICK = {"members": 1, "epochs": 10, "width": 16, "pair_width": 32, "embedding_width": 16}


def players(folder, images, seed, telling=True):
    """A racket is always held, looked at 80% of the time, and swung just where the map says so."""
    random, graphs = np.random.default_rng(seed), []
    for image in range(images):
        racket, looks, swings = random.random(3) < (0.7, 0.8, 0.5)
        said = np.flatnonzero([racket, racket and looks, racket and swings, not racket])
        boxes = np.array([[5, 5, 40, 90], [55, 30, 90, 60]]) + random.integers(0, 9, (2, 4))
        name, relations = f"{seed}-{image}", [[0, 1, predicate] for predicate in said]
        graphs.append(SceneGraph(boxes, [0, 2 - racket], relations, (100, 100), f"{name}.jpg"))
        cells = random.normal(size=(4, 4, 8))
        cells[:, :2, 0] += 2 * swings * telling
        np.save(folder / name, cells)
    return GraphDataset(graphs, ["person", "racket", "chair"], PREDICATES)


def both_models(folder, telling):
    data, val, test = (
        players(folder, images, seed, telling) for seed, images in enumerate([600, 200, 200])
    )
    options = {"features": folder, "checkpoints": folder / "runs", **QUICK}
    return (
        train(data, val, pixels=False, backbone="own", **options),
        train(data, val, backbone="own", **options),
        test,
    )


def test_each_predicate_gets_its_own_chance_and_pixels_add_what_they_show(tmp_path):
    blind, seeing, test = both_models(tmp_path, telling=True)
    rackets = replace(test, graphs=[graph for graph in test if graph.labels[1] == 1])
    chances = np.array([found.predicate_chances()[0] for found in blind.predict(rackets)])
    assert chances.mean(axis=0) == pytest.approx([1, 0.8, 0.5, 0], abs=0.1)

    seeing.save(tmp_path / "model")
    lists = map(short_list, load(tmp_path / "model").predict(rackets, features=tmp_path))
    right = [
        set(listed.predicates) == {0, 1, *graph.relations[:, 2]}
        for graph, listed in zip(rackets, lists, strict=True)
    ]
    assert np.mean(right) > 0.9
    gain = seeing.evaluate(test, features=tmp_path).metrics["predicate_mAP"]
    assert gain > blind.evaluate(test).metrics["predicate_mAP"] + 0.08


def test_pixels_that_show_nothing_change_next_to_nothing(tmp_path):
    blind, seeing, test = both_models(tmp_path, telling=False)
    without, with_noise = (
        np.array([found.predicate_chances()[0] for found in model.predict(test, features=tmp_path)])
        for model in (blind, seeing)
    )
    assert np.abs(without - with_noise).mean() < 0.02
