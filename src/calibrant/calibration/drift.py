"""Notice when new confidences no longer look like those that a threshold was certified on."""

import math

import numpy as np
from numpy.typing import ArrayLike

from calibrant.calibration.certify import Certificate, rough_percent
from calibrant.calibration.checks import check_confidence

# A change must be both beyond chance (two-sided, one in a thousand) and large enough to matter.
_FALSE_ALARMS = 0.001
_SMALLEST_SHIFT = 0.1
_SMALLEST_RATIO = 2.0


class DriftCheck:
    """Compare a stream of confidences with a certificate's, in constant memory.

    It sees a change of input. It cannot see a change in what counts as right: for that, audit a
    sample of accepted rows.
    """

    def __init__(self, certificate: Certificate) -> None:
        self.certificate = certificate
        self.rows = 0
        self.accepted = 0
        self._counts_from = np.zeros(len(certificate.quantiles), np.int64)

    def update(self, confidence: ArrayLike) -> None:
        values = np.sort(check_confidence(confidence)).astype(float)
        self.rows += len(values)
        self.accepted += int(self.certificate.accepts(values).sum())
        self._counts_from += len(values) - np.searchsorted(values, self.certificate.quantiles)

    def warning(self, unit: str = "rows") -> str | None:
        """Say what has drifted so far, if anything has."""
        before = self.certificate
        if not (self.rows and before.certified):
            return None
        shares = self._counts_from / self.rows
        worst = np.abs(shares - before.shares_from).argmax()
        if self._acceptance_changed():
            cut, now, then = before.threshold, self.accepted / self.rows, before.accepted_share
        elif abs(shares[worst] - before.shares_from[worst]) > tolerated_shift(
            self.rows, before.rows
        ):
            cut, now, then = before.quantiles[worst], shares[worst], before.shares_from[worst]
        else:
            return None
        return (
            f"The confidences have drifted: {rough_percent(now)} of these {unit} reach {cut:.3g}, "
            f"against {rough_percent(then)} of those certified. The promise may not hold. "
            f"Label a sample of these {unit} and certify again."
        )

    def _acceptance_changed(self) -> bool:
        """Accepted rows may be too few to move the whole distribution, so test them apart."""
        from scipy.special import bdtr

        before = self.certificate
        (low, low_count, low_rows), (high, _, _) = sorted(
            (side.accepted / side.rows, side.accepted, side.rows) for side in (self, before)
        )
        by_chance = bdtr(
            low_count, self.accepted + before.accepted, low_rows / (self.rows + before.rows)
        )
        return bool(high > _SMALLEST_RATIO * low and by_chance < _FALSE_ALARMS / 2)


def tolerated_shift(rows: int, other_rows: int) -> float:
    """Return how far apart two samples' distributions may be: the Kolmogorov-Smirnov bound."""
    variance = 1 / rows + 1 / other_rows
    return max(math.sqrt(-math.log(_FALSE_ALARMS / 2) * variance / 2), _SMALLEST_SHIFT)
