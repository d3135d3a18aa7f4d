import warnings

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.isotonic import IsotonicRegression

from calibrant import load
from calibrant.calibration import (
    BetaCalibrator,
    BoostedCalibrator,
    ClasswiseCalibrator,
    IsotonicCalibrator,
    PlattCalibrator,
    TemperatureCalibrator,
)
from calibrant.errors import DataError

SIMPLE = [IsotonicCalibrator, PlattCalibrator, BetaCalibrator]
GRID = np.linspace(0, 1, 21)


def outcomes(chance):
    return np.random.default_rng(1).random(len(chance)) < chance


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_isotonic_agrees_with_scikit_learn(rng):
    scores = rng.random(500).round(2)
    correct = outcomes(scores**2)
    peer = IsotonicRegression(out_of_bounds="clip").fit(scores, correct)
    found = IsotonicCalibrator().fit(scores, correct).predict(2 * GRID - 0.5)
    assert found == pytest.approx(peer.predict(2 * GRID - 0.5))


def test_platt_recovers_a_sigmoid_on_any_scale(rng):
    margins = rng.normal(0, 300, 20_000)
    fitted = PlattCalibrator().fit(margins, outcomes(expit(margins / 200 - 1)))
    assert fitted.weights_ == pytest.approx([1 / 200, -1], rel=0.06)
    assert fitted.predict([-1e6, 1e6]).tolist() == [0, 1]


def test_beta_undoes_over_confidence_and_never_falls(rng):
    truth = rng.random(20_000)
    stated = expit(2.5 * logit(truth) + 1)
    assert BetaCalibrator().fit(stated, outcomes(truth)).predict(stated) == pytest.approx(
        truth, abs=0.02
    )
    assert np.ptp(BetaCalibrator().fit(truth, outcomes(1 - truth)).predict(GRID)) == 0


def test_temperature_is_recovered(rng):
    logits = rng.normal(0, 2, (5000, 6))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    fitted = TemperatureCalibrator().fit((3 * logits).astype(np.float16), truth)
    assert fitted.temperature_ == pytest.approx(3, rel=0.05)
    assert fitted.predict(3 * logits) == pytest.approx(softmax(logits, 1).max(1), abs=0.03)
    assert fitted.predict_proba([[1000, -1000]]).round(9).tolist() == [[1, 0]]
    with pytest.raises(DataError, match=r"true_classes\[1\] is 6"):
        fitted.fit(logits[:2], [0, 6])


@pytest.mark.parametrize("spread", [0.0, 1.0])
def test_classwise_moves_classes_only_as_far_as_the_data_shows(rng, spread):
    classes = np.minimum(rng.zipf(1.4, 6000), 80)
    scores = rng.uniform(0.05, 0.95, 6000)
    truth = expit(logit(scores) + rng.normal(0, spread, 81)[classes])
    correct = outcomes(truth)
    fitted = ClasswiseCalibrator().fit(scores, correct, classes.astype(str))
    error = np.abs(fitted.predict(scores, classes.astype(str)) - truth).mean()
    common = np.abs(BetaCalibrator().fit(scores, correct).predict(scores) - truth).mean()
    assert error < (0.5 * common if spread else 0.02)
    assert fitted.predict([0.5], ["unseen"]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("kind", SIMPLE)
@pytest.mark.parametrize(
    ("scores", "correct"),
    [([0.3], [1]), ([0, 1], [0, 1]), ([0.7] * 9, [0, 1, 1] * 3), (GRID, GRID < 0)],
)
def test_degenerate_data_gives_probabilities(kind, scores, correct):
    found = kind().fit(scores, correct).predict(GRID)
    assert ((found >= 0) & (found <= 1)).all()
    assert found.mean() == pytest.approx(np.mean(correct), abs=0.34)


@pytest.mark.parametrize("kind", [*SIMPLE, ClasswiseCalibrator, TemperatureCalibrator])
def test_a_saved_calibrator_predicts_the_same(rng, tmp_path, kind):
    scores = rng.random((200, 2) if kind is TemperatureCalibrator else 200)
    more = [rng.choice(["a", "b"], 200)] if kind is ClasswiseCalibrator else []
    fitted = kind().fit(scores, rng.integers(0, 2, 200), *more)
    fitted.save(tmp_path / "saved")
    assert (load(tmp_path / "saved").predict(scores, *more) == fitted.predict(scores, *more)).all()


def test_beta_refuses_logits():
    with pytest.raises(DataError, match="logits"):
        BetaCalibrator().fit([-2.0, 3.0], [0, 1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [4e-310, 1e-170, 1e170, 1.7e308])
@pytest.mark.parametrize("kind", [IsotonicCalibrator, PlattCalibrator])
def test_the_unit_of_the_scores_does_not_matter(kind, unit):
    scores, asked = np.array([-1.0, 1.0]), np.array([-1, -0.5, 0, 0.25, 1])
    fitted = kind().fit(scores * unit, [0, 1])
    assert fitted.predict(asked * unit) == pytest.approx(kind().fit(scores, [0, 1]).predict(asked))
    low, high = fitted.predict([-1.7e308, 1.7e308])
    assert 0 <= low < 0.5 < high <= 1


def test_isotonic_draws_straight_lines_between_its_knots():
    assert IsotonicCalibrator().fit([0, 4e-310], [0, 1]).predict([2e-310]) == pytest.approx(0.5)
    scores, draws, asked = np.random.default_rng(0).random((3, 500))
    fitted = IsotonicCalibrator().fit(scores, draws < scores)
    lines = np.interp(2 * asked - 0.5, fitted.scores_, fitted.confidence_)
    assert fitted.predict(2 * asked - 0.5) == pytest.approx(lines)


@pytest.mark.filterwarnings("error")
def test_extreme_probabilities_and_logits_give_probabilities():
    tiny, correct = [0, 4e-310, 8e-310], [0, 1, 1]
    assert 0.6 < BetaCalibrator().fit(tiny, correct).predict([2e-310]) < 0.7
    assert 0.6 < ClasswiseCalibrator().fit(tiny, correct, [7] * 3).predict([2e-310], [7]) < 0.7
    logits = [[1.7e308, -1.7e308], [0, 0]]
    assert TemperatureCalibrator().fit(logits, [1, 0]).predict(logits).tolist() == [1, 0.5]


def test_trees_that_cannot_stop_early_are_fitted_in_full():
    scores = np.random.default_rng(0).random((300, 1))
    dart = BoostedCalibrator(max_trees=30, settings={"boosting": "dart"})
    with warnings.catch_warnings(action="ignore"):
        low, high = dart.fit(scores, scores[:, 0] > 0.5).predict(np.array([[0.1], [0.9]]))
    assert low < 0.4 < 0.6 < high
