"""Explanations, on rows whose telling words and columns are planted."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from calibrant.labels import BinaryRelevance, BRRerank, explain
from calibrant.labels.features import Columns, Preparer
from calibrant.labels.features.pieces import Pieces
from calibrant.labels.methods import make_method

TELLING = {"billing": "Invoice", "bug": "दुर्घटना", "login": "密"}


def planted(rows, seed):
    random = np.random.default_rng(seed)
    filler = np.char.add("w", random.integers(80, size=(rows, 6)).astype(str))
    names = random.choice(list(TELLING), rows)
    table = pd.DataFrame(
        {
            "amount": random.normal(size=rows),
            "noise": random.normal(size=rows),
            "plan": random.choice(["free", "gold"], rows),
            "text": [f"{' '.join(a)}, {TELLING[b]}." for a, b in zip(filler, names, strict=True)],
        }
    )
    labels = [
        [name, *["large"] * (row.amount > 0), *["vip"] * (row.plan == "gold")]
        for name, row in zip(names.tolist(), table.itertuples(), strict=True)
    ]
    return table, labels


@pytest.mark.parametrize("model", [BRRerank(), BRRerank(LogisticRegression(alpha=1 / 30))])
def test_the_planted_word_or_column_comes_first(model):
    model.fit(*planted(400, 0))
    table, _ = planted(30, 1)
    table["amount"] = 2 * np.sign(table.amount)
    found = explain(model, table)
    assert [list(row) for row in found] == model.predict(table)
    causes = TELLING | {"large": "amount", "vip": "plan"}
    assert all(pieces[0] == causes[label] for row in found for label, pieces in row.items())


@pytest.mark.parametrize("method", ["br", "powerset"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix_is_explained_by_its_column_numbers(method, form):
    X = (np.random.default_rng(0).random((400, 60)) < 0.1).astype(float)
    model = make_method(method, n_jobs=1).fit(form(X), X[:, [7, 31]].astype(int))
    found = explain(model, form(X[:40]))
    assert {(label, pieces[0]) for row in found for label, pieces in row.items()} == {
        (0, "7"),
        (1, "31"),
    }


def test_the_pieces_add_up_to_the_row():
    texts = np.array(["not good at all", "Good good food", "not bad at all", ""] * 2, object)
    X = Columns({"size": np.arange(8.0) % 3, "text": texts})
    preparer = Preparer.fit(X)
    pieces = Pieces(X, preparer, [])
    summed = np.add.reduceat(pieces.features(preparer(X)).toarray(), pieces.offsets[:-1])
    np.testing.assert_allclose(summed, preparer(X).toarray(), atol=1e-6)


def test_one_word_and_no_word_are_explained():
    model = BinaryRelevance(C=100).fit(["cat", "dog"] * 5, [["a"], ["b"]] * 5)
    assert explain(model, ["Cat"]) == [{"a": ["Cat"]}]
    assert not any(explain(model, [""])[0].values())


def test_predict_writes_them_and_the_model_holds_no_text(cli, tmp_path):
    table, labels = planted(200, 2)
    model, rows = tmp_path / "model", tmp_path / "rows.csv"
    BRRerank().fit(table[["text"]], [row[:1] for row in labels]).save(model)
    assert b"nvoice" not in model.read_bytes()
    rows.write_text("text\nw1 INVOICE w2\n")
    for name in ("out.csv", "out.jsonl"):
        assert not cli(
            "labels", "predict", model, rows, "--out", tmp_path / name, "--explain"
        ).status
    assert (
        json.loads((tmp_path / "out.jsonl").read_text())["explanation"]["billing"][0] == "INVOICE"
    )
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert row["explanation"].startswith("billing: INVOICE")
