"""`graphs evaluate`, `predict`, `calibrate`, `certify` and `convert`, on one small model."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from calibrant.datasets import make_scenes
from calibrant.graphs import read_graphs, write_graphs
from calibrant.graphs.training import train

RECALLS = ["R", "mR", "MR", "F", "ngR", "ngmR", "A", "zR", "hR", "tR"]
KEYS = {f"{name}@{depth}" for name in RECALLS for depth in (20, 50, 100)}
KEYS |= {
    "images",
    "predicates",
    "ece",
    "sgece",
    "nll",
    "mse",
    "triplet_ece",
    "P@5",
    "predicate_mAP",
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    for seed, name in enumerate(["train", "val", "test"]):
        write_graphs(folder / f"{name}.jsonl", make_scenes(150, seed))
    data, val = (read_graphs(folder / f"{name}.jsonl") for name in ("train", "val"))
    train(data, val, epochs=6).save(folder / "model")
    return folder


@pytest.fixture
def graphs(cli, trained, tmp_path, monkeypatch):
    """Run a `graphs` command in a copy of that folder."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path / "cache"))
    return lambda words: cli("graphs", *words.split())


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def relations(path):
    return [relation for line in lines(path) for relation in line["relations"]]


def write_detections(folder, data):
    graphs = [replace(g, boxes=g.boxes + 4, label_scores=np.full(len(g.boxes), 0.9)) for g in data]
    classes = [{"bicycle": "bike", "bird": "kite"}.get(name, name) for name in data.classes]
    write_graphs(folder / "found.jsonl", replace(data, graphs=graphs, classes=classes))


def test_a_model_and_its_saved_predictions_score_alike(graphs):
    own = graphs("evaluate model test.jsonl --json").json
    assert set(own) == KEYS
    assert graphs("predict model test.jsonl --out all.h5").status == 0
    saved = graphs("evaluate all.h5 test.jsonl --train train.jsonl --json").json
    assert saved == pytest.approx(own)
    common = graphs("evaluate model test.jsonl --balance 0 --json").json
    again = graphs("evaluate all.h5 test.jsonl --train train.jsonl --balance 0 --json").json
    assert again["A@100"] == common["A@100"]
    assert common["R@100"] > own["R@100"]
    assert common["mR@100"] < own["mR@100"]


def test_the_report_and_the_table(graphs, tmp_path):
    run = graphs("evaluate model test.jsonl --report page.html --rel-nms")
    assert "mR" in run.out
    assert "rel_nms" in run.out
    page = (tmp_path / "page.html").read_text()
    assert all(text in page for text in ("Recall against mean recall", "sitting on", "RelNms"))


def test_certified_decisions_are_those_that_evaluation_counts(graphs, tmp_path):
    run = graphs("certify model test.jsonl --accuracy 0.4 --out sure")
    assert "at least 40%" in run.out
    found = graphs("evaluate sure test.jsonl --json --report page.html").json
    graphs("predict sure test.jsonl --out few.jsonl --top 1")
    decisions = [relation["decision"] for relation in relations(tmp_path / "few.jsonl")]
    assert decisions.count("accept") == found["accepted_triplets"] > 150
    assert found["accepted_accuracy"] > 0.4
    assert "have drifted" not in (tmp_path / "page.html").read_text()
    run = graphs("predict sure test.jsonl --out few.jsonl --balance 0.2")
    assert "decision is left out" in run.err
    assert "decision" not in relations(tmp_path / "few.jsonl")[0]


def test_a_promise_outlives_a_failed_attempt_but_not_its_disproof(graphs, tmp_path):
    graphs("certify model test.jsonl --accuracy 0.4")
    before = (tmp_path / "model").read_bytes()
    assert "keeps its earlier promise" in graphs("certify model test.jsonl --accuracy 0.999").out
    assert (tmp_path / "model").read_bytes() == before
    data = make_scenes(100, seed=5)
    write_graphs(tmp_path / "other.jsonl", replace(data, predicates=data.predicates[::-1]))
    run = graphs("evaluate model other.jsonl --json")
    assert (run.json["promise_broken"], "promise does not hold" in run.err) == (1, True)
    assert "withdrawn" in graphs("certify model other.jsonl --accuracy 0.4").out
    assert graphs("evaluate model test.jsonl --json").json["accepted_triplets"] == 0


def test_a_report_offers_a_threshold_only_on_confidence_and_new_images(graphs, tmp_path):
    def page(words):
        graphs(f"evaluate {words} --report page.html")
        return (tmp_path / "page.html").read_text()

    assert "at least 60% of them right" in page("model test.jsonl")
    assert "no threshold is offered" in page("model train.jsonl")
    assert "calibrant graphs calibrate" in page("test.jsonl test.jsonl")


def test_certifying_never_uses_images_that_were_learned_from(graphs):
    run = graphs("certify model train.jsonl --accuracy 0.4")
    assert (run.status, "was trained on these images" in run.err) == (2, True)
    run = graphs("certify model val.jsonl --accuracy 0.4")
    assert (run.status, "Half of the images fit one" in run.err) == (0, True)


