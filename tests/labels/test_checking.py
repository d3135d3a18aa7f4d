"""`labels check`, on documents some of whose labels were spoiled."""

import numpy as np
import pandas as pd
import pytest

from calibrant.datasets import make_documents
from calibrant.errors import SettingError
from calibrant.labels import check_labels
from calibrant.labels.rerank import training
from calibrant.labels.targets import decode_names


def test_spoiled_rows_come_first_with_their_true_sets(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_ENOUGH_ROWS", 100)  # All rows are judged all the same.
    data, random = make_documents(900, 0, labels=8, length=80), np.random.default_rng(0)
    true = decode_names(data.Y, data.label_names)
    given, spoiled = list(map(set, true)), random.choice(900, 30, replace=False)
    for row in spoiled:
        other = random.choice([name for name in data.label_names if name not in true[row]])
        given[row] = given[row] | {other} if row % 2 else {other}
    labels = ["|".join(sorted(names)) for names in given]
    table = pd.DataFrame({"id": range(900), "text": data.X.values["text"], "labels": labels})
    table.to_csv(tmp_path / "rows.csv", index=False)
    for _ in range(2):  # Its own earlier list may be replaced.
        run = cli(
            "labels", "check", tmp_path / "rows.csv", "--out", tmp_path / "out.csv", "--top", 30
        )
        assert run.status == 0, run.err
    found = pd.read_csv(tmp_path / "out.csv")
    assert len(found) == 30
    assert found.surprise.is_monotonic_decreasing
    assert (found.likelier_confidence > found.confidence).all()
    assert found.text.tolist() == table.text[found.id].tolist()
    caught = found[found.id.isin(spoiled)]
    assert len(caught) >= 24
    mended = [
        set(row.likelier_labels.split("|")) == set(true[row.id]) for row in caught.itertuples()
    ]
    assert np.mean(mended) > 0.7


def test_a_rival_cannot_check():
    with pytest.raises(SettingError, match="rerank or scores"):
        check_labels(make_documents(50), "br")
