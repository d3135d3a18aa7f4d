import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from calibrant.calibration import (
    alignment,
    coverage_at,
    ece,
    mece,
    mse,
    nll,
    reliability,
    sharpness,
    summarize,
    uncertainty,
)
from calibrant.errors import DataError, SettingError

predictions = st.lists(
    st.tuples(st.integers(0, 100).map(lambda n: n / 100), st.booleans(), st.integers(0, 3)),
    min_size=1,
    max_size=60,
)


def columns(rows):
    return [np.array(column) for column in zip(*rows, strict=True)]


def test_the_posters_metrics_on_a_worked_case():
    rows = [0.05, 0.15, 0.12, 0.95, 1.0], [0, 1, 0, 1, 0]
    found = [metric(*rows) for metric in (mse, alignment, sharpness, uncertainty)]
    assert found == pytest.approx([0.34838, 0.14438, 0.05, 0.3])
    assert list(summarize(*rows).values()) == pytest.approx([1.73 / 5, *found])


@given(predictions)
def test_ece_and_mece_equal_their_definitions(rows):
    confidence, correct, classes = columns(rows)
    index = np.minimum(np.rint(confidence * 100) // 10, 9)
    plain = by_class = 0
    for here in (index == b for b in set(index)):
        mean = confidence[here].mean()
        accuracies = [correct[here & (classes == c)].mean() for c in set(classes[here])]
        plain += here.mean() * abs(correct[here].mean() - mean)
        by_class += here.mean() * abs(np.mean(accuracies) - mean)
    assert ece(confidence, correct) == pytest.approx(plain, abs=1e-12)
    assert mece(confidence, correct, classes) == pytest.approx(by_class, abs=1e-12)


@given(predictions, st.randoms(), st.sampled_from(["width", "mass"]))
def test_row_order_changes_nothing(rows, random, binning):
    before, after = columns(rows), columns(random.sample(rows, len(rows)))
    assert summarize(*after[:2], 5, binning) == pytest.approx(
        summarize(*before[:2], 5, binning), abs=1e-12
    )
    assert mece(*after, 5, binning) == pytest.approx(mece(*before, 5, binning), abs=1e-12)


@given(predictions, st.sampled_from([0.3, 0.7, 0.8, 1.0]))
def test_coverage_equals_brute_force(rows, accuracy):
    confidence, correct, _ = columns(rows)
    accepted = [confidence >= threshold for threshold in confidence]
    best = max((a.mean() for a in accepted if correct[a].mean() >= accuracy), default=0)
    assert coverage_at(confidence, correct, accuracy) == pytest.approx(best)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("bins", [10, 15, 100])
def test_a_confidence_on_an_edge_is_in_the_bin_above(dtype, bins):
    edges = (np.arange(bins + 1) / bins).astype(dtype)
    assert reliability(edges, np.ones(bins + 1), bins).count.tolist() == [1] * (bins - 1) + [2]


def test_equal_mass_bins_hold_equal_counts():
    confidence = np.random.default_rng(0).beta(8, 1, 1000)
    assert reliability(confidence, confidence > 0.9, 10, "mass").count.tolist() == [100] * 10


def test_one_row_and_constant_rows_give_finite_values():
    assert summarize([0.75], [1]) == {
        "ece": 0.25,
        "mse": 0.0625,
        "alignment": 0.0625,
        "sharpness": 0,
        "uncertainty": 0,
    }
    assert ece(np.full(100_000, 0.5, np.float16), np.zeros(100_000)) == 0.5


def test_ece_in_slices_equals_ece_from_bins():
    confidence, luck = np.random.default_rng(0).random((2, 150_000), np.float32)
    assert ece(confidence, luck < 0.4) == pytest.approx(summarize(confidence, luck < 0.4)["ece"])


def test_nll_agrees_with_scikit_learn_and_stays_finite():
    rng = np.random.default_rng(0)
    confidence, correct = rng.random(50), rng.random(50) < 0.5
    assert nll(confidence, correct) == pytest.approx(log_loss(correct, confidence))
    assert nll([0, 1], [1, 0]) == pytest.approx(34.54, abs=0.01)


@pytest.mark.parametrize("metric", [ece, mse, coverage_at])
@pytest.mark.parametrize(
    ("confidence", "correct", "message"),
    [
        ([0.5, 3.2], [0, 1], r"confidence\[1\] is 3.2, outside \[0, 1\].*logits"),
        ([-0.1, 0.5], [0, 1], r"confidence\[0\] is -0.1"),
        ([0.5, 0.5, np.nan], [0, 1, 1], r"confidence\[2\] is missing \(NaN\)"),
        ([0.5, 0.5], [0, 1, 1], "2 predictions, but correct has 3 rows"),
        ([0.5, 0.5], [0, 2], r"correct\[1\] is 2"),
        ([0.5, 0.5], [np.nan, 1], r"correct\[0\] is nan"),
        ([0.5] * 70_000 + [2], [0] * 70_001, r"confidence\[70000\] is 2"),
        ([[0.5, 0.5]], [1], r"shape \(1, 2\)"),
        (["high"], [1], "must hold numbers"),
        ([], [], "no predictions"),
    ],
)
def test_bad_input_is_refused_with_the_row_and_the_cause(metric, confidence, correct, message):
    with pytest.raises(DataError, match=message):
        metric(confidence, correct)


def test_bad_settings_are_refused():
    with pytest.raises(SettingError, match="number of bins"):
        ece([0.5], [1], bins=0)
    with pytest.raises(SettingError, match="width, mass"):
        ece([0.5], [1], binning="quantile")


def test_importing_loads_no_slow_library():
    code = "import sys, calibrant.calibration; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "lightgbm", "matplotlib", "scipy.stats", "numba"} & set(loaded)
