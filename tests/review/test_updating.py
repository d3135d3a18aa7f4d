import csv
import json
import shutil
from xml.etree import ElementTree

import pytest
from sklearn.datasets import dump_svmlight_file

from calibrant import load
from calibrant.datasets import make_documents
from calibrant.labels import train
from calibrant.labels.targets import decode_names
from calibrant.review.desk import Desk
from calibrant.review.store import Store


def fill(model, address, rows, truth=None, spot_check=0.5):
    """Predict the rows, and answer each item with `truth(id)`, unless that is None."""
    with Store(address, spot_check, seed=0) as store:
        desk = Desk(model, store)
        (lines,) = desk.predict([rows])
        if truth:
            found = [{"id": item.id, "labels": truth(item.id)} for item in store.items()]
            store.answer([verdict for verdict in found if verdict["labels"] is not None])
        return lines, desk.status()


def verdicts_in(address):
    with Store(address) as store:
        return {item.id: item.verdict for item in store.items()}


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    """A model of few rows, and its training file."""
    folder, data = tmp_path_factory.mktemp("weak"), make_documents(150, seed=3)
    rows = zip(data.X.values["text"], decode_names(data.Y, data.label_names), strict=True)
    lines = (json.dumps({"text": text, "labels": labels}) + "\n" for text, labels in rows)
    (folder / "train.jsonl").write_text("".join(lines))
    train(data, accuracy=0.8, n_jobs=1).save(folder / "model")
    return folder / "model", folder / "train.jsonl"


def test_an_update_learns_and_certifies_on_checks_it_did_not_learn(cli, weak, documents, tmp_path):
    (rows, truth), store, out = documents, tmp_path / "queue.db", tmp_path / "new"
    truth = truth | {"d0": ["brand new"]}
    fill(weak[0], store, rows[:1600], truth.get)
    found = cli("review", "update", store, weak[0], "--train", weak[1], "--out", out, "--json").json
    assert found["new"]["set_accuracy"] > found["old"]["set_accuracy"] + 0.05
    assert found["new"]["accepted_share"] > found["old"]["accepted_share"]
    new = load(out)
    assert "brand new" in new.classes_
    assert len(new.training_keys_) + new.certificate_.rows == pytest.approx(1750, abs=40)
    lines, _ = fill(out, store, rows[1600:])
    right = [set(x["labels"]) == set(truth[x["id"]]) for x in lines if x["decision"] == "accept"]
    assert sum(right) / len(right) >= 0.8


def test_the_training_file_is_read_as_it_was_for_training(cli, weak, documents, tmp_path):
    rows = map(json.loads, weak[1].read_text().splitlines())
    lines = (f"{row['text']} Ж,{'|'.join(row['labels']) or '[]'}\n" for row in rows)
    (file := tmp_path / "train.csv").write_text("".join(lines), "koi8-r")
    fill(weak[0], store := tmp_path / "queue.db", documents[0][:200], documents[1].get)
    options = "--train", file, "--columns", "text,labels", "--encoding", "koi8-r"
    run = cli("review", "update", store, weak[0], *options, "--out", tmp_path / "new")
    assert "Learned from" in run.out


def test_a_better_model_is_not_replaced(cli, label_model, documents, tmp_path):
    model, store = shutil.copy(label_model, tmp_path / "model"), tmp_path / "queue.db"
    fill(model, store, documents[0][:20], spot_check=0.1)
    assert "too few" in cli("review", "update", store, model, "--out", model).err
    fill(model, store, documents[0][:300], documents[1].get)
    run = cli("review", "update", store, model, "--out", model)
    assert run.status == 1 and "--train" in run.err and "set_accuracy" in run.out
    assert "may be the better" in cli("review", "update", store, label_model, "--out", model).err
    assert model.read_bytes() == label_model.read_bytes()


def test_a_broken_promise_is_renewed_even_if_training_does_not_help(
    cli, label_model, documents, tmp_path
):
    (rows, truth), store, out = documents, tmp_path / "queue.db", tmp_path / "new"
    slips = {row["id"]: ["slip"] for row in rows[:40]}
    _, status = fill(label_model, store, rows[:500], (truth | slips).get, spot_check=1)
    assert status.promise == "broken"
    run = cli("review", "update", store, label_model, "--out", out)
    assert run.status == 0 and "certified anew" in run.out
    lines, status = fill(out, store, rows[500:600])
    assert status.promise == "unknown" and "accept" in {line["decision"] for line in lines}


def test_features_from_a_sparse_file_are_learned_from_too(cli, tmp_path):
    data = make_documents(700, seed=0, text=False)
    for name, rows in {"train.svm": slice(100), "new.svm": slice(100, None)}.items():
        dump_svmlight_file(
            data.X[rows], data.Y[rows].toarray(), str(tmp_path / name), multilabel=True
        )
    model, store, new = tmp_path / "model", tmp_path / "queue.db", tmp_path / "new.svm"
    cli(
        "labels",
        "train",
        tmp_path / "train.svm",
        "--out",
        model,
        "--method",
        "br",
        "--blank",
        "none",
    )
    queueing = "--store", store, "--spot-check", 0.3
    assert cli("labels", "predict", model, new, "--out", tmp_path / "a.csv", *queueing).status == 0
    truth = decode_names(data.Y[100:], range(data.Y.shape[1]))
    fill(model, store, [], lambda id: truth[int(id.split(":")[1]) - 1])
    options = "--train", tmp_path / "train.svm", "--out", model, "--json"
    found = cli("review", "update", store, model, *options).json
    assert found["new"]["set_accuracy"] > found["old"]["set_accuracy"]


