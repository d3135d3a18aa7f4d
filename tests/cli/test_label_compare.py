import os
import time

import pytest

from calibrant.datasets.labels import make_documents
from calibrant.labels import comparison
from calibrant.labels.targets import decode_names
from calibrant.tables import read_table, write_table


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for seed, name in enumerate(["train.csv", "test.csv"]):
        data = make_documents(400, seed, labels=5)
        with write_table(folder / name, ["text", "labels"]) as write:
            write({"text": data.X.values["text"], "labels": decode_names(data.Y, data.label_names)})
    return folder / "train.csv", folder / "test.csv"


def test_it_reports_what_train_and_evaluate_do(cli, files, tmp_path):
    page, model = tmp_path / "page.html", tmp_path / "model"
    outputs = "--json", "--report", page, "--table", tmp_path / "table.csv"
    found = cli("labels", "compare", *files, "--methods", "br,crf", *outputs).json
    assert {"br", "crf"} <= set(read_table(tmp_path / "table.csv").texts("method"))
    assert found.keys() == {"br", "crf"}
    cli("labels", "train", files[0], "--method", "crf", "--out", model)
    alone = cli("labels", "evaluate", model, files[1], "--json").json
    assert {key: found["crf"][key] for key in alone} == pytest.approx(alone)
    br = found["br"]
    assert br["set_accuracy_low"] < br["set_accuracy"] < br["set_accuracy_high"]
    assert br["rank"] + found["crf"]["rank"] == 3
    assert br["seconds"] > 0
    assert br["cardinality_mse"] < br["uncalibrated_mse"]
    assert page.read_text().count("<svg") == 3


def test_a_method_that_fails_is_listed_and_the_others_kept(cli, files):
    run = cli("labels", "compare", *files, "--methods", "scores,svm")
    lines = {line.split()[0]: line for line in run.out.splitlines() if line.strip()}
    assert run.status == 0
    assert "failed" in lines["scores"]
    assert "%" in lines["svm"]
    assert "%" in lines["isotonic"]


def test_the_worker_outlives_a_time_limit_and_a_crash():
    with comparison._worker() as run:
        assert run(3, time.sleep, 600) == "passed the time limit of 3 s"
        assert run(3, os._exit, 1).startswith("failed")
        assert run(None, abs, -3) == 3


def test_an_unknown_method_lists_the_known_ones(cli, files):
    run = cli("labels", "compare", *files, "--methods", "br,forest")
    assert run.status == 2
    assert all(name in run.err for name in ("forest", "rerank", "mlknn", "powerset"))
