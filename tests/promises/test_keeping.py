import numpy as np
import pytest

from calibrant.errors import DataError
from calibrant.promises import Coverage, Outcomes, Promises
from calibrant.store import read_model, write_model

HERE = Coverage({"decode": "set"}, {"the encoder's weights": "a"})


def marked(rows, quality=1.0, seed=0):
    rng = np.random.default_rng(seed)
    confidence = rng.random(rows)
    return Outcomes(confidence, rng.random(rows) < quality * confidence)


@pytest.fixture
def promises():
    made = Promises()
    assert made.certify(marked(2000), HERE, 0.7).certificate.certified
    return made


def test_a_failed_attempt_leaves_the_earlier_promise(promises):
    before = promises.find(HERE)
    attempt = promises.certify(marked(300, seed=1), HERE, 0.999)
    assert promises.find(HERE) is before
    assert not attempt.changed
    assert "keeps its earlier promise" in attempt.describe()


def test_rows_that_disprove_a_promise_withdraw_it(promises):
    poor = marked(500, quality=0.1)
    assert promises.find(HERE).check(poor).metrics["promise_broken"] == 1
    attempt = promises.certify(poor, HERE, 0.7)
    assert attempt.changed
    assert "withdrawn" in attempt.describe()
    assert not promises.find(HERE).accepts([1.0]).any()


def test_a_promise_that_holds_is_seldom_called_broken():
    certificate = Outcomes(np.ones(100), np.ones(100)).certify(0.8)
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(400):
        group = np.repeat(np.arange(40), rng.geometric(0.1, 40))
        outcomes = Outcomes(np.ones(len(group)), (rng.random(40) < 0.8)[group], group)
        alarms += outcomes.check(certificate).broken
    assert alarms <= 0.025 * 400


def test_a_promise_covers_only_its_scope_and_its_weights(promises, tmp_path):
    write_model(tmp_path / "kept", "calibrator", promises)
    promises = read_model(tmp_path / "kept")
    assert promises.why_none(HERE) is None
    elsewhere = Coverage({"decode": "f1"}, HERE.fingerprints)
    assert promises.find(elsewhere) is None
    assert "decode set" in promises.why_none(elsewhere)
    promises.certify(marked(10), elsewhere, 0.99)
    assert promises.find(HERE).certificate.certified
    swapped = Coverage(HERE.scope, {"the encoder's weights": "b"})
    assert promises.find(swapped) is None
    assert "the encoder's weights changed" in promises.why_none(swapped)


def test_rows_held_back_are_no_part_of_the_promise():
    held_back = np.arange(400) % 2 == 0
    outcomes = Outcomes(np.full(400, 0.95), ~held_back, held_back=held_back)
    certificate = outcomes.certify(0.9)
    assert certificate.accepted_share == 0.5
    assert outcomes.check(certificate).metrics["accepted_accuracy"] == 1
    with pytest.raises(DataError, match="Every row goes to review"):
        outcomes[held_back].certify(0.9)
