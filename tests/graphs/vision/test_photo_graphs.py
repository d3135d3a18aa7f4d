import json
from dataclasses import replace

import pytest
from PIL import Image

from calibrant.datasets import render_scenes
from calibrant.errors import DataError, SettingError
from calibrant.graphs import write_graphs
from calibrant.graphs.predicting import predict_file
from calibrant.graphs.training import train


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return render_scenes(tmp_path_factory.mktemp("scenes"), 12)


@pytest.fixture(scope="module")
def model(scenes):
    return train(scenes, backbone="pixels", image_side=56, epochs=1, members=1)


@pytest.fixture(scope="module")
def found(scenes):
    graphs = [replace(graph, label_scores=[0.9] * len(graph.boxes)) for graph in scenes]
    write_graphs(path := scenes.image_folder / "found.jsonl", replace(scenes, graphs=graphs))
    return path


def test_paths_images_and_bytes_give_the_commands_line(model, scenes, found, tmp_path, monkeypatch):
    path = scenes.image_path(scenes[0])
    with pytest.warns(match="not been calibrated"):
        predict_file(model, path, out := path.with_name("out.jsonl"), detector=found)
    line = json.loads(out.read_text())
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path))
    for photo in (path, str(path), path.read_bytes(), Image.open(path)):
        (graph,) = model.predict_photos(photo, names=[path.name], detector=found)
        assert graph.record == line
    best, relation = graph.triplets[0], line["relations"][0]
    assert {"label": best.object, "box": list(best.object_box), "score": 0.9} == (
        line["objects"][relation["object"]]
    )
    assert str(best) == f"{best.subject} {relation['predicate']} {best.object}"
    assert not list(tmp_path.iterdir())


def test_bad_photos_are_named(model, scenes, found):
    good = scenes.image_path(scenes[0])
    with pytest.raises(DataError, match="image number 2: cannot read the photo"):
        list(model.predict_photos([good, good.read_bytes()[:300]], detector=found))
    with pytest.raises(SettingError, match="Photos need a detector"):
        list(model.predict_photos([good]))
