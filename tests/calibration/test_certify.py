import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binom

from calibrant.calibration import DriftCheck, certify_threshold
from calibrant.calibration.sequence import Ranking, p_values
from calibrant.errors import DataError, SettingError
from calibrant.store import read_model, write_model

# Confidence, and the chance of being right, as functions of a uniform draw.
WORLDS = {
    "calibrated": (lambda u: u, lambda u: u),
    "over-confident": (lambda u: expit(3 * logit(u) + 2), lambda u: u),
    "tied": (lambda u: np.round(u, 1), lambda u: 0.59 + 0.25 * u),
    "non-monotone": (lambda u: u, lambda u: 0.79 - 0.2 * np.sin(6 * np.pi * u)),
    "useless": (lambda u: u, lambda u: np.full(u.shape, 0.799)),
    "constant": (lambda u: np.full(u.shape, 0.9), lambda u: np.full(u.shape, 0.799)),
}
POPULATION = (np.arange(20_000) + 0.5) / 20_000


def allowed_failures(draws):
    return binom.ppf(0.999, draws, 0.1)


def uniform(rng, rows):
    confidence = rng.random(rows)
    return confidence, rng.random(rows) < confidence


@pytest.mark.parametrize(("rows", "draws"), [(100, 2000), (1000, 2000), (10_000, 200)])
@pytest.mark.parametrize("world", WORLDS)
def test_the_promise_holds_at_its_level(world, rows, draws):
    confidence, chance = WORLDS[world]
    everyone, their_chance = confidence(POPULATION), chance(POPULATION)
    rng, failures = np.random.default_rng(0), 0
    for _ in range(draws):
        u = rng.random(rows)
        ranking = Ranking.of(confidence(u), rng.random(rows) < chance(u))
        accepted = their_chance[np.searchsorted(everyone, ranking.lowest_threshold(0.8, 0.9)) :]
        failures += len(accepted) > 0 and accepted.mean() < 0.8
    assert failures <= allowed_failures(draws)


def test_it_accepts_most_of_what_could_be():
    rng = np.random.default_rng(0)
    shares = [max(1 - certify_threshold(*uniform(rng, 1500)).threshold, 0) for _ in range(400)]
    assert 0.34 <= np.mean(shares) <= 0.40


def test_p_values_are_binomial_tails():
    right, rows = np.array([25, 85, 1650]), np.array([25.0, 100.0, 2000.0])
    assert p_values(right / rows, rows, 0.8) == pytest.approx(binom.sf(right - 1, rows, 0.8))


@given(st.integers(1, 400), st.integers(0, 99), st.sampled_from([np.float16, np.float64]))
def test_a_threshold_keeps_ties_together_in_any_row_order(rows, seed, dtype):
    rng = np.random.default_rng(seed)
    confidence, correct = uniform(rng, rows)
    confidence, order = confidence.round(1).astype(dtype), rng.permutation(rows)
    cut = certify_threshold(confidence, correct, 0.6)
    assert certify_threshold(confidence[order], correct[order], 0.6).describe() == cut.describe()
    accepted = cut.accepts(confidence)
    assert (accepted.sum(), correct[accepted].sum()) == (cut.accepted, cut.right)
    assert cut.right >= 0.6 * cut.accepted


def test_the_advice_can_be_followed():
    def draw(rng, rows):
        confidence = 0.4 + 0.5 * rng.random(rows)
        return confidence, rng.random(rows) < confidence

    rng, followed = np.random.default_rng(0), []
    for _ in range(100):
        data = draw(rng, 200)
        cut = certify_threshold(*data)
        if not cut.certified:
            assert certify_threshold(*data, cut.reachable_accuracy).certified
            assert f"support {cut.reachable_accuracy:.0%}" in cut.describe()
        if cut.more_rows:
            followed.append(certify_threshold(*draw(rng, 200 + cut.more_rows)).certified)
    assert len(followed) > 40
    assert np.mean(followed) > 0.5


def test_a_poor_model_is_not_sent_for_more_labels():
    cut = certify_threshold(np.full(1000, 0.9), np.arange(1000) % 2)
    assert (cut.threshold, cut.more_rows) == (np.inf, None)
    assert "better model" in cut.describe()


def test_a_certificate_is_stored_whole(tmp_path):
    for rows in (10, 1000):
        cut = certify_threshold(*uniform(np.random.default_rng(0), rows))
        write_model(tmp_path / "cut", "calibrator", cut)
        np.testing.assert_equal(vars(read_model(tmp_path / "cut")), vars(cut))


def test_bad_settings_are_refused():
    with pytest.raises(SettingError, match="accuracy is 80"):
        certify_threshold([0.5], [1], accuracy=80)
    with pytest.raises(DataError, match="groups has 2 rows"):
        certify_threshold([0.5], [1], groups=[1, 2])


def drift_warning(cut, confidence):
    watch = DriftCheck(cut)
    for batch in np.array_split(confidence, 7):
        watch.update(batch)
    return watch.warning()


def test_drift_is_seen_and_sameness_is_not():
    rng = np.random.default_rng(0)
    cut = certify_threshold(*uniform(rng, 1000))
    assert not any(drift_warning(cut, rng.random(rows)) for rows in [0, 1, 30, 1000, 50_000] * 20)
    assert "may not hold" in drift_warning(cut, rng.random(300) ** 2)


def test_drift_among_the_few_accepted_is_seen():
    rng = np.random.default_rng(0)
    confidence = np.r_[np.full(100, 0.95), 0.5 * rng.random(4900)]
    cut = certify_threshold(confidence, rng.random(5000) < confidence)
    assert "of those certified" in drift_warning(cut, np.r_[confidence, np.full(300, 0.99)])
