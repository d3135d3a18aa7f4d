"""Further scorers, on simulated rows of which the features and an expert each see a part."""

import numpy as np
import pytest

from calibrant.calibration import ece
from calibrant.labels import BRRerank
from calibrant.labels.scorers.experts import Expert, Trained

LABELS = 4


def simulate(rows, seed):
    """The last column is a row's number, which only the expert can use."""
    random = np.random.default_rng(seed)
    seen, hidden = random.normal(0, 2, (2, rows, LABELS))
    Y = (seen + hidden + random.logistic(size=seen.shape) > 1).astype(int)
    return np.column_stack([seen, np.arange(rows)]), hidden.astype(np.float32), Y


class Oracle(Expert):
    def __call__(self, X, preparer):
        return self.hidden[X[:, -1].astype(int)]


class WithOracle(BRRerank):
    def _prepared(self, X):
        return X[:, :-1].astype(np.float32) / 4

    def _train_experts(self, lesson):
        rows = lesson.held_out if self.partial else slice(None)
        return [Trained(self.oracle, self.oracle(lesson.X, lesson.preparer)[rows])]


@pytest.mark.parametrize("partial", [False, True])
def test_the_blend_beats_each_source_and_stays_calibrated(partial):
    (X, hidden, Y), (new_X, new_hidden, new_Y) = simulate(1500, 0), simulate(3000, 1)
    model, oracle = WithOracle(), Oracle()
    model.partial, model.oracle, oracle.hidden = partial, oracle, hidden
    model.fit(X, Y)
    oracle.hidden = new_hidden
    sets, confidence = model.predict_with_confidence(new_X)

    def accuracy(scores):
        return ((scores > 1) == new_Y).all(axis=1).mean()

    right = (sets == new_Y).all(axis=1)
    assert right.mean() > max(accuracy(new_X[:, :-1]), accuracy(new_hidden)) + 0.1
    assert right.mean() > accuracy(new_X[:, :-1] + new_hidden) - 0.03
    assert ece(confidence, right) < 0.05


def test_labels_of_one_row_do_not_make_new_rows_look_easier():
    """Two rows in five have a label of their own, which the expert knows by its name."""
    random = np.random.default_rng(0)
    Y = np.column_stack([np.ones(200, int), np.eye(200, 80, dtype=int)])
    X = np.column_stack([random.normal(size=(200, 3)), np.arange(200)])
    model, oracle = WithOracle(), Oracle()
    model.partial, model.oracle, oracle.hidden = False, oracle, (20 * Y - 10).astype(np.float32)
    model.fit(X, Y)
    new_X = np.column_stack([random.normal(size=(200, 3)), np.full(200, 199)])
    assert model.predict_with_confidence(new_X)[1].mean() == pytest.approx(0.6, abs=0.1)
