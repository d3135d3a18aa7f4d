"""Files as other tools and other machines leave them."""

import io
import json
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest

from calibrant.cli.app import main
from calibrant.datasets import make_scenes, true_scene_probabilities
from calibrant.errors import DataError
from calibrant.graphs import (
    Predictions,
    read_graphs,
    read_predictions,
    write_graphs,
    write_predictions,
)
from calibrant.graphs.data.checks import check_boxes


def change(path, **fields):
    """Set the fields of a file's one record, and remove those that are None."""
    record = json.loads(path.read_text()) | fields
    path.write_text(json.dumps({key: value for key, value in record.items() if value is not None}))
    return path


@pytest.fixture
def predicted(sample, tmp_path):
    relation = {"subject": 0, "predicate": "riding", "object": 1, "score": 0.5, "confidence": 0.25}
    relation |= {"predicate_confidence": 0.75, "decision": "review"}
    path = change(sample("jsonl"), relations=[relation], calibrant_format=2)
    return path.rename(tmp_path / "predicted.jsonl")


def test_one_image_with_boxes_as_shares_is_named():
    data = make_scenes(3)
    data[0].boxes[:] = 0
    check_boxes(data)
    data[2].boxes /= data[2].size * 2
    with pytest.raises(DataError, match=f"{data.place(2)} has boxes from 0 to 1"):
        check_boxes(data)


