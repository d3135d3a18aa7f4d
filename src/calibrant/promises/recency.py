"""Which dated rows a promise rests on, so that it holds for new rows that are like the latest."""

import numpy as np
import scipy

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration import Certificate
from calibrant.promises.outcomes import Evidence

_SHARES = (1 / 2, 1 / 4, 1 / 8)
_FEWEST = 8
_GROWTH = 1.4
_BY_CHANCE = 0.02


def telling_rows(
    outcomes: Evidence, times: Floats, accuracy: float, level: float, earlier: Certificate | None
) -> tuple[Bools, bool]:
    """Return the rows to certify on, and whether older ones were left for being more often right.

    Slow drift is met by taking the strictest threshold that all rows or their last half, quarter
    or eighth support. After a sudden change, only the rows since then count.
    """
    times = np.nan_to_num(times, nan=-np.inf)
    rows, changed = np.ones(len(times), bool), False
    certificate = outcomes.certify(accuracy, level)
    for share in _SHARES if certificate.certified else ():
        later = times >= np.quantile(times, 1 - share, method="lower")
        if not outcomes.held_back[later].all():
            stricter = outcomes[later].certify(accuracy, level)
            if stricter.certified and stricter.stricter_than(certificate):
                rows, certificate = later, stricter
    while standing := _in_question(outcomes[rows], certificate, earlier):
        since = _worse_since(outcomes[rows], times[rows], standing)
        if since is None:
            break
        rows, changed = times >= since, True
        certificate = outcomes[rows].certify(accuracy, level)
    return rows, changed


def _in_question(
    outcomes: Evidence, found: Certificate, earlier: Certificate | None
) -> Certificate | None:
    """Return what the user would rely on: the new promise, the earlier one, or one to suggest."""
    if found.certified:
        return found
    if earlier or not found.reachable_accuracy:
        return earlier
    return outcomes.certify(found.reachable_accuracy, found.level)


def _worse_since(outcomes: Evidence, times: Floats, certificate: Certificate) -> float | None:
    """Return the time from which the accepted rows are less often right, if there is one."""
    latest, correct = _latest_first(outcomes, times, certificate)
    times, mistakes = times[latest], (~correct).cumsum()
    if len(latest) < 2 * _FEWEST:
        return None
    wanted = (len(latest) / 2 / _GROWTH ** np.arange(40)).astype(int)
    sizes = np.unique(np.searchsorted(-times, -times[wanted[wanted >= _FEWEST] - 1], "right"))
    sizes = sizes[sizes < len(latest)]
    found, allowed = mistakes[sizes - 1], (1 - certificate.accuracy) * sizes
    chance = scipy.special.bdtr(mistakes[-1] - found, mistakes[-1], 1 - sizes / len(latest))
    beyond_chance = (chance < _BY_CHANCE) & (found > allowed / 2)
    # The last quarter or more must itself keep the promise, with a little to spare.
    short_of_promise = (found > allowed - np.sqrt(allowed) / 2) & (4 * sizes >= len(latest))
    worse = np.flatnonzero(beyond_chance | short_of_promise)
    return float(times[sizes[worse[chance[worse].argmin()]] - 1]) if len(worse) else None


def _latest_first(
    outcomes: Evidence, times: Floats, certificate: Certificate
) -> tuple[Ints, Bools]:
    """Return the marks of the accepted rows, with only the latest of each group."""
    rows, correct = outcomes.marks(certificate)
    order = np.argsort(-times[rows], kind="stable")
    if outcomes.groups is not None:
        order = order[np.sort(np.unique(outcomes.groups[rows[order]], return_index=True)[1])]
    return rows[order], correct[order]
