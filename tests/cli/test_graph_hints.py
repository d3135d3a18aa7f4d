"""Each hint in a `graphs` command's error leads to success when it is followed."""

import json
import re
import shutil
from pathlib import Path

import pytest

from calibrant.datasets import make_scenes, true_scene_probabilities
from calibrant.graphs import Predictions, write_graphs, write_predictions
from calibrant.graphs.formats.jsonl import image_record
from calibrant.graphs.training import train


@pytest.fixture
def graphs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("train", 0), ("test", 1)):
        write_graphs(f"{name}.jsonl", data := make_scenes(60, seed))
    found = [true_scene_probabilities(graph) for graph in data]
    for name in ("all.h5", "short.jsonl", "moved.h5"):
        for guess in found if name == "moved.h5" else ():
            guess.boxes = guess.boxes + 5
        write_predictions(name, Predictions(found.__iter__, data.classes, data.predicates))
    write_graphs("psg.json", data, "psg")
    shutil.copy("test.jsonl", "lines.json")
    for name in ("list.json", "list.jsonl"):
        Path(name).write_text(json.dumps([image_record(data[0], data.classes)], indent=1))
    return lambda words: cli("graphs", *words.split())


@pytest.mark.parametrize(
    ("words", "hint", "old", "new"),
    [
        ("convert all.h5 --out a.json", "Add --truth FILE", "--out", "--truth psg.json --out"),
        ("convert all.h5 --out a.json", "or --to coco", "--out", "--to coco --out"),
        ("convert all.h5 --truth psg.json --out a.h5", "Leave it out", "--truth psg.json", ""),
        ("convert test.jsonl --top 3 --out a.json", "Leave it out", "--top 3", ""),
        ("convert all.h5 --split val --out a.h5", "Leave it out", "--split val", ""),
        ("convert all.h5 --out a.h5.gz", "End the name in .h5", ".gz", ""),
        ("convert short.jsonl --out a.h5", "Write .jsonl instead", "a.h5", "a.jsonl"),
        ("convert test.jsonl --out a.txt", "end in one of .jsonl", ".txt", ".jsonl"),
        ("convert test.jsonl --to vrd --out a.json", "coco, psg", "vrd", "psg"),
        ("convert test.jsonl --split val --out a.json", "Leave out --split", "--split val", ""),
        ("convert psg.json --split val --out a.json", "Choose from test", "val", "test"),
        ("convert lines.json --out a.json", "name the file .jsonl", "lines.json", "test.jsonl"),
        ("convert list.jsonl --out a.json", "Name the file .json.", "jsonl", "json"),
        ("convert all.h5 --out train.jsonl", "Choose another name", "train", "other"),
        ("evaluate moved.h5 test.jsonl --task predcls", "Use --task sgdet", "predcls", "sgdet"),
        ("evaluate all.h5 test.jsonl --balance 1", "as --train", "--", "--train train.jsonl --"),
        ("evaluate all.h5 test.jsonl --detector d", "Leave it out", "--detector d", ""),
        ("evaluate all.h5 test.jsonl --by-predicate a.txt", "in .csv", ".txt", ".csv"),
    ],
)
def test_a_hint_about_files(graphs, follow, words, hint, old, new):
    follow(f"graphs {words}", hint, old, new)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "quick.toml").write_text('model = "frequency"\nepochs = 1\nmembers = 1\n')
    train(make_scenes(60, 0), model="frequency", epochs=1, members=1).save(folder / "model")
    return folder


TRAIN = "train train.jsonl --out new --settings quick.toml"
PREDICT = "predict model test.jsonl --out a.jsonl"


@pytest.mark.parametrize(
    ("words", "hint", "old", "new"),
    [
        (f"{TRAIN} --task sgdet", "or give --detector", "", "--detector train.jsonl"),
        (f"{TRAIN} --task sgdet --no-pixels", "or give --detector", "", "--detector train.jsonl"),
        (f"{TRAIN} --pixels", "with --no-pixels", "--pixels", "--no-pixels"),
        (f"{TRAIN} --task sgd", "'sgcls'", "sgd", "sgcls"),
        (f"{TRAIN} --method x", "Choose from", " x", " ce"),
        (f"{PREDICT} --task sgdet", "needs --detector", "", "--detector test.jsonl"),
        (f"{PREDICT} --detector test.jsonl --map a", "DETECTED=CLASS", "map a", "map dog=horse"),
        (f"{PREDICT}x", "end in one of .jsonl", "jsonlx", "jsonl"),
        ("calibrate all.h5 test.jsonl", "need --train", "", "--train train.jsonl --out new"),
        (
            "calibrate short.jsonl test.jsonl --train train.jsonl --out new",
            "Give predictions in .h5",
            "short.jsonl",
            "all.h5",
        ),
        ("calibrate model short.jsonl", "Give annotated images", "short", "test"),
        ("certify all.h5 test.jsonl --accuracy 0.5", "that `train` wrote", "all.h5", "model"),
        ("certify model test.jsonl --accuracy 50", "like 0.8", "50", "0.8"),
        ("evaluate model test.jsonl --train a", "Leave it out", "--train a", ""),
        ("calibrate model test.jsonl --train a", "Leave it out", "--train a", ""),
        ("evaluate model model", "it is a model", "model model", "model test.jsonl"),
    ],
)
def test_a_hint_about_models(graphs, trained, follow, words, hint, old, new):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    follow(f"graphs {words}", hint, old, new)


def test_the_command_in_a_warning_gives_the_confidence(graphs, trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    predict = f"{PREDICT} --detector test.jsonl"
    (command,) = re.findall("run: calibrant graphs (.*)", graphs(predict).err)
    command = re.sub("ANNOTATED|DETECTIONS", "test.jsonl", command).replace("MODEL", "model")
    assert graphs(command).status == 0
    assert "left out" not in graphs(predict).err


def test_no_encoding_option_is_offered_where_there_is_none(graphs):
    text = Path("test.jsonl").read_text().replace('"person"', '"человек"')
    Path("other.jsonl").write_text(text, "cp1251")
    refusal = graphs("convert other.jsonl --out a.jsonl").err
    assert "as UTF-8" in refusal and "--encoding" not in refusal


def test_names_that_differ_only_in_case_are_pointed_out(graphs):
    Path("other.jsonl").write_text(
        Path("test.jsonl").read_text().replace('"person"', '"Person"', 1)
    )
    assert "'Person' and 'person' count as two" in graphs("convert other.jsonl --out a.jsonl").err
