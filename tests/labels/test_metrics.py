import numpy as np
import pytest
from sklearn import metrics

from calibrant.labels.metrics import set_metrics
from calibrant.labels.sets import as_sets


def test_agrees_with_scikit_learn_in_any_row_order():
    random = np.random.default_rng(0)
    truth = random.random((400, 5)) < 0.2
    predicted, confidence = truth ^ (random.random(truth.shape) < 0.1), random.random(400)
    found = set_metrics(as_sets(truth), as_sets(predicted), confidence)
    assert (~truth.any(axis=1) & ~predicted.any(axis=1)).any()
    for key, average in {
        "instance_f1": "samples",
        "micro_f1": "micro",
        "macro_f1": "macro",
    }.items():
        expected = metrics.f1_score(truth, predicted, average=average, zero_division=1)
        assert found[key] == pytest.approx(expected)
    assert found["set_accuracy"] == metrics.accuracy_score(truth, predicted)
    assert found["hamming_loss"] == pytest.approx(metrics.hamming_loss(truth, predicted))
    backwards = set_metrics(as_sets(truth[::-1]), as_sets(predicted[::-1]), confidence[::-1])
    assert backwards == pytest.approx(found)


def test_a_label_that_the_model_lacks_makes_the_row_wrong():
    truth, predicted = as_sets(np.array([[1, 0], [1, 1]])), as_sets(np.array([[1], [1]]))
    found = set_metrics(truth, predicted, np.array([0.9, 0.9]))
    assert (found["set_accuracy"], found["hamming_loss"]) == (0.5, 0.25)
