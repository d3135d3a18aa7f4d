"""Each hint in a `graphs` command's error leads to success when it is followed."""

import shutil
from pathlib import Path

import pytest

from calibrant.datasets import make_scenes, true_scene_probabilities
from calibrant.graphs import Predictions, write_graphs, write_predictions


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
    return lambda words: cli("graphs", *words.split())


@pytest.mark.parametrize(
    ("words", "hint", "old", "new"),
    [
        ("convert all.h5 --out a.json", "Add --truth FILE", "--out", "--truth psg.json --out"),
        ("convert all.h5 --out a.json", "or --to coco", "--out", "--to coco --out"),
        ("convert all.h5 --truth psg.json --out a.h5", "Leave it out", "--truth psg.json", ""),
        ("convert all.h5 --out a.h5.gz", "End the name in .h5", ".gz", ""),
        ("convert short.jsonl --out a.h5", "Write .jsonl instead", "a.h5", "a.jsonl"),
        ("convert test.jsonl --out a.txt", "end in one of .jsonl", ".txt", ".jsonl"),
        ("convert test.jsonl --to vrd --out a.json", "coco, psg", "vrd", "psg"),
        ("convert test.jsonl --split val --out a.json", "Leave out --split", "--split val", ""),
        ("convert psg.json --split val --out a.json", "Choose from test", "val", "test"),
        ("convert lines.json --out a.json", "name the file .jsonl", "lines.json", "test.jsonl"),
        ("convert all.h5 --out train.jsonl", "Choose another name", "train", "other"),
        ("evaluate moved.h5 test.jsonl --task predcls", "Use --task sgdet", "predcls", "sgdet"),
        ("evaluate all.h5 test.jsonl --balance 1", "as --train", "--", "--train train.jsonl --"),
        ("evaluate all.h5 test.jsonl --detector d", "Leave it out", "--detector d", ""),
        ("evaluate all.h5 test.jsonl --by-predicate a.txt", "in .csv", ".txt", ".csv"),
    ],
)
def test_a_hint_is_followed(graphs, words, hint, old, new):
    before = set(Path().iterdir())
    run = graphs(words)
    assert (run.status, hint in run.err) == (2, True), run.err
    assert set(Path().iterdir()) == before
    run = graphs(words.replace(old, new))
    assert run.status == 0, run.err
