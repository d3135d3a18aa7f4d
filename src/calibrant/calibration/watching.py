"""A test that accuracy has fallen, which stays valid however often it is looked at.

At every draw a new gambler joins, with a small share of one unit of money, and from then on bets
that mistakes are more common than promised. While the promise holds no bet is favourable, so by
Ville's inequality their joint wealth ever reaches 1 / alpha with a chance of at most alpha. Those
who join late are what catches a fall after a long good run.

The stakes are fixed, so a mistake more can only raise the wealth. A draw whose outcome is not known
may therefore be entered as right, however it came to be unknown.
"""

import numpy as np
import scipy

from calibrant.arrays import Array, Floats

# How many times the promised odds of a mistake a gambler expects, and the share of money on that.
_ODDS_RATIOS = np.array([1.4, 3.0, 9.0])
_SHARES = np.array([0.15, 0.7, 0.15])
_FIRST_SHARE = 0.15  # for a promise that never held
_HALF_SPENT = 3000  # By this draw, half of the other gamblers' money has joined.
_BOLDEST_BET = 0.9  # The most that one draw can lose of the wealth.


def log_evidence(size: Array, wrong: Array, accuracy: float, cap: int = 1) -> Floats:
    """Return the log of the wealth after each draw: `size` predictions, `wrong` of them wrong.

    A draw of over `cap` predictions weighs as `cap`.
    """
    allowed = 1 - accuracy
    expected = _ODDS_RATIOS * allowed / (accuracy + _ODDS_RATIOS * allowed)
    stakes = (expected - allowed) / (allowed * accuracy)
    stakes = np.minimum(stakes, _BOLDEST_BET / (allowed * cap))
    excess = (wrong - allowed * size) * cap / np.maximum(size, cap)
    gains = np.log1p(stakes[:, None] * excess)
    totals = gains.cumsum(axis=1)
    later = np.arange(len(excess)) + float(_HALF_SPENT)
    joining = (1 - _FIRST_SHARE) * _HALF_SPENT / (later * (later + 1))
    joining[:1] += _FIRST_SHARE
    wealth = totals + np.logaddexp.accumulate(np.log(joining) - (totals - gains), axis=1)
    return np.asarray(scipy.special.logsumexp(wealth + np.log(_SHARES)[:, None], axis=0))
