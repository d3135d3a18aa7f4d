"""How much of a metric is the luck of the draw.

Rows of nearly equal confidence are resampled as one cell, so the cost does not grow with them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.calibration.bins import Binning, Bins, ClassBins, assign_bins
from calibrant.calibration.checks import (
    check_confidence,
    check_predictions,
    require_rows,
    shared_groups,
)
from calibrant.calibration.metrics import summarize
from calibrant.calibration.tally import independent_draws

_RESAMPLES = 500
_CELLS = 200
_BUNDLES = 1000
_FEWEST_GROUPS = 10


class Noise(NamedTuple):
    """The ECE of a perfectly calibrated model: on average, and at most, 19 times in 20."""

    typical: float
    limit: float


def ece_noise(
    confidence: ArrayLike, bins: int = 10, binning: Binning = "width", seed: int = 0
) -> Noise:
    """Simulate outcomes that follow these very confidences. An ECE within this is no fault."""
    confidence = check_confidence(confidence)
    require_rows(len(confidence))
    _, index = assign_bins(confidence, bins, binning)
    cell_bin, count, mean, _, _ = _cells(index, confidence)
    right = np.random.default_rng(seed).binomial(count, mean, (_RESAMPLES, len(count)))
    errors = np.abs(_sum_by(cell_bin, right - count * mean)).sum(1) / len(confidence)
    return Noise(float(errors.mean()), float(np.quantile(errors, 0.95)))


def intervals(
    confidence: ArrayLike,
    correct: ArrayLike,
    classes: ArrayLike | None = None,
    bins: int = 10,
    binning: Binning = "width",
    seed: int = 0,
    groups: ArrayLike | None = None,
) -> dict[str, tuple[float, float]]:
    """Return 95% intervals for accuracy, the metrics of `summarize`, and with classes for `mece`.

    Accuracy's is exact, and the others come from the bootstrap. Rows that share one of the
    `groups` are one draw; with under ten groups, only accuracy has an interval.
    """
    confidence, correct = check_predictions(confidence, correct)
    rng, rows = np.random.default_rng(seed), len(correct)
    group = shared_groups(groups, rows)
    low, high = share_interval(correct, group)
    found = {"accuracy": (low, high)}
    if group is not None and group.max() + 1 < _FEWEST_GROUPS:
        return found
    edges, index = assign_bins(confidence, bins, binning)
    key, count, mean, square, cells = _cells(2 * index + correct, confidence)
    drawn, right = np.array(list(_resampled(cells, count, group, _RESAMPLES, rng))), key % 2
    sums = (_sum_by(key // 2, drawn * value) for value in (1.0, right, mean, square))
    samples = Bins(edges, *sums).metrics()
    samples["mse"] = drawn @ (square - 2 * mean * right + right) / drawn.sum(axis=1)
    values = summarize(confidence, correct, bins, binning)
    if classes is not None:
        table = ClassBins.of(confidence, correct, classes, bins, binning)
        values["mece"], samples["mece"] = table.mece(), _resample_mece(table, group, rng)
    for name, value in values.items():
        low, high = np.quantile(samples[name], [0.025, 0.975])
        if name in ("ece", "alignment", "sharpness"):
            # Noise inflates these, and a resample does so again: mirroring takes that out.
            low, high = 2 * value - high, 2 * value - low
        found[name] = float(np.clip(low, 0, value)), float(np.clip(high, value, 1))
    return found


def share_interval(correct: Bools, group: Ints | None) -> tuple[float, float]:
    """Return the 95% interval for the share that is right, in rows that may come in groups."""
    draws = independent_draws(correct, group)
    low, high = binomial_interval(np.array(correct.sum() * draws / len(correct)), np.array(draws))
    return float(low), float(high)


def widening(confidence: Floats, correct: Bools, group: Ints | None) -> float:
    """Return how many times further chance moves these rows than it would independent ones."""
    if group is None:
        return 1.0
    _, index = assign_bins(confidence, 10, "width")
    surprise = correct - (np.bincount(index, correct) / np.bincount(index).clip(1))[index]
    together = np.square(np.bincount(group, surprise)).sum()
    return float(np.sqrt(max(together / max(surprise @ surprise, 1e-9), 1)))


def binomial_interval(right: Array, rows: Array) -> tuple[Floats, Floats]:
    """Return the exact (Clopper-Pearson) 95% interval for each share `right / rows`."""
    from scipy.special import betaincinv

    wrong = rows - right
    low = np.where(right > 0, betaincinv(right, wrong + 1, 0.025), 0.0)
    high = np.where(wrong > 0, betaincinv(right + 1, wrong, 0.975), 1.0)
    return low, high


def _cells(key: Ints, confidence: Floats) -> tuple[Ints, Ints, Floats, Floats, Ints]:
    """Return each cell's key, count, mean and mean squared confidence, and each row's cell."""
    confidence = confidence.astype(float, copy=False)
    cell = key * (_CELLS + 1) + (confidence * _CELLS).astype(np.intp)
    count = np.bincount(cell)
    used, place = np.flatnonzero(count), np.cumsum(count > 0) - 1
    mean, square = (np.bincount(cell, w)[used] / count[used] for w in (confidence, confidence**2))
    return used // (_CELLS + 1), count[used], np.clip(mean, 0, 1), square, place[cell]


def _resampled(
    cells: Ints, count: Array, group: Ints | None, times: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the cells' counts when the rows, or else whole groups, are drawn again."""
    if group is None:
        yield from (rng.multinomial(len(cells), count / len(cells)) for _ in range(times))
        return
    from scipy import sparse

    # Random bundles of groups are independent too, and far fewer.
    bundles = min(int(group.max()) + 1, _BUNDLES)
    bundle = rng.permutation(group.max() + 1)[group] % bundles
    table = sparse.csr_array((np.ones(len(cells)), (cells, bundle)), (len(count), bundles))
    for weights in rng.multinomial(bundles, np.full(bundles, 1 / bundles), times):
        yield table @ weights


def _sum_by(sorted_keys: Ints, values: Array) -> Floats:
    return np.add.reduceat(values, np.unique(sorted_keys, return_index=True)[1], axis=-1)


def _resample_mece(table: ClassBins, group: Ints | None, rng: np.random.Generator) -> Floats:
    """Rare classes vanish from a resample, which shifts MECE: only the spread is kept."""
    draws = _resampled(table.cells, table.count.ravel(), group, _RESAMPLES // 2, rng)
    samples = np.array([replace(table, count=d.reshape(-1, 2).astype(float)).mece() for d in draws])
    return np.asarray(samples - samples.mean() + table.mece())
