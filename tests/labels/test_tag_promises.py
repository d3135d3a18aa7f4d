"""Promises of precision and recall, from file to columns, on another model's simulated scores."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import calibrant
from calibrant.errors import CalibrantWarning, DataError, SettingError
from calibrant.labels import predict_file, predict_rows, read_dataset, train

NAMES = np.array(["billing", "bug", "login", "refund", "urgent"])


def scored(rows, seed):
    """A row's labels share a mood, so they go together. The scores are too sure."""
    random = np.random.default_rng(seed)
    evidence = random.normal([-1, -1, -2, -2, -6], 3, (rows, 5)) + random.normal(size=(rows, 1))
    truth = random.logistic(size=(rows, 1)) < evidence
    table = pd.DataFrame(expit(1.5 * evidence), columns=np.char.add("p_", NAMES))
    return table.assign(labels=[NAMES[row].tolist() for row in truth])


def pooled(listed, truth):
    hits = sum(len(set(ours) & set(theirs)) for ours, theirs in zip(listed, truth, strict=True))
    return hits / sum(map(len, listed)), hits / sum(map(len, truth))


@pytest.fixture
def file(tmp_path):
    def write(table, name="rows.jsonl"):
        table.to_json(tmp_path / name, orient="records", lines=True)
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("tags") / "train.jsonl"
    scored(2500, 0).to_json(path, orient="records", lines=True)
    return train(read_dataset(path), "scores", 0.7, precision=0.9, recall=0.95, n_jobs=1)


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


@pytest.fixture
def saved(trained, tmp_path):
    trained.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def read(model, file):
    return lambda table: read_dataset(file(table), like=model)


def thresholds(model):
    return {p.certificate.subject: p.certificate.threshold for p in model.promises}


def test_the_columns_keep_the_promises_that_evaluate_reports(cli, saved, file, tmp_path):
    new, out = scored(3000, 1), tmp_path / "out.jsonl"
    assert cli("labels", "predict", saved, file(new), "--out", out).status == 0
    rows = pd.read_json(out, lines=True)
    assert list(rows)[3:] == ["decision", "reason", "sure_labels", "possible_labels"]
    assert all(map(set.issubset, map(set, rows.sure_labels), rows.possible_labels, strict=True))
    metrics = cli("labels", "evaluate", saved, file(new), "--json").json
    precision, sure_recall = pooled(rows.sure_labels, new.labels)
    assert metrics["sure_precision"] == pytest.approx(precision)
    assert metrics["sure_recall"] == pytest.approx(sure_recall)
    assert metrics["possible_recall"] == pytest.approx(pooled(rows.possible_labels, new.labels)[1])
    assert metrics["possible_per_row"] == pytest.approx(rows.possible_labels.map(len).mean())
    assert precision > 0.9
    assert sure_recall > 0.3
    assert metrics["possible_recall"] > 0.95
    assert metrics["possible_per_row"] < 3
    assert metrics["promise_broken"] == 0


def test_promises_asked_for_together_share_the_level(model, read):
    data, alone = read(scored(1500, 2)), copy.deepcopy(model)
    model.certify(data, 0.7, 0.85, precision=0.9, recall=0.9)
    for goal in ({"accuracy": 0.7}, {"precision": 0.9}, {"recall": 0.9}):
        alone.certify(data, level=0.95, **goal)
    assert thresholds(model) == thresholds(alone)
    assert {promise.certificate.level for promise in model.promises} == {0.85}


def test_one_label_says_how_many_rows_it_lacks_and_then_holds(cli, saved, file, model, read):
    few = file(scored(200, 3))
    run = cli("labels", "certify", saved, few, "--recall", 0.95, "--for", "urgent")
    failed = calibrant.load(saved).promises[-1].certificate
    assert f"label about {failed.more_rows:,} more" in run.out
    assert "of them with 'urgent'" in run.out
    enough = read(scored(200 + failed.more_rows, 4))
    assert model.certify(enough, recall=0.95, label="urgent").certificate.certified
    assert failed.more_rows < 2000
    new = scored(4000, 5)
    possible = predict_rows(model, read(new))["possible_labels"]
    found = ["urgent" in a for a, b in zip(possible, new.labels, strict=True) if "urgent" in b]
    assert np.mean(found) > 0.95
    assert len(model.promises) == 4
    with pytest.raises(SettingError, match="nearest are 'urgent'"):
        model.certify(enough, recall=0.9, label="urgnt")


