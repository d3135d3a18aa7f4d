"""Lay the status out as charts, which `chart.html` draws. Matplotlib would be far too slow."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from calibrant.review.drift import Drift
from calibrant.review.status import Watched

WIDTH, HEIGHT = 440, 230
LEFT, RIGHT, TOP, BOTTOM = 48, WIDTH - 8, 12, HEIGHT - 26

_FEWEST_SLOTS = 12
_HOURS_BEFORE_DAYS = 48


class Shape(NamedTuple):
    style: str
    points: str
    closed: bool


@dataclass
class Chart:
    """Shapes take x from 0 to 1, and y from `low` to `high`. `key` names their styles."""

    low: float
    high: float
    key: dict[str, str]
    shapes: list[Shape] = field(default_factory=list)
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)

    def add(
        self, style: str, xs: Sequence[float], ys: Sequence[float], closed: bool = False
    ) -> None:
        points = (f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in zip(xs, ys, strict=True))
        self.shapes.append(Shape(style, " ".join(points), closed))

    def add_bar(self, style: str, left: float, right: float, low: float, high: float) -> None:
        if high > low:
            self.add(style, [left, left, right, right], [low, high, high, low], closed=True)

    def mark(self, xs: Mapping[float, str], ys: Mapping[float, str]) -> Chart:
        self.x_ticks = [(self._x(x), text) for x, text in xs.items()]
        self.y_ticks = [(self._y(y), text) for y, text in ys.items()]
        return self

    def _x(self, x: float) -> float:
        return LEFT + x * (RIGHT - LEFT)

    def _y(self, y: float) -> float:
        return BOTTOM - max(y - self.low, 0) / (self.high - self.low) * (BOTTOM - TOP)


def accuracy_chart(watched: Watched) -> Chart:
    times, found, low, high, _ = zip(*_points(watched), strict=True)
    target, xs = watched.claim.target, np.linspace(0, 1, len(times)).tolist()
    lowest = min(target - 0.1, low[-1], *found[len(found) // 10 :])
    steps, ticks = max(math.floor(10 * lowest), 0), {}
    for tenth in range(10, steps - 1, -1 if steps >= 5 else -2):
        ticks[tenth / 10] = f"{10 * tenth}%"
    chart = Chart(steps / 10, 1, {"line": "Found", "band": "Could be", "limit": "Promised"})
    chart.add("band", [*xs, *xs[::-1]], [*low, *high[::-1]], closed=True)
    chart.add("limit", [0, 1], [target, target])
    chart.add("line", xs, found)
    return chart.mark(_ends(times), ticks)


def alarm_chart(watched: Watched) -> Chart:
    times, *_, alarm = zip(*_points(watched), strict=True)
    xs = np.linspace(0, 1, len(times)).tolist()
    chart = Chart(0, 1.08, {"line": "Evidence against it", "limit": "Disproved"})
    chart.add("band", [0, *xs, 1], [0, *alarm, 0], closed=True)
    chart.add("limit", [0, 1], [1, 1])
    chart.add("line", xs, alarm)
    return chart.mark(_ends(times), {0: "none", 0.5: "half", 1: "enough"})


def automation_chart(hours: Sequence[Mapping[str, int]]) -> Chart:
    slots, names = _slots(hours)
    chart = _counting(
        max(s["decided"] for s in slots), {"good": "Accepted", "quiet": "Review"}, names
    )
    for at, slot in enumerate(slots):
        left, right = (at + 0.12) / len(slots), (at + 0.88) / len(slots)
        chart.add_bar("good", left, right, 0, slot["accepted"])
        chart.add_bar("quiet", left, right, slot["accepted"], slot["decided"])
    return chart


def queue_chart(hours: Sequence[Mapping[str, int]]) -> Chart:
    slots, names = _slots(hours)
    came, went = ([slot[name] for slot in slots] for name in ("queued", "answered"))
    chart = _counting(max(came + went), {"quiet": "Queued", "strong": "Answered"}, names)
    return _paired(chart, came, went)


def drift_chart(drift: Drift) -> Chart:
    step = _step(max(drift.then + drift.now))
    chart = Chart(0, 4 * step, {"quiet": drift.reference.capitalize(), "strong": "Latest"})
    xs = {at / 5: f"{at / 5:g}" for at in range(6)}
    chart.mark(xs, {at * step: f"{at * step:.0%}" for at in range(5)})
    return _paired(chart, drift.then, drift.now)


def _points(watched: Watched) -> list[list[float]]:
    history = watched.evidence.history
    return history * 2 if len(history) == 1 else history


def _ends(times: Sequence[float]) -> dict[float, str]:
    return {0: _clock(times[0]), 1: _clock(times[-1])}


def _clock(seconds: float) -> str:
    return time.strftime("%d %b %H:%M", time.localtime(seconds)).lstrip("0")


def _slots(hours: Sequence[Mapping[str, int]]) -> tuple[list[dict[str, int]], dict[float, str]]:
    """Sum the counts by hour, or over a longer time by day. Return them with their ticks."""
    last = hours[-1]["hour"]
    span = min(last - hours[0]["hour"] + 1, 30 * 24)
    length = 1 if span <= _HOURS_BEFORE_DAYS else 24
    count = max(math.ceil(span / length), _FEWEST_SLOTS)
    slots = [dict.fromkeys(hours[0], 0) for _ in range(count)]
    for hour in hours:
        if (back := (last - hour["hour"]) // length) < count:
            for name, value in hour.items():
                slots[-1 - back][name] += value
    return slots, _ends([(last + 1 - count * length) * 3600, (last + 1) * 3600])


def _counting(most: float, key: dict[str, str], xs: dict[float, str]) -> Chart:
    step = math.ceil(_step(max(most, 1)))
    return Chart(0, 4 * step, key).mark(xs, {at * step: _short(at * step) for at in range(5)})


def _paired(chart: Chart, first: Sequence[float], second: Sequence[float]) -> Chart:
    for style, values, start in (("quiet", first, 0.12), ("strong", second, 0.5)):
        for at, value in enumerate(values):
            left, right = (at + start) / len(values), (at + start + 0.38) / len(values)
            chart.add_bar(style, left, right, 0, value)
    return chart


def _step(most: float) -> float:
    """Return a round number of which four reach `most`."""
    unit = 10.0 ** math.floor(math.log10(most / 4))
    return next(unit * times for times in (1, 2, 3, 5, 8, 10, 20) if 4 * unit * times >= most)


def _short(count: int) -> str:
    if count >= 10**6:
        return f"{count / 10**6:g}M"
    return f"{count / 1000:g}k" if count >= 10_000 else f"{count:,}"
