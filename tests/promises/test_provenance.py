import numpy as np
import pytest

from calibrant.errors import DataError
from calibrant.promises import Outcomes
from calibrant.promises.provenance import refuse_own_labels

DRAWS, ROWS = 40, 1500


def refused_share(kind, rows=ROWS, earlier=True, columns=False):
    """The model is calibrated for labels of which a tenth are noise."""
    refused = 0
    for seed in range(DRAWS):
        random = np.random.default_rng(seed)
        chance = random.beta(2, 0.6, (2, ROWS))
        confidence, clean = 0.9 * chance, random.random((2, ROWS)) < chance
        correct = clean & (random.random((2, ROWS)) < 0.9)
        certificate = Outcomes(confidence[0], correct[0]).certify(0.8)
        accepted = certificate.accepts(confidence[1])
        marks = {
            "checked": correct[1],
            "cleaner": clean[1],
            "log": correct[1] | accepted,
            "spot checks": correct[1] | (accepted & (random.random(ROWS) > 0.05)),
            "all own": np.ones(ROWS, bool),
        }[kind]
        logged = (accepted[:rows], confidence[1, :rows]) if columns else ()
        try:
            refuse_own_labels(
                Outcomes(confidence[1], marks)[np.arange(rows)], earlier and certificate, *logged
            )
        except DataError:
            refused += 1
    return refused / DRAWS


@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("earlier", [None, True])
@pytest.mark.parametrize(
    ("kind", "own"),
    [("checked", 0), ("cleaner", 0), ("log", 1), ("spot checks", 1), ("all own", 1)],
)
def test_only_the_models_own_labels_are_refused(kind, own, earlier, columns):
    assert refused_share(kind, earlier=earlier, columns=columns) == pytest.approx(own, abs=0.1)


def test_its_columns_give_even_a_short_log_away():
    assert refused_share("log", rows=100, earlier=None, columns=True) > 0.9
    assert refused_share("checked", rows=100, earlier=None, columns=True) == 0