@pytest.mark.parametrize(
    "command",
    [
        "convert shares.jsonl --out a.json",
        "evaluate pixels.h5 shares.jsonl",
        "evaluate shares.h5 pixels.jsonl",
    ],
)
def test_commands_check_boxes_alike(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    data = make_scenes(3)
    found = [true_scene_probabilities(graph) for graph in data]
    for name in ("pixels", "shares"):
        write_graphs(f"{name}.jsonl", data)
        write_predictions(f"{name}.h5", Predictions(found.__iter__, data.classes, data.predicates))
        data.graphs = [replace(graph, boxes=graph.boxes / 640) for graph in data]
        found = [replace(guess, boxes=guess.boxes / 640) for guess in found]
    assert "boxes from 0 to 1" in cli("graphs", *command.split()).err


@pytest.mark.parametrize(("name", "key"), [("jsonl", "relations"), ("coco", "rel_annotations")])
def test_relations_under_a_strange_key_are_named_and_both_hints_work(sample, name, key):
    path = sample(name)
    relations = json.loads(path.read_text())[key]
    with pytest.raises(DataError, match=f'"links" seems to hold relations.*rename it "{key}"'):
        read_graphs(change(path, links=relations, **{key: None}))
    assert len(read_graphs(change(path, **{key: []}))[0].relations) == 0
    assert len(read_graphs(change(path, links=None, **{key: relations}))[0].relations) == 1


def test_relations_inside_objects_are_named_but_other_lists_are_not(sample):
    item = {"label": "man", "box": [0, 0, 9, 9], "attributes": [{"name": "tall"}]}
    path = change(sample("jsonl"), relations=None, objects=[item], related=["8.jpg"])
    assert len(read_graphs(path)[0].boxes) == 1
    with pytest.raises(DataError, match='"edges" seems to hold relations'):
        read_graphs(change(path, objects=[item | {"edges": [["on", 0]]}]))


def test_other_data_in_the_layout_of_vg150_keeps_its_splits_names_and_boxes(sample):
    path = sample("vg150", split=[0] * 5010 + [2])
    infos = [{"image_id": "a", "file_name": "a.png", "width": 2048, "height": 512}] * 5011
    path.with_name("image_data.json").write_text(json.dumps(infos))
    with h5py.File(path, "r+") as file:
        file["boxes_1024"] = file.pop("boxes_1024")[:] + np.array([0.25, 0, 0, 0])
    data = read_graphs(path)
    assert {name: len(rows) for name, rows in data.splits.items()} == {"train": 5010, "test": 1}
    assert (data[0].image, data[0].boxes[0].tolist()) == ("a.png", [40.5, 80, 200.5, 360])


def test_coco_keeps_confidences_and_is_not_taken_for_annotations(cli, predicted, tmp_path):
    assert (
        cli("graphs", "convert", predicted, "--to", "coco", "--out", tmp_path / "a.json").status
        == 0
    )
    (relation,) = json.loads((tmp_path / "a.json").read_text())["rel_annotations"]
    kept = [relation[key] for key in ("score", "confidence", "predicate_confidence", "decision")]
    assert kept == [0.5, 0.25, 0.75, "review"]
    data = read_graphs(tmp_path / "a.json")
    assert data.predicted
    np.testing.assert_array_equal(data[0].relations, [[0, 1, data.predicates.index("riding")]])


@pytest.mark.parametrize(("test_ids", "kept"), [(["107"], 2), ([], 3)])
def test_psg_counts_a_test_triplet_once(sample, test_ids, kept):
    path = sample("psg")
    (image,) = json.loads(path.read_text())["data"]
    image["relations"] = [[0, 1, 1], [0, 1, 0], [0, 1, 1]]
    assert (
        len(read_graphs(change(path, data=[image], test_image_ids=test_ids))[0].relations) == kept
    )


@pytest.mark.parametrize("name", ["gqa200", "vrd", "vg150"])
def test_the_side_files_of_macos_are_ignored(sample, name):
    path = sample(name)
    for file in list(path.parent.iterdir()):
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7\0\2\0\0Mac OS X")
    assert read_graphs(path)[0].size == (512, 256)


def test_a_photo_on_another_drive_keeps_its_whole_path(sample, tmp_path, monkeypatch):
    def refuse(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    (photo := (path := sample("jsonl")).with_name("7.jpg")).touch()
    with monkeypatch.context() as patch:
        patch.setattr("os.path.relpath", refuse)
        write_graphs(tmp_path / "copy.jsonl", read_graphs(path))
    data = read_graphs(tmp_path / "copy.jsonl")
    assert data.image_path(data[0]).samefile(photo)


def test_a_console_that_lacks_letters_gets_them_spelled_out(monkeypatch):
    from calibrant.cli.output import print_table

    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr("calibrant.cli.app.app", lambda *_, **__: print_table(["é"], [["猫"]]))
    main([])
    console.flush()
    assert rb"\u732b" in console.buffer.getvalue()


def test_a_dump_of_dictionaries_is_read_as_one_of_box_lists(sample):
    old, new = (list(read_predictions(sample(name))) for name in ("dump", "dictionaries"))
    for field in ("boxes", "labels", "label_scores", "pairs", "predicate_probs", "size", "image"):
        np.testing.assert_array_equal(getattr(new[0], field), getattr(old[0], field))
    assert new[1].predicate_probs.shape == (0, 2)


def test_convert_replaces_only_what_it_would_write(cli, sample, predicted, tmp_path):
    truth, dump = sample("coco"), sample("custom")
    commands = [
        (".jsonl", [truth]),
        (".jsonl", [predicted]),
        (".h5", [dump]),
        (".json", [truth]),
        (".json", [truth, "--to", "psg"]),
        (".json", [predicted, "--to", "coco"]),
        (".json", [predicted, "--truth", truth]),
    ]
    theirs = {".jsonl": b'{"text": "a"}', ".json": truth.read_bytes()}
    theirs[".h5"] = sample("vg150").read_bytes()
    for suffix, arguments in commands:
        (out := tmp_path / f"out{suffix}").write_bytes(theirs[suffix])
        command = "graphs", "convert", *arguments, "--out", out
        assert "so it is kept" in cli(*command).err
        assert out.read_bytes() == theirs[suffix]
        out.unlink()
        assert [cli(*command).status, cli(*command).status] == [0, 0]
        theirs[suffix] = out.read_bytes()  # The next command writes another kind.