def test_another_detector_needs_its_own_calibration(graphs, tmp_path):
    write_detections(tmp_path, make_scenes(150, seed=2))
    run = graphs("predict model found.jsonl --out out.jsonl")
    assert "calibrant graphs calibrate" in run.err
    assert "kite (" in run.err
    assert "bike" not in run.err
    assert "confidence" not in relations(tmp_path / "out.jsonl")[0]
    assert graphs("calibrate model test.jsonl --detector found.jsonl").status == 0
    assert "kite" not in graphs("predict model found.jsonl --out out.jsonl --map kite=bird").err
    assert "confidence" in relations(tmp_path / "out.jsonl")[0]
    assert graphs("evaluate model test.jsonl --detector found.jsonl --json").json["R@100"] > 0.2


def test_photos_are_drawn_and_a_bad_one_is_skipped(graphs, tmp_path):
    data = make_scenes(3)
    write_detections(tmp_path, data)
    (tmp_path / "photos").mkdir()
    for graph in data:
        Image.new("RGB", graph.size).save(tmp_path / "photos" / graph.image)
    (tmp_path / "photos" / data[1].image).write_text("broken")
    run = graphs("predict model photos --detector found.jsonl --out out.jsonl --draw drawn")
    assert (run.status, "scene-0-1.png" in run.err) == (1, True)
    written = lines(tmp_path / "out.jsonl")
    assert [line["image"] for line in written] == ["photos/scene-0-0.png", "photos/scene-0-2.png"]
    assert all(1 <= len(line["relations"]) <= 10 for line in written)
    assert len(list((tmp_path / "drawn").iterdir())) == 2


def test_images_with_fewer_than_two_objects_stay_in_the_output(graphs, tmp_path):
    data = make_scenes(3)
    data.graphs = [g.with_objects(np.arange(len(g.boxes)) < n) for n, g in enumerate(data)]
    write_graphs(tmp_path / "few.jsonl", data)
    assert graphs("predict model few.jsonl --out out.jsonl --draw drawn").status == 0
    assert [len(line["relations"]) for line in lines(tmp_path / "out.jsonl")] == [0, 0, 1]
    assert graphs("predict model few.jsonl --out out.h5").status == 0


def test_another_systems_predictions_are_calibrated_and_converted(graphs, tmp_path):
    for name in ("val", "test"):
        graphs(f"predict model {name}.jsonl --out {name}.h5 --balance 0")
    assert graphs("calibrate val.h5 val.jsonl --train train.jsonl --out fitted").status == 0
    theirs = graphs("evaluate test.h5 test.jsonl --calibrator fitted --balance 0.5 --json").json
    ours = graphs("evaluate model test.jsonl --balance 0.5 --json").json
    assert theirs == pytest.approx(ours, abs=0.01)
    graphs("convert test.h5 --calibrator fitted --top 2 --out short.jsonl")
    assert len(relations(tmp_path / "short.jsonl")) == 300
    assert graphs("evaluate short.jsonl test.jsonl --report page.html").status == 0
    assert graphs("convert test.h5 --truth test.jsonl --out sgbench.json").status == 0


def test_a_model_refuses_boxes_that_are_shares_of_the_photo(graphs, tmp_path):
    data = make_scenes(3)
    data.graphs = [replace(graph, boxes=graph.boxes / 640) for graph in data]
    write_graphs(tmp_path / "shares.jsonl", data)
    for words in ("predict model shares.jsonl --out a.h5", "evaluate model shares.jsonl"):
        assert "boxes from 0 to 1" in graphs(words).err
    data.graphs = [replace(graph, boxes=graph.boxes * 2000) for graph in data]
    write_graphs(tmp_path / "large.jsonl", data)
    assert "boxes out of frame" in graphs("predict model large.jsonl --out a.h5").err


def test_convert_there_and_back(graphs, tmp_path):
    graphs("convert test.jsonl --out coco.json")
    graphs("convert coco.json --out back.jsonl")
    assert lines(tmp_path / "back.jsonl") == lines(tmp_path / "test.jsonl")
    graphs("convert test.jsonl --out small.jsonl --predicates 2")
    assert read_graphs(tmp_path / "small.jsonl").predicates == ["near", "on"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate missing test.jsonl", "no such file"),
        ("evaluate model model", "model"),
        ("evaluate test.jsonl test.jsonl --calibrator model", "not a model"),
        ("evaluate model test.jsonl --task sgdet", "needs --detector"),
        ("evaluate model test.jsonl --report model", "one of the inputs"),
        ("evaluate test.jsonl test.jsonl --balance 0.5", "--train"),
        ("predict model test.jsonl --out test.jsonl", "one of the inputs"),
        ("predict model test.jsonl --out train.jsonl", "so it is kept"),
        ("predict model test.jsonl --out a.csv", "must end in"),
        ("predict model . --out a.jsonl", "Photos need a detector"),
        ("certify model test.jsonl --accuracy 80", "accuracy"),
        ("convert test.jsonl --out a.jsonl --split val", "no split"),
    ],
)
def test_mistakes_exit_2_and_change_nothing(graphs, tmp_path, words, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = graphs(words)
    assert (run.status, message in run.err) == (2, True), run.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
