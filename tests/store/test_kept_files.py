"""Files from the first release open, predict alike and keep their promises, in every later one.

Never remake the files in `kept/`. More are in `labels/kept` and `graphs/learning/kept`.
"""

import json
import re
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest

from calibrant import load
from calibrant.graphs import read_graphs, read_predictions
from calibrant.labels import predict_file
from calibrant.tables import read_table

KEPT = Path(__file__).with_name("kept")
RELEASED_TYPES = (KEPT / "types.txt").read_text().split()
# Today's name for each field of a graph's prediction that had another in format 1.
RENAMED = {"confidence": "predicate_confidence", "match_probability": "confidence"}

runpy.run_path(str(KEPT / "plug_in.py"))


def stems(pattern):
    return sorted(path.stem for path in KEPT.glob(pattern))


@pytest.fixture(autouse=True)
def beside_the_tiny_networks(monkeypatch, tmp_path):
    monkeypatch.chdir(KEPT)
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=["as kept", "saved again"])
def opened(request, tmp_path):
    def open_model(name):
        model = load(f"{name}.calibrant")
        if request.param == "saved again":
            model.save(tmp_path / "model")
            model = load(tmp_path / "model")
        return model

    return open_model


def assert_graphs_match(found, name, unstored=()):
    with np.load(f"{name}.npz") as expected:
        for field in expected.keys() - unstored:
            values = np.concatenate([getattr(one, RENAMED.get(field, field)) for one in found])
            np.testing.assert_allclose(values, expected[field], atol=1e-4, err_msg=field)


def test_every_released_type_is_in_a_kept_file():
    found = set()
    for path in KEPT.parents[1].glob("**/kept/*.calibrant"):
        with zipfile.ZipFile(path) as archive:
            found.update(re.findall(r'"object": \["(.+?)"', archive.read("manifest.json").decode()))
    assert found >= set(RELEASED_TYPES)
    assert len(RELEASED_TYPES) == 52


@pytest.mark.parametrize(
    "name", ["isotonic", "platt", "beta", "classwise", "temperature", "boosted"]
)
def test_calibrators(name, opened):
    with np.load(f"{name}.npz") as kept:
        given = [kept[key] for key in sorted(kept) if key != "confidence"]
        assert opened(name).predict(*given) == pytest.approx(kept["confidence"], abs=1e-9)


@pytest.mark.parametrize("name", stems("labels-*.calibrant"))
def test_label_models(name, opened, tmp_path):
    predict_file(opened(name), "notes.csv", tmp_path / "out.csv")
    found, expected = read_table(tmp_path / "out.csv"), read_table(f"{name}.csv")
    assert found.numbers("confidence") == pytest.approx(expected.numbers("confidence"), abs=1e-4)
    certified = "decision" in Path(f"{name}.csv").read_text()
    for column in ["labels", *["decision"] * certified]:
        assert list(found.texts(column)) == list(expected.texts(column))


@pytest.mark.parametrize("name", stems("matrix-*.calibrant"))
def test_estimators_and_a_users_own(name, opened):
    with np.load(f"{name}.npz") as kept:
        said, confidence = opened(name).predict_with_confidence(kept["X"])
        assert said.tolist() == kept["said"].tolist()
        assert confidence == pytest.approx(kept["confidence"], abs=1e-4)


@pytest.mark.parametrize(
    ("answers", "name", "data", "options"),
    [
        ("certified", "certified", "scenes.jsonl", {}),
        ("detected", "certified", "scenes.jsonl", {"detector": "found.jsonl"}),
        ("sgdet", "sgdet", "scenes.jsonl", {"balance": 0.5}),
        ("pixels", "pixels", "photos/scenes-1.jsonl", {}),
        ("backbone", "backbone", "photos/scenes-1.jsonl", {}),
    ],
)
def test_graph_models(answers, name, data, options, opened):
    found = list(opened(f"graphs-{name}").predict(read_graphs(data), **options))
    assert_graphs_match(found, f"graphs-{answers}")


def test_predictions_of_every_pair():
    assert_graphs_match(list(read_predictions("predictions.h5")), "graphs-certified", ["accepted"])


def relations_in(name):
    lines = Path(name).read_text().splitlines()
    return [relation for line in lines for relation in json.loads(line)["relations"]]


def assert_relations_match(found, name):
    expected = relations_in(name)
    for field in ("confidence", "match_probability"):
        values = np.concatenate([getattr(one, RENAMED.get(field, field)) for one in found])
        assert values == pytest.approx([relation[field] for relation in expected], abs=1e-3)


def test_short_lists():
    found = list(read_predictions("predictions.jsonl"))
    assert_relations_match(found, "predictions.jsonl")


def test_another_systems_calibrator(opened, cli, tmp_path):
    opened("system").save(tmp_path / "system")
    out = tmp_path / "out.jsonl"
    cli("graphs", "convert", "predictions.h5", "--calibrator", tmp_path / "system", "--out", out)
    assert_relations_match(list(read_predictions(out)), "system.jsonl")
