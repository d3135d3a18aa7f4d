import csv
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import calibrant
from calibrant.datasets import make_documents
from calibrant.errors import CalibrantWarning
from calibrant.labels import BRRerank, predict_file, read_dataset, train
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.formats import read_batches
from calibrant.labels.rerank.network import SetNetwork
from calibrant.labels.sets import as_sets
from calibrant.labels.targets import decode_names

KEYS = """rows set_accuracy instance_f1 micro_f1 macro_f1 hamming_loss ece mse alignment sharpness
uncertainty coverage@80 P@1 P@5 R@5"""


def frame(rows, seed):
    data = make_documents(rows, seed, labels=6)
    labels = ["|".join(names) for names in decode_names(data.Y, data.label_names)]
    ids = [f"{row:05}" for row in range(rows)]
    return pd.DataFrame({"id": ids, "text": data.X.values["text"], "labels": labels})


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    for seed, name in enumerate(["train", "val", "test"]):
        frame(1200, seed).to_csv(folder / f"{name}.csv", index=False)
    train(read_dataset(folder / "train.csv")).save(folder / "model")
    return folder


def test_train_predict_and_evaluate_agree(cli, folder, tmp_path):
    model, out = tmp_path / "model", tmp_path / "out.csv"
    assert cli("labels", "train", folder / "train.csv", "--out", model).status == 0
    assert model.read_bytes() == (folder / "model").read_bytes()
    metrics = cli("labels", "evaluate", model, folder / "test.csv", "--json").json
    assert list(metrics) == KEYS.split()
    cli("labels", "predict", model, folder / "test.csv", "--out", out)
    predicted, truth = rows_of(out), rows_of(folder / "test.csv")
    assert list(predicted[0]) == ["id", "labels", "confidence"]
    assert [row["id"] for row in predicted] == [row["id"] for row in truth]
    right = [
        set(ours["labels"].split("|")) == set(theirs["labels"].split("|"))
        for ours, theirs in zip(predicted, truth, strict=True)
    ]
    assert np.mean(right) == metrics["set_accuracy"] > 0.5


def test_top_sets_and_probabilities(cli, folder, tmp_path):
    frame(5, 3)[["text"]].to_csv(tmp_path / "new.csv", index=False)
    options = ("--out", tmp_path / "out.jsonl", "--top", 2, "--probabilities")
    assert cli("labels", "predict", folder / "model", tmp_path / "new.csv", *options).status == 0
    for line in (tmp_path / "out.jsonl").read_text().splitlines():
        row = json.loads(line)
        assert row["labels"] != row["labels_2"] and row["confidence"] >= row["confidence_2"]
        assert all(row[f"p_{name}"] >= row["confidence"] for name in row["labels"])


def test_a_kept_column_never_replaces_one_of_ours(cli, tmp_path):
    rows = [{"text": f"{word} {n}", "labels": [word]} for n in range(20) for word in ("Tax", "Fee")]
    train(read_dataset(rows), "br").save(model := tmp_path / "model")
    (new := tmp_path / "new.csv").write_text("text,p_Tax\nTax 3,7\n")
    options = "--out", tmp_path / "out.csv", "--probabilities", "--keep", "p_Tax"
    assert cli("labels", "predict", model, new, *options).status == 0
    (row,) = rows_of(tmp_path / "out.csv")
    assert 0.5 < float(row["p_Tax"]) < 1 and row["input_p_Tax"] == "7"


def test_further_columns_weigh_each_row_only_once(cli, folder, tmp_path, monkeypatch):
    model, weighed, network = calibrant.load(folder / "model"), [], SetNetwork.__call__
    expected = model.predict_proba(read_dataset(folder / "test.csv", like=model).X)

    def counting(self, lists):
        weighed.append(len(lists.offsets) - 1)
        return network(self, lists)

    monkeypatch.setattr(SetNetwork, "__call__", counting)
    options = "--out", tmp_path / "out.csv", "--top", 2, "--probabilities"
    assert cli("labels", "predict", folder / "model", folder / "test.csv", *options).status == 0
    assert sum(weighed) == 1200
    written = [float(row[f"p_{model.classes_[0]}"]) for row in rows_of(tmp_path / "out.csv")]
    np.testing.assert_allclose(written, expected[:, 0], atol=1e-4)


