"""The search for neighbours is dropped only where it earns next to nothing."""

import numpy as np
import pytest

from calibrant import load
from calibrant.datasets import make_documents
from calibrant.labels import BRRerank
from calibrant.labels.rerank import training
from calibrant.labels.rerank.features import BY_NEIGHBOURS, FEATURES
from calibrant.labels.rerank.usefulness import neighbours_help


@pytest.mark.parametrize("weight", [0, 0.5])
@pytest.mark.parametrize("lead_of_none", [0, 6])  # At 6, one row in fifty has a right candidate.
def test_neighbours_help_just_when_the_truth_depends_on_them(weight, lead_of_none):
    random, rows, each = np.random.default_rng(0), 8000, 4
    features = random.normal(size=(rows * each, FEATURES)).astype(np.float32)
    scores = features[:, 0] + weight * features[:, BY_NEIGHBOURS[0]]
    with_none = np.column_stack([scores.reshape(rows, each), np.full(rows, lead_of_none)])
    winners = (with_none + random.gumbel(size=with_none.shape)).argmax(axis=1)
    correct = (winners[:, None] == np.arange(each)).ravel()
    assert neighbours_help(features, np.arange(rows + 1) * each, correct) == (weight > 0)


def test_a_model_without_neighbours_is_saved_and_stays_calibrated(monkeypatch, tmp_path):
    monkeypatch.setattr(training, "ROWS_TO_TELL", 500)
    monkeypatch.setattr(training, "neighbours_help", lambda *_: False)
    train, test = make_documents(1500, text=False), make_documents(1500, 1, text=False)
    BRRerank().fit(train.X, train.Y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.stage_.neighbours is None
    confidence = model.predict_sets(test.X)[1]
    assert confidence.mean() == pytest.approx(model.score(test.X, test.Y), abs=0.05)
