import math

import numpy as np
import pytest

from calibrant.calibration.watching import log_evidence
from calibrant.promises.live import SpotChecks, weigh

ALARM = math.log(100)


def checks(wrong, answered=None, groups=None, size=None):
    count = len(wrong)
    answered = np.ones(count, bool) if answered is None else answered
    return SpotChecks(
        np.ones(count, int) if size is None else size,
        wrong * answered,
        answered,
        np.arange(count) if groups is None else groups,
        np.arange(count, dtype=float),
    )


def test_the_expected_wealth_is_at_most_one():
    """Summed over every sequence of twelve draws, with a promise that only just holds."""
    wrong = (np.arange(4096)[:, None] >> np.arange(12)) & 1
    chances = np.where(wrong, 0.2, 0.8).prod(axis=1)
    wealth = np.exp([log_evidence(np.ones(12), row, 0.8)[-1] for row in wrong])
    assert 0.15 < chances @ wealth <= 1


@pytest.mark.parametrize("accuracy", [0.6, 0.9, 0.99])
def test_a_promise_that_only_just_holds_is_rarely_called_broken(accuracy):
    runs = np.random.default_rng(0).random((300, 5000)) > accuracy
    assert sum(log_evidence(np.ones(5000), run, accuracy).max() >= ALARM for run in runs) <= 3


def test_so_it_is_if_an_images_triplets_fail_together():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(300):
        size = rng.integers(1, 14, 2000)
        alarms += log_evidence(size, size * (rng.random(2000) > 0.8), 0.8, cap=8).max() >= ALARM
    assert alarms <= 3


@pytest.mark.parametrize("good_run", [0, 2500])
def test_a_fall_from_90_to_75_is_caught_within_150_checks(good_run):
    rng, delays = np.random.default_rng(0), []
    for _ in range(200):
        wrong = rng.random(good_run + 800) > np.r_[np.full(good_run, 0.9), np.full(800, 0.75)]
        delays.append(np.argmax(log_evidence(np.ones(len(wrong)), wrong, 0.9) >= ALARM) - good_run)
    assert 0 < np.median(delays) <= 150


def test_choosing_what_to_answer_brings_about_neither_conclusion():
    luck = np.random.default_rng(0).random(2000)
    sound, fallen = luck > 0.92, luck > 0.7
    assert weigh(checks(sound), 0.9).state == "holds"
    assert weigh(checks(sound, answered=sound), 0.9).state == "unknown"
    assert weigh(checks(fallen), 0.9).state == "broken"
    assert weigh(checks(fallen, answered=~fallen), 0.9).state == "unknown"


def test_a_backlog_does_not_dilute_the_evidence():
    wrong = np.random.default_rng(0).random(5000) > 0.7
    assert weigh(checks(wrong, answered=np.arange(5000) < 200), 0.9).state == "broken"


def test_a_burst_of_one_wrong_template_is_one_draw():
    wrong, groups = np.random.default_rng(0).random(600) > 0.93, np.arange(600)
    wrong[300:400], groups[300:400] = True, 300
    assert weigh(checks(wrong), 0.9).state == "broken"
    assert weigh(checks(wrong, groups=groups), 0.9).state == "holds"


def test_a_few_right_answers_are_not_enough_to_say_that_it_holds():
    assert weigh(checks(np.zeros(10, bool)), 0.9).state == "unknown"
    found = weigh(checks(np.arange(100) % 20 == 0), 0.9)
    assert (found.state, found.draws, found.accuracy) == ("holds", 100, 0.95)
    assert (found.low, found.high) == pytest.approx((0.8872, 0.9836), abs=1e-4)
