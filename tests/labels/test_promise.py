"""The promise from file to decision, on generated tickets whose right labels are known."""

import copy
import csv
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import calibrant
from calibrant.errors import CalibrantWarning, DataError
from calibrant.labels import BRRerank, certify, predict_rows, read_dataset, train
from calibrant.labels.explaining import explain
from calibrant.labels.folds import assign_folds

NAMES = np.array(["billing", "bug", "login"])


def tickets(rows, seed, clear=0.6):
    """A `clear` share has two words that give its label away. The rest is a guess."""
    random = np.random.default_rng(seed)
    labels = random.choice(NAMES, rows)
    words = np.char.add("w", random.integers(300, size=(rows, 12)).astype(str)).astype(object)
    told = random.random(rows) < clear
    words[told, 3] = words[told, 8] = np.char.add("about", labels[told])
    slips = random.random(rows) < 0.04
    labels[slips] = random.choice(NAMES, slips.sum())
    return pd.DataFrame({"text": [" ".join(row) for row in words], "labels": labels})


def with_replies(table):
    answers = tickets(len(table), 99, clear=0).text.str[:30]
    return pd.concat([table, table.assign(text="Re: " + answers + " > " + table.text)] * 2)


@pytest.fixture
def file(tmp_path):
    def write(table, name="rows.csv"):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("promise") / "train.csv"
    tickets(2000, 0).to_csv(path, index=False)
    return train(read_dataset(path), accuracy=0.88, n_jobs=1)


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


@pytest.fixture
def saved(trained, tmp_path):
    trained.save(tmp_path / "model")
    return tmp_path / "model"


def threads(seed):
    return with_replies(tickets(300, seed))


def uneven_templates(seed):
    random, table = np.random.default_rng(seed), tickets(800, seed)
    table = table.loc[table.index.repeat(random.zipf(2.3, 800).clip(1, 200))]
    return table.assign(
        text=table.text + " no " + random.integers(999, size=len(table)).astype(str)
    )


@pytest.mark.parametrize("make", [threads, uneven_templates])
def test_a_promise_from_copied_rows_holds_on_new_ones(file, make):
    new, made, broken = tickets(1500, 1000), 0, 0
    for seed in range(12):
        found = train(read_dataset(file(make(seed))), "br", 0.75, seed=seed).decide(new.text)
        right = (NAMES[found.sets.toarray().argmax(1)] == new.labels) & (found.sets.sum(1) == 1)
        made += found.accepted.any()
        broken += right[found.accepted].sum() < 0.75 * found.accepted.sum()
    assert made >= 5 and broken <= 2


def test_confidence_is_not_learned_from_copies(file):
    noise, new = with_replies(tickets(300, 0, clear=0)), tickets(500, 1, clear=0)
    model = train(read_dataset(file(noise)))
    assert model.predict_sets(new.text)[1].mean() == pytest.approx(1 / 3, abs=0.08)


