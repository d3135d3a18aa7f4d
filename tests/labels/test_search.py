from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.errors import DataError
from calibrant.labels import top_sets
from calibrant.labels.search import largest

chances = st.one_of(st.floats(1e-6, 1 - 1e-6), st.sampled_from([0.0, 0.25, 0.5, 0.75, 1.0]))


def brute_force(row):
    labels = range(len(row))
    sets = (chosen for size in range(len(row) + 1) for chosen in combinations(labels, size))
    found = {s: np.prod([row[i] if i in s else 1 - row[i] for i in labels]) for s in sets}
    return {chosen: chance for chosen, chance in found.items() if chance > 0}


@given(st.lists(chances, min_size=1, max_size=8), st.integers(1, 300))
def test_equals_brute_force_without_repeats_or_padding(row, k):
    found, expected = top_sets(row, k), brute_force(row)
    assert len({labels for labels, _ in found}) == len(found) == min(k, len(expected))
    assert [chance for _, chance in found] == pytest.approx(sorted(expected.values())[::-1][:k])
    assert all(chance == pytest.approx(expected[labels]) for labels, chance in found)


def test_the_posters_example():
    found = top_sets([0.99, 0.99, 0.37, 0.03, 0.03, 0.01], k=2)
    assert [labels for labels, _ in found] == [(0, 1), (0, 1, 2)]
    assert [chance for _, chance in found] == pytest.approx([0.58, 0.34], abs=0.006)


def test_rows_are_searched_independently_and_half_precision_is_upcast():
    rows = np.random.default_rng(0).random((5, 2000)).astype(np.float16) ** 2000
    assert top_sets(rows, 4) == [top_sets(row.astype(float), 4) for row in rows]


@pytest.mark.parametrize("value", [-2.5, 1.5, np.nan])
def test_logits_and_nan_are_refused_by_place(value):
    with pytest.raises(DataError, match=r"Row 2, column 1.*logits"):
        top_sets([[0.1, 0.2], [value, 0.3]])


@pytest.mark.parametrize("length", [5, 161, 700, 20_001])
@pytest.mark.parametrize("k", [0, 1, 24, 300])
def test_the_largest_values_are_those_of_a_stable_sort(length, k):
    random, places = np.random.default_rng(0), np.arange(length)
    noise = random.random(length)
    shapes = noise, noise.round(), 0 * noise, noise * (noise > 0.998), noise + (places % 4 == 0)
    for values in (*shapes, places):
        values = values.astype(np.float32)
        assert np.array_equal(largest(values, k), np.argsort(-values, kind="stable")[:k])