def test_certified_models_decide_and_notice_drift(cli, folder, tmp_path):
    model, out = tmp_path / "certified", tmp_path / "out.csv"
    options = ("--accuracy", 0.75, "--out", model)
    assert "Accepts" in cli("labels", "certify", folder / "model", folder / "val.csv", *options).out
    page = ("--report", tmp_path / "page.html")
    metrics = cli("labels", "evaluate", model, folder / "test.csv", "--json", *page).json
    assert metrics["accepted_share"] > 0.3 and metrics["accepted_accuracy"] > 0.73
    assert "at least 75%" in (tmp_path / "page.html").read_text()
    assert "Warning" not in cli("labels", "predict", model, folder / "test.csv", "--out", out).err
    decisions = [row["decision"] for row in rows_of(out)]
    assert decisions.count("accept") / 1200 == metrics["accepted_share"]

    (tmp_path / "other.csv").write_text("text\n" + "quite unrelated words\n" * 300)
    assert (
        "may not hold" in cli("labels", "predict", model, tmp_path / "other.csv", "--out", out).err
    )
    changed = cli("labels", "predict", model, folder / "test.csv", "--out", out, "--decode", "f1")
    assert "voids the promise" in changed.err and "decision" not in rows_of(out)[0]

    before = model.read_bytes()
    hopeless = cli("labels", "certify", model, folder / "val.csv", "--accuracy", 0.9999)
    assert "keeps its earlier promise" in hopeless.out and model.read_bytes() == before


def test_train_sets_rows_aside_for_the_promise(cli, folder, tmp_path):
    cli("labels", "train", folder / "train.csv", "--out", tmp_path / "model", "--accuracy", 0.8)
    model = calibrant.load(tmp_path / "model")
    assert (model.certificate_.rows, len(model.training_keys_)) == (240, 960)
    with pytest.warns(CalibrantWarning, match="voids"):
        assert model.set_params(max_labels=1).certificate_ is None


@pytest.mark.parametrize("repeated", [15, 200, 490])
def test_certify_leaves_out_training_rows(cli, folder, tmp_path, repeated):
    mixed = pd.concat([frame(1200, 0)[:repeated], frame(500, 9)[repeated:]]).assign(id="x")
    mixed[::-1].to_json(tmp_path / "mixed.jsonl", orient="records", lines=True)
    options = ("--accuracy", 0.8, "--out", tmp_path / "out")
    run = cli("labels", "certify", folder / "model", tmp_path / "mixed.jsonl", *options)
    if repeated == 490:
        assert run.status == 2 and "98% of its rows are training rows" in run.err
    else:
        assert f"Left out {repeated} " in run.out
        assert calibrant.load(tmp_path / "out").certificate_.rows == 500 - repeated


def test_another_models_scores(cli, folder, tmp_path):
    weak = train(read_dataset(folder / "train.csv"), "br")
    for name in ("val", "test"):
        table = pd.read_csv(folder / f"{name}.csv")
        scores = pd.DataFrame(weak.predict_proba(table.text), columns=weak.classes_)
        scores.assign(labels=table.labels).to_csv(tmp_path / f"{name}.csv", index=False)
    cli("labels", "train", tmp_path / "val.csv", "--method", "scores", "--out", tmp_path / "model")
    found = cli("labels", "evaluate", tmp_path / "model", tmp_path / "test.csv", "--json").json
    assert found["set_accuracy"] > weak.score(table.text, table.labels.str.split("|")) + 0.03


