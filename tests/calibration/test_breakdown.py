import numpy as np
import pytest

from calibrant.calibration import by_class, by_frequency

CLASSES = np.repeat(["rare", "on", "near", "odd"], [1, 20, 5, 2])
ROWS = np.full(28, 0.75), CLASSES == "on", CLASSES


def test_each_class_gets_its_own_rows():
    found = [(part.name, part.rows, part.accuracy, part.ece) for part in by_class(*ROWS)]
    assert found[:2] == [("on", 20, 1, pytest.approx(0.25)), ("near", 5, 0, pytest.approx(0.75))]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (None, [("head", 1, 20), ("body", 1, 5), ("tail", 2, 3)]),
        ({"rare": 100, "on": 1, "near": 1}, [("head", 1, 1), ("tail", 3, 27)]),
    ],
)
def test_head_body_and_tail(counts, expected):
    assert [
        (part.name, part.classes, part.rows) for part in by_frequency(*ROWS, counts)
    ] == expected
