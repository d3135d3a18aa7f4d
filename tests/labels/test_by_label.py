"""Each label's own figures, in a file and in the report."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support

from calibrant.datasets import make_documents
from calibrant.labels import Dataset, label_figures, train
from calibrant.labels.dataset import Layout
from calibrant.labels.decisions import Decisions
from calibrant.labels.metrics import Evaluation, exactly_right
from calibrant.labels.targets import decode_names, encode_names
from calibrant.promises import Outcomes
from calibrant.report.tags import weak_labels


def test_a_label_that_fails_among_the_accepted_rows_is_named():
    names = ["crude", "earn", "ship", "unused"]
    truth, _ = encode_names([["earn"]] * 900 + [["crude"]] * 50 + [["ship"]] * 50, names)
    sets, _ = encode_names([["earn"]] * 900 + [["crude"]] * 63 + [["ship"]] * 37, names)
    correct, confidence = exactly_right(truth, sets), np.full(1000, 0.99)
    found = Decisions(sets, confidence, np.ones(1000, bool))
    figures = label_figures(
        Dataset(None, truth, np.arange(1000), Layout(names, 1)),
        Evaluation(sets, confidence, correct, {}, found),
    )
    assert figures["label"] == ["ship", "crude", "earn"]
    assert figures["accepted_accuracy"] == [0.74, 50 / 63, 1]
    assert figures["confused_with"] == [["crude"], ["ship"], []]
    (remark,) = weak_labels(figures, Outcomes(confidence, correct).certify(0.95))
    assert "74% of the 50 with 'ship'" in remark
    assert "earn" not in remark


def test_the_file_agrees_with_scikit_learn_and_the_page_shows_the_promises(cli, tmp_path):
    model = train(
        make_documents(900, 0, labels=5), "br", precision=0.7, recall=0.8, label="billing"
    )
    model.save(tmp_path / "model")
    test, rows = make_documents(300, 1, labels=5), tmp_path / "rows.csv"
    labels = list(map("|".join, decode_names(test.Y, test.label_names)))
    pd.DataFrame({"text": test.X.values["text"], "labels": labels}).to_csv(rows, index=False)
    out, page = tmp_path / "labels.csv", tmp_path / "page.html"
    run = cli("labels", "evaluate", tmp_path / "model", rows, "--by-label", out, "--report", page)
    assert run.status == 0, run.err
    figures = pd.read_csv(out, index_col="label")
    assert figures.f1.is_monotonic_increasing
    expected = precision_recall_fscore_support(test.Y, model.predict(test.X), average=None)
    for name, values in zip(["precision", "recall", "f1", "support"], expected, strict=True):
        assert figures[name][test.label_names].tolist() == pytest.approx(values)
    text = page.read_text()
    assert "<h1>Is sure of" in text
    assert "Possible: 80% recall of billing promised" in text
