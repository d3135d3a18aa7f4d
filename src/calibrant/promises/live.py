"""Whether a promise still holds, going by spot checks whose verdicts come in any order, or never.

The checks are taken in the order in which they were drawn. One that has no verdict counts against
whichever conclusion is being tested, so people cannot cause either by choosing what to answer.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration import binomial_interval
from calibrant.calibration.watching import log_evidence

type State = Literal["none", "unknown", "holds", "broken"]

FALSE_ALARMS = 0.01
WINDOW = 500  # of the latest draws, which say how things stand now

_RULED_OUT = 2  # times the promised odds of a mistake
_POINTS, _FEWEST_SHOWN = 120, 20


@dataclass(frozen=True)
class SpotChecks:
    """Each check's number of promised predictions, and how many of them were wrong.

    Until it is `answered`, its `size` is the most that it can be, and `wrong` is 0. Of the checks
    that share one of the `groups`, the first stands for all.
    """

    size: Ints
    wrong: Ints
    answered: Bools
    groups: Ints
    times: Floats


@dataclass(frozen=True)
class LiveEvidence:
    """`accuracy` is that of the latest `draws` with verdicts, among which `unanswered` have none.

    `low` and `high` bound it, whatever those will show. `alarm` is 1 where the promise is
    disproved. `history` has rows of a time and these four, and `reached` is the last draw's place.
    """

    state: State = "unknown"
    draws: int = 0
    unanswered: int = 0
    accuracy: float | None = None
    low: float = 0.0
    high: float = 1.0
    alarm: float = 0.0
    reached: int = -1
    history: list[list[float]] = field(default_factory=list)


def weigh(checks: SpotChecks, accuracy: float, cap: int = 1, promises: int = 1) -> LiveEvidence:
    """Test one of so many `promises`, which share the chance of a false alarm.

    It `holds` if it is not half way to being disproved, and the latest draws both agree with it
    and rule out mistakes at twice the promised odds.
    """
    rows = np.sort(np.unique(checks.groups, return_index=True)[1])
    size, wrong, answered = checks.size[rows], checks.wrong[rows], checks.answered[rows]
    if not answered.any():
        return LiveEvidence()
    alarm = log_evidence(size, wrong, accuracy, cap) / math.log(promises / FALSE_ALARMS)
    broken = alarm.max() >= 1
    end = max(worked_through(answered), int(alarm.argmax()) + 1 if broken else 0)
    if not end:
        return LiveEvidence()

    stops = np.unique(np.linspace(0, end, _POINTS + 1).round().astype(int))[1:]
    weight = np.minimum(size, cap)
    columns = (answered, ~answered, weight * answered, weight * ~answered)
    columns += (weight * answered * (1 - wrong / np.maximum(size, 1)),)  # type: ignore[assignment]
    sums = np.pad(np.cumsum(columns, axis=1, dtype=float), ((0, 0), (1, 0)))
    draws, missing, known, unknown, right = sums[:, stops] - sums[:, (stops - WINDOW).clip(0)]
    total, count = np.maximum(known + unknown, 1e-9), draws + missing
    low = binomial_interval(count * (right / total).clip(0, 1), count)[0]
    high = binomial_interval(count * ((right + unknown) / total).clip(0, 1), count)[1]
    found = right / np.maximum(known, 1e-9)
    peaks = np.maximum.reduceat(alarm[:end], np.r_[0, stops[:-1]]).clip(0, 1)
    shown = (known > 0) & (draws >= min(_FEWEST_SHOWN, draws[-1]))
    history = np.c_[checks.times[rows][stops - 1], found, low, high, peaks][shown]

    fallen = accuracy / (accuracy + _RULED_OUT * (1 - accuracy))
    holds = low[-1] >= fallen and high[-1] >= accuracy and alarm[end - 1] < 0.5
    return LiveEvidence(
        "broken" if broken else "holds" if holds else "unknown",
        int(draws[-1]),
        int(missing[-1]),
        float(found[-1]) if known[-1] else None,
        float(low[-1]),
        float(high[-1]),
        1.0 if broken else float(max(alarm[end - 1], 0)),
        int(rows[end - 1]),
        history.round(4).tolist(),
    )


def worked_through(answered: Bools) -> int:
    """Return how many of the first checks people have dealt with, give or take a few left out."""
    lead = np.r_[0, np.where(answered, 1, -1).cumsum()]
    return len(lead) - 1 - int(lead[::-1].argmax())
