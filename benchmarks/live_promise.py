"""Simulate the live test of a promise of 90%: its false alarms, and how soon it catches a fall.

    python benchmarks/live_promise.py

At the default share, 100,000 accepted rows give 5,000 spot checks. The test looks after each one.
"""

import math

import numpy as np
from label_data import print_header, print_row

from calibrant.calibration.watching import log_evidence
from calibrant.promises.live import FALSE_ALARMS

RUNS, FALLS = 2000, 500

random = np.random.default_rng(1)


def alarms(size, wrong, cap=1):
    return log_evidence(size, wrong, 0.9, cap) >= -math.log(FALSE_ALARMS)


def main():
    print_header("Exactly 90% right", "Runs", "Called broken")
    for name, checks, largest, runs in [
        ("5,000 spot checks", 5000, 1, RUNS),
        ("100,000 spot checks", 100_000, 1, RUNS // 4),
        ("5,000 images, whose 1 to 12 triplets fail together", 5000, 12, RUNS),
    ]:
        false = 0
        for _ in range(runs):
            size = random.integers(1, largest + 1, checks)
            false += alarms(size, size * (random.random(checks) > 0.9), min(largest, 8)).any()
        print_row(name, f"{runs:,}", f"{false / runs:.1%}")

    print_header("Spot checks before the fall to 75%", "Median until caught", "Nine in ten")
    for before in (0, 1000, 2500, 5000, 25_000):
        delays, chances = [], np.r_[np.full(before, 0.9), np.full(1500, 0.75)]
        for _ in range(FALLS):
            found = alarms(np.ones(len(chances)), random.random(len(chances)) > chances)
            if not found[:before].any():
                delays.append(found.argmax() + 1 - before if found.any() else math.inf)
        print_row(f"{before:,}", *(f"{value:.0f}" for value in np.percentile(delays, [50, 90])))


if __name__ == "__main__":
    main()