def test_named_groups_hold_in_the_folds():
    class Watched(BRRerank):
        def _fit_with_columns(self, *_):
            folds.append(assign_folds(self.groups_, 0))

    folds, table = [], tickets(200, 0)
    Watched().fit(table.text, table.labels.to_numpy(), groups=np.arange(200) // 10)
    assert (folds[0].reshape(20, 10).std(axis=1) == 0).all() and len(set(folds[0])) == 5
    with pytest.raises(DataError, match="only 2 groups"):
        Watched().fit(table.text, table.labels.to_numpy(), groups=np.arange(200) // 100)


def test_certify_leaves_out_the_customers_of_training(cli, file, tmp_path):
    known = tickets(600, 0).assign(customer=[f"shop {row // 6}" for row in range(600)])
    new = tickets(600, 1).assign(customer=[f"shop {80 + row // 6}" for row in range(600)])
    out = tmp_path / "model"
    cli("labels", "train", file(known), "--out", out, "--method", "br", "--group", "customer")
    assert "Left out 120 " in cli("labels", "certify", out, file(new), "--accuracy", 0.8).out
    with zipfile.ZipFile(out) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"shop 1" not in content and b"aboutbug" not in content


@pytest.mark.parametrize("alter", ["Re: {}", "Any news on this one? {} Regards, the desk"])
def test_the_altered_training_file_is_refused(file, alter):
    table = tickets(500, 0)
    model = train(read_dataset(file(table)), "br")
    altered = read_dataset(file(table.assign(text=table.text.map(alter.format))), like=model)
    with pytest.raises(DataError, match="100% of its rows are training rows"):
        model.certify(altered, 0.8)


def test_repeating_a_file_does_not_strengthen_it(model, file):
    once = tickets(15, 1, clear=1)
    for table in (once, pd.concat([once] * 40)):
        assert not certify(model, read_dataset(file(table), like=model), 0.95).certified


def test_a_model_of_format_1_knows_its_exact_rows(model, file):
    model.training_rows_ = None
    mixed = read_dataset(file(pd.concat([tickets(2000, 0)[:100], tickets(500, 1)])), like=model)
    assert 70 <= model.certify(mixed, 0.8).left_out <= 90  # A fifth was set aside.


def dated(table, relabelled):
    changed = table.labels.where(np.arange(len(table)) < len(table) - relabelled, "bug")
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(table)) // 8, "D")
    return table.assign(labels=changed, date=days).sample(frac=1, random_state=0)


@pytest.mark.parametrize(("relabelled", "certified"), [(0, True), (40, False), (200, False)])
def test_dated_rows_are_judged_on_the_latest(file, relabelled, certified):
    data = read_dataset(file(dated(tickets(2400, 0, clear=1), relabelled)))
    assert train(data, "br", 0.85).certificate_.certified == certified


def test_the_latest_rows_withdraw_a_promise(model, file):
    data = read_dataset(file(dated(tickets(2000, 1), 80)), like=model, time="date")
    attempt = model.certify(data, 0.88)
    assert attempt.withdrawn and "less often right" in attempt.describe()


def test_rows_that_disprove_a_promise(cli, file, saved):
    wrong = file(tickets(400, 1).assign(labels="bug"))
    run = cli("labels", "evaluate", saved, wrong, "--json")
    assert run.json["promise_broken"] == 1 and "does not hold" in run.err
    assert "withdrawn" in cli("labels", "certify", saved, wrong, "--accuracy", 0.88).out
    assert not calibrant.load(saved).certificate_.certified


@pytest.mark.parametrize("columns", [[], ["confidence", "decision"]])
@pytest.mark.parametrize("checked", [False, True])
def test_a_log_certifies_only_if_people_checked_it(cli, file, saved, tmp_path, columns, checked):
    table = tickets(1500, 1)
    cli("labels", "predict", saved, file(table), "--out", tmp_path / "log.csv")
    log = pd.read_csv(tmp_path / "log.csv")
    labels = log.labels.where((log.decision == "accept") & (not checked), table.labels)
    path = file(log[columns].assign(text=table.text, labels=labels))
    run = cli("labels", "certify", saved, path, "--accuracy", 0.9)
    assert (run.status, "own output" in run.err) == ((0, False) if checked else (2, True))


def test_a_promise_is_void_once_the_model_changes(model, file, tmp_path):
    data = read_dataset(file(tickets(50, 1)), like=model)
    with pytest.warns(CalibrantWarning, match="voids"):
        changed = model.with_settings(decode="f1")
    assert "decision" not in predict_rows(changed, data)
    assert model.decode == "set" and "decision" in predict_rows(model, data)
    model.min_labels = 2
    assert model.certificate_ is None
    model.min_labels = 0
    assert model.with_settings(n_jobs=2).certificate_.certified
    model.label_counts_ = model.label_counts_ + 1
    model.save(tmp_path / "changed")
    with pytest.warns(CalibrantWarning, match="the model changed"):
        assert "accepted_share" not in calibrant.load(tmp_path / "changed").evaluate(data).metrics


def test_ordinary_use_keeps_the_promise(model, tmp_path):
    texts, threshold = tickets(20, 1).text, model.certificate_.threshold
    (
        model.decide(texts),
        model.predict_top(texts, 2),
        explain(model, texts, model.decide(texts).sets),
    )
    model.set_params(n_jobs=2).owner = "the service desk"
    model.trained_at_ = "noon"
    model.save(tmp_path / "model")
    for same in (model, pickle.loads(pickle.dumps(model)), calibrant.load(tmp_path / "model")):
        assert same.certificate_.threshold == threshold
    assert not clone(model).promises


def test_unfamiliar_rows_go_to_review_with_a_reason(cli, file, saved, tmp_path):
    table = tickets(200, 1, clear=1)
    table.loc[:1, "text"] = ["", "aboutbug aboutbug ce colis n'est jamais arrivé chez nous hier"]
    cli("labels", "predict", saved, file(table), "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as out:
        said = [(row["decision"], row["reason"]) for row in csv.DictReader(out)]
    assert said[:2] == [("review", "blank"), ("review", "unfamiliar")]
    page = ("--report", tmp_path / "page.html")
    share = cli("labels", "evaluate", saved, file(table), "--json", *page).json["accepted_share"]
    assert f"Accepts {share:.0%} of rows" in (tmp_path / "page.html").read_text()
    assert share == said.count(("accept", "")) / 200 > 0.9
