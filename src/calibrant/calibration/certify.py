"""Thresholds with a promise: of the rows accepted, at least this share is right."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal

import numpy as np
from numpy.typing import ArrayLike

from calibrant.arrays import Bools, Floats
from calibrant.calibration.checks import (
    check_confidence,
    check_fraction,
    check_predictions,
    shared_groups,
)
from calibrant.calibration.grouped import ThresholdTest, grouped_test
from calibrant.calibration.sequence import Ranking, p_values
from calibrant.store import fields, storable

# What a certificate promises, and about which label if only one.
type Subject = tuple[str, str | None]
WHOLE: Subject = "accuracy", None

_QUANTILES = 100


@storable("certificate")
@dataclass(frozen=True, eq=False)
class Certificate:
    """Accept a row if its confidence is at least `threshold`, which is infinite if none holds.

    Of the `rows` that it was certified on, `accepted` reach the threshold and `right` of those
    are right. If nothing is certified, `reachable_accuracy` is a lower one that these rows do
    support, and `more_rows` estimates how many more the wanted one needs; either may be None.
    `shares_from` has the share of rows at or above each of `quantiles`, for drift checks.
    """

    threshold: float
    accuracy: float
    level: float
    rows: int
    accepted: int
    right: int
    reachable_accuracy: float | None
    more_rows: int | None
    quantiles: Floats
    shares_from: Floats

    stored = fields.declare(
        threshold=fields.number(0),
        accuracy=fields.number(0, 1),
        level=fields.number(0, 1),
        rows=fields.integer(1),
        accepted=fields.integer(),
        right=fields.integer(),
        reachable_accuracy=fields.number(0, 1) | None,
        more_rows=fields.integer() | None,
        quantiles=fields.array("float64", "quantiles", low=0, high=1),
        shares_from=fields.array("float64", "quantiles", low=0, high=1),
    )

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(self.right <= self.accepted <= self.rows, "its counts do not add up")
        fields.require(sizes["quantiles"], "it has no quantiles")

    @property
    def certified(self) -> bool:
        return math.isfinite(self.threshold)

    @property
    def accepted_share(self) -> float:
        return self.accepted / self.rows

    @property
    def subject(self) -> Subject:
        return WHOLE

    def accepts(self, confidence: ArrayLike) -> Bools:
        return check_confidence(confidence) >= np.float64(self.threshold)

    def stricter_than(self, other: Certificate) -> bool:
        return self.threshold > other.threshold

    def verdict(self, unit: str = "rows", share: float | None = None) -> str:
        """Say in one sentence what is promised. `share` is what some other rows had accepted."""
        if not self.certified:
            return f"No {unit} can be accepted with a promise of {percent(self.accuracy)} right."
        return (
            f"Accepts {rough_percent(self.accepted_share if share is None else share)} of {unit}; "
            f"at least {percent(self.accuracy)} of them right."
        )

    def explanation(self, unit: str = "rows") -> str:
        """Say how to use the threshold, or what to do if there is none."""
        if self.certified:
            return (
                f"Accept {unit} with a confidence of {spell(self.threshold)} or more, and review "
                f"the rest. The promise rests on {self.rows:,} labelled {unit}, is "
                f"{percent(self.level)} sure, and covers new {unit} from the same source."
            )
        lower = (
            f"These {self.rows:,} labelled {unit} support {percent(self.reachable_accuracy)}."
            if self.reachable_accuracy
            else f"These {self.rows:,} labelled {unit} support no promise."
        )
        if self.more_rows is None:
            return (
                f"{lower} Not even the surest of them are clearly over {percent(self.accuracy)} "
                "right, so more labels are unlikely to help: that takes a better model."
            )
        return f"{lower} For {percent(self.accuracy)}, label about {self.more_rows:,} more."

    def describe(self, unit: str = "rows") -> str:
        return f"{self.verdict(unit)} {self.explanation(unit)}"


def certify_threshold(
    confidence: ArrayLike,
    correct: ArrayLike,
    accuracy: float = 0.8,
    level: float = 0.9,
    groups: ArrayLike | None = None,
) -> Certificate:
    """Find the lowest threshold above which rows are, provably, at least `accuracy` right.

    The rows must be independent draws that the model has never seen. With probability `level`
    over that draw, the promise then holds for all future rows together, however tied or badly
    calibrated the confidences are.

    If rows come in `groups` that stand or fall together, such as the triplets of an image, the
    groups are the independent draws, and what an unusually large one can weigh is capped.
    """
    accuracy, level = check_fraction(accuracy, "accuracy"), check_fraction(level, "level")
    confidence, correct = check_predictions(confidence, correct)
    rows, ranking = len(correct), Ranking.of(confidence, correct)
    test: ThresholdTest = ranking
    if (group := shared_groups(groups, rows)) is not None:
        test = grouped_test(confidence.astype(float), correct, group)
    threshold = test.lowest_threshold(accuracy, level)
    accepted = ranking.count_from(threshold)
    quantiles, shares_from = profile(ranking.confidence)
    reachable = None if accepted else reachable_share(test.lowest_threshold, accuracy, level)
    return Certificate(
        threshold,
        accuracy,
        level,
        rows,
        accepted,
        right=int(ranking.right[accepted - 1]) if accepted else 0,
        reachable_accuracy=reachable,
        more_rows=None if accepted else rows_lacking(*test.prospects(), rows, accuracy, level),
        quantiles=quantiles,
        shares_from=shares_from,
    )


def profile(falling: Floats) -> tuple[Floats, Floats]:
    """Return some quantiles of sorted confidences, and the share at or above each."""
    quantiles = np.unique(falling[np.arange(_QUANTILES) * len(falling) // _QUANTILES])
    return quantiles, (len(falling) - np.searchsorted(falling[::-1], quantiles)) / len(falling)


def percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def rough_percent(fraction: float) -> str:
    """Round, but never to 0% or 100% unless that is so."""
    digits = 0
    while 0 < fraction < 1 and not 2 <= round(fraction * 100 * 10**digits) < 100 * 10**digits:
        digits += 1
    return f"{fraction:.{digits}%}"


def spell(threshold: float) -> str:
    """Cut to six digits after any leading nines or zeros, downwards so that ties still pass."""
    distance = min(threshold, 1 - threshold)
    digits = 5 - math.floor(math.log10(distance)) if distance else 0
    cut = Decimal(str(threshold)).quantize(Decimal(10) ** -digits, ROUND_DOWN)
    return str(float(cut))


def reachable_share(
    threshold_for: Callable[[float, float], float], wanted: float, level: float
) -> float | None:
    """Return the highest whole percentage below the wanted one that has a threshold."""
    lower = [step / 100 for step in range(99, 0, -1) if step / 100 < wanted]
    at = bisect_left(lower, True, key=lambda a: threshold_for(a, level) < math.inf)
    return lower[at] if at < len(lower) else None


def rows_lacking(
    observed: Floats, draws: Floats, rows: int, accuracy: float, level: float
) -> int | None:
    """Scale these rows up until their best threshold would pass with room for bad luck.

    Each threshold has an `observed` accuracy, which rests on so many independent `draws`.
    """
    observed, draws = observed[observed > accuracy], draws[observed > accuracy]
    # The best of many thresholds looks better than it is, so each is given half a mistake more.
    hoped = observed * draws / (draws + 0.5)
    for scale in np.geomspace(1.25, 1000, 60):
        if (p_values(hoped, draws * scale, accuracy) <= (1 - level) / 100).any():
            return math.ceil(float(f"{(scale - 1) * rows:.2g}"))
    return None