@pytest.mark.parametrize(
    "content", [None, b"", b"\x89PNG\r\n\x1a\n\0\0\x81", b'id,text,labels\n1,"cut']
)
def test_a_bad_file_exits_2_and_leaves_the_model(cli, folder, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.csv").write_bytes(content)
    (tmp_path / "model").write_bytes(precious := (folder / "model").read_bytes())
    run = cli("labels", "train", tmp_path / "bad.csv", "--out", tmp_path / "model")
    assert run.status == 2 and "bad.csv" in run.err
    assert (tmp_path / "model").read_bytes() == precious


def test_mistakes_in_options_are_refused_before_the_work(cli, folder, tmp_path):
    data, out = folder / "train.csv", tmp_path / "model"
    assert (
        "rerank, scores, poster" in cli("labels", "train", data, "--out", out, "--method", "x").err
    )
    assert "inputs" in cli("labels", "train", data, "--out", data).err
    assert "not a Calibrant model" in cli("labels", "evaluate", data, data).err
    assert cli("labels", "train", data, "--out", out, "--accuracy", 80).status == 2


def test_an_unseen_label_is_one_warning_and_a_wrong_row(cli, folder, tmp_path):
    frame(30, 5).assign(labels="\x1b[31mnew").to_csv(tmp_path / "new.csv", index=False)
    run = cli("labels", "evaluate", folder / "model", tmp_path / "new.csv", "--json")
    assert run.json["set_accuracy"] == 0
    assert run.err.count("never saw") == 1 and "\x1b" not in run.err


def test_memory_does_not_grow_with_the_file(folder, tmp_path):
    model, peaks = train(read_dataset(folder / "train.csv"), "br"), []
    for rows in (2000, 2000, 10_000):
        frame(rows, 4).to_csv(tmp_path / "big.csv", index=False)
        assert len(next(read_batches(tmp_path / "big.csv", model, rows=500))) == 500
        tracemalloc.start()
        predict_file(model, tmp_path / "big.csv", tmp_path / "out.csv", rows=500)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_prediction_imports_nothing_heavy(folder, tmp_path):
    arguments = [
        "labels",
        "predict",
        folder / "model",
        folder / "test.csv",
        "--out",
        tmp_path / "a.csv",
    ]
    command = [sys.executable, "-X", "importtime", "-m", "calibrant", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numba" in imported and not imported & {"torch", "lightgbm", "matplotlib"}


def test_bibtex_from_python_to_the_command_line(cli, real_data, tmp_path):
    folder = real_data / "labels" / "bibtex"
    data = read_dataset(folder / "bibtex-train.arff")
    BRRerank(random_state=0, n_jobs=-1).fit(data.X, data.Y).save(tmp_path / "model")
    found = cli(
        "labels", "evaluate", tmp_path / "model", folder / "bibtex-test.arff", "--json"
    ).json
    assert found["set_accuracy"] >= 0.265 and found["ece"] <= 0.03


@pytest.mark.parametrize("name", ["medical", "enron"])
def test_honest_test_files_certify_and_training_files_do_not(cli, real_data, tmp_path, name):
    train_file, test_file = (
        real_data / f"labels/{name}/{name}-{part}.arff" for part in ("train", "test")
    )
    cli("labels", "train", train_file, "--out", tmp_path / "model")
    assert cli("labels", "certify", tmp_path / "model", test_file, "--accuracy", 0.7).status == 0
    assert cli("labels", "certify", tmp_path / "model", train_file, "--accuracy", 0.7).status == 2


def test_copies_of_rows_do_not_strengthen_a_promise():
    X = np.random.default_rng(0).normal(size=(100, 1))
    X += 3 * np.sign(X)
    data = Dataset(X, as_sets(X > 0), np.arange(100), Layout(["positive"], 1))
    copied = data[np.tile(np.arange(100), 25)]
    # Twenty distinct rows, all right, support 60% but not 95%, however often they are repeated.
    assert train(copied, "br", accuracy=0.6).certificate_.certified
    assert not train(copied, "br", accuracy=0.95).certificate_.certified
