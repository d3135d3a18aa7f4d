import numpy as np
import pytest

from calibrant.promises import Outcomes
from calibrant.promises.recency import certify_latest

DRAWS, ROWS, ACCURACY = 60, 600, 0.8
TIMES = np.linspace(0, 1, ROWS)


def made_and_broken(spoiled):
    """The model is calibrated, but for a share of rows at each time that is `spoiled`."""
    random, made, broken = np.random.default_rng(0), 0, 0
    new = random.beta(2, 0.6, 20_000)
    for _ in range(DRAWS):
        confidence = random.beta(2, 0.6, ROWS)
        outcomes = Outcomes(confidence, random.random(ROWS) < confidence * (1 - spoiled))
        found, _ = certify_latest(outcomes, TIMES, ACCURACY, 0.9, None)
        if found.certified:
            assert found.accuracy == ACCURACY
            made += 1
            broken += new[found.accepts(new)].mean() * (1 - spoiled[-1]) < ACCURACY
    return made / DRAWS, broken / DRAWS


def test_rows_that_do_not_change_get_their_promise():
    made, broken = made_and_broken(0 * TIMES)
    assert made >= 0.85 and broken <= 0.1


@pytest.mark.parametrize("spoiled", [0.3 * (TIMES > 0.9), 0.1 * (TIMES > 0.75), 0.1 * TIMES])
def test_the_promise_holds_for_rows_like_the_latest(spoiled):
    assert made_and_broken(spoiled)[1] <= 0.1


def test_only_the_rows_since_a_change_count():
    correct = np.random.default_rng(0).random(ROWS) < np.where(TIMES > 0.8, 0.5, 0.98)
    found, rows = certify_latest(Outcomes(np.ones(ROWS), correct), TIMES, ACCURACY, 0.9, None)
    assert not found.certified and TIMES[rows].min() > 0.75