def test_answering_only_what_was_right_earns_no_promise(cli, weak, documents, tmp_path):
    (rows, truth), store = documents, tmp_path / "queue.db"
    lines, _ = fill(weak[0], store, rows[:600], spot_check=0.7)
    easy = {x["id"]: x["labels"] for x in lines if set(x["labels"]) == set(truth[x["id"]])}
    hard = [x["id"] for x in lines if x["id"] not in easy]
    fill(weak[0], store, [], (easy | {id: truth[id] for id in hard[::2]}).get)
    options = "--train", weak[1], "--accuracy", 0.97, "--out", tmp_path / "new"
    run = cli("review", "update", store, weak[0], *options)
    assert "count as wrong" in run.out and "No rows can be accepted" in run.out


def test_promises_about_tags_are_watched_and_renewed(cli, label_model, documents, tmp_path):
    (rows, truth), model, store = documents, load(label_model), tmp_path / "queue.db"
    model.promises_ = None
    model.certify(make_documents(1000, seed=4), precision=0.9, recall=0.9)
    model.save(path := tmp_path / "tags")
    _, status = fill(path, store, rows[:400], truth.get, spot_check=1)
    assert [(w.claim.measure, w.state) for w in status.promises] == [
        ("precision", "holds"),
        ("recall", "holds"),
    ]
    run = cli("review", "update", store, path, "--out", tmp_path / "new")
    assert "sure tags" in run.out or "can be sure" in run.out
    _, status = fill(path, store, rows[400:500], lambda id: [*truth[id], "unheard of"], 1)
    assert [watched.state for watched in status.promises] == ["holds", "broken"]
    ((line,), _) = fill(path, store, rows[500:501])
    assert (line["sure_labels"], line["possible_labels"]) == ([], None)


def test_a_round_trip_through_a_spreadsheet(cli, label_model, tmp_path):
    store, sheet = tmp_path / "queue.db", tmp_path / "items.csv"
    rows = [{"id": id, "text": "=1+1"} for id in ("007", "=A1", "1e5", "left")]
    fill(label_model, store, rows, spot_check=0)
    assert cli("review", "export", store, "--out", sheet).status == 0
    assert (
        "4 are with other people" in cli("review", "export", store, "--out", tmp_path / "b.csv").err
    )
    assert "people's work" in cli("review", "export", store, "--out", sheet, "--all").err
    assert "no verdict" in cli("review", "import", store, sheet).err

    lines = list(csv.DictReader(sheet.open()))
    assert {line["text"] for line in lines} == {"'=1+1"}
    first, second = load(label_model).classes_[:2]
    for line, labels in zip(lines, [f"{first.upper()} | {second}", "[]", "typo", ""], strict=True):
        line |= {"labels": labels, "id": 7}
    with sheet.open("w", encoding="utf-16") as file:
        writer = csv.DictWriter(file, lines[0], delimiter=";")
        writer.writeheader()
        writer.writerows(lines[::-1])
    run = cli("review", "import", store, sheet)
    assert "Kept 3 verdicts. 1 items" in run.err and "'typo'" in run.err
    expected = {"007": sorted([first, second]), "=A1": [], "1e5": ["typo"]}
    assert verdicts_in(store) == expected | {"left": None}

    cli("review", "export", store, "--answered", "--out", tmp_path / "done.jsonl")
    done = map(json.loads, (tmp_path / "done.jsonl").read_text().splitlines())
    assert {line["id"]: line["labels"] for line in done} == expected


def test_a_round_trip_in_label_studios_format(cli, label_model, documents, tmp_path):
    store, out = tmp_path / "queue.db", tmp_path / "tasks.json"
    fill(label_model, store, documents[0][:4], spot_check=1)
    cli("review", "export", store, "--out", out)
    tasks, setup = json.loads(out.read_text()), ElementTree.parse(tmp_path / "tasks-setup.xml")
    names = [choice.get("value") for choice in setup.iter("Choice")]
    assert names == sorted(load(label_model).classes_)
    assert [task["data"]["text"] for task in tasks] == [row["text"] for row in documents[0][:4]]
    chosen = {"from_name": "labels", "type": "choices", "value": {"choices": names[:2]}}
    said = [[{"result": [chosen]}], [{"result": []}], [{"result": [], "was_cancelled": True}], []]
    done = [
        t | {"id": at, "annotations": a} for at, (t, a) in enumerate(zip(tasks, said, strict=True))
    ]
    out.write_text(json.dumps(done))
    assert cli("review", "import", store, out).status == 0
    assert verdicts_in(store) == {"d0": names[:2], "d1": [], "d2": None, "d3": None}