def test_the_precision_of_one_label_takes_the_place_of_that_of_all(model, read):
    attempt = model.certify(read(scored(1500, 6)), precision=0.9, label="bug")
    assert "An earlier promise gives way" in attempt.describe()
    new = scored(2000, 7)
    sure = predict_rows(model, read(new))["sure_labels"]
    assert {name for row in sure for name in row} == {"bug"}
    bugs = [[name for name in row if name == "bug"] for row in new.labels]
    metrics = model.evaluate(read(new)).metrics
    assert (metrics["sure_precision"], metrics["sure_recall"]) == pytest.approx(pooled(sure, bugs))


@pytest.mark.parametrize("options", [[], ["--for", "bug", "--accuracy", 0.8], ["--recall", 90]])
def test_a_senseless_request_is_refused(cli, saved, file, options):
    before = saved.read_bytes()
    run = cli("labels", "certify", saved, file(scored(50, 8)), *options)
    assert run.status
    assert "recall" in run.err
    assert saved.read_bytes() == before


def test_a_failure_harms_nothing_and_a_disproof_withdraws(cli, saved, file, model, read):
    before = thresholds(model)
    assert not model.certify(read(scored(60, 9)), precision=0.999, recall=0.999).changed
    assert thresholds(model) == before
    table = scored(1000, 10)
    table["labels"] = [[*row, "new"] if at % 3 else row for at, row in enumerate(table.labels)]
    run = cli("labels", "evaluate", saved, file(table), "--json")
    assert run.json["promise_broken"] == 1
    assert "of the true tags are found, not 95%" in run.err
    run = cli("labels", "certify", saved, file(table), "--precision", 0.9)
    assert "withdrawn" in run.out
    assert "training never saw" in run.out
    run = cli("labels", "predict", saved, file(table), "--out", saved.with_name("out.jsonl"))
    first = json.loads(saved.with_name("out.jsonl").read_text().splitlines()[0])
    assert "sure_labels" in first
    assert "possible_labels" not in first
    assert "no promise of finding 95%" in run.err


@pytest.mark.parametrize("unread", ["sure", "ruled out"])
def test_tags_that_nobody_read_cannot_certify(model, read, unread):
    table = scored(3000, 11)
    found = predict_rows(model, read(table))
    if unread == "sure":
        kept = map(set.union, map(set, table.labels), found["sure_labels"], strict=True)
    else:
        kept = map(set.intersection, map(set, table.labels), found["possible_labels"], strict=True)
    with pytest.raises(DataError, match="own output"):
        model.certify(read(table.assign(labels=list(map(sorted, kept)))), precision=0.95)
    assert model.certify(read(table), precision=0.9).certificate.certified


@pytest.mark.parametrize("column", ["sure_labels", "possible_labels"])
@pytest.mark.parametrize("goal", [{"accuracy": 0.7}, {"recall": 0.9}])
def test_a_new_model_knows_an_older_ones_log(model, read, file, tmp_path, column, goal):
    table = scored(2000, 11)
    table[column] = predict_rows(model, read(table))[column]
    assert train(read_dataset(file(table), scores="probabilities"), "scores", **goal).promises
    merge = set.union if column == "sure_labels" else set.intersection
    table["labels"] = list(
        map(sorted, map(merge, map(set, table.labels), table[column], strict=True))
    )
    table.assign(**{name: table[name].str.join("|") for name in ("labels", column)}).to_csv(
        log := tmp_path / "log.csv", index=False
    )
    with pytest.raises(DataError, match="own output"):
        train(read_dataset(log, scores="probabilities", blank="none"), "scores", **goal)


def test_dated_rows_are_judged_by_the_latest(model, file):
    table = scored(3000, 12).assign(day=pd.date_range("2020", periods=3000).astype(str))
    late = table.index[2400:][::4]
    table.loc[late, "labels"] = scored(len(late), 13).labels.to_numpy()
    data = read_dataset(file(table), like=model, time="day")
    attempt = model.certify(data, recall=0.9)
    assert attempt.outdated
    assert model.evaluate(data[2400:]).metrics["possible_recall"] > 0.9


def test_a_changed_setting_voids_them(model, file, tmp_path):
    with pytest.warns(CalibrantWarning, match="voids"):
        model.set_params(min_labels=2)
    with pytest.warns(CalibrantWarning, match="no promise here"):
        predict_file(model, file(scored(5, 14)), tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv")) == ["id", "labels", "confidence"]
