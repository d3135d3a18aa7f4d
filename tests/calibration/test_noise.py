from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from calibrant.calibration import binomial_interval, ece, ece_noise, intervals, mece, summarize


def draw(rng, rows):
    confidence = rng.random(rows)
    return confidence, rng.random(rows) < confidence**1.5, rng.integers(0, 4, rows)


def test_intervals_cover_the_truth_about_19_times_in_20():
    rng, covered = np.random.default_rng(0), Counter()
    everyone = draw(rng, 500_000)
    truth = summarize(*everyone[:2]) | {"accuracy": 0.4, "mece": mece(*everyone)}
    for _ in range(60):
        for name, (low, high) in intervals(*draw(rng, 600)).items():
            covered[name] += low <= truth[name] <= high
            assert high - low < 0.1
    assert covered.keys() == truth.keys()
    assert min(covered.values()) >= 50


@pytest.mark.parametrize("binning", ["width", "mass"])
def test_noise_is_what_a_calibrated_model_gets(binning):
    rng = np.random.default_rng(0)
    confidence = rng.beta(4, 1, 300)
    errors = [ece(confidence, rng.random(300) < confidence, 10, binning) for _ in range(1000)]
    expected = np.mean(errors), np.quantile(errors, 0.95)
    assert ece_noise(confidence, 10, binning) == pytest.approx(expected, rel=0.07)


@pytest.mark.parametrize("right", [0, 3, 20])
def test_the_binomial_interval_agrees_with_scipy(right):
    found = np.array(binomial_interval(np.array(right), np.array(20)))
    assert found == pytest.approx(np.array(binomtest(right, 20).proportion_ci()))
