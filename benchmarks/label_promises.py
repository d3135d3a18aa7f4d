"""How often a promise of 90% at level 0.9 breaks, from synthetic tickets to certified model.

Usage: label_promises.py [DRAWS]
"""

import sys
import warnings

import numpy as np
from label_data import print_header, print_row

from calibrant.labels import Dataset, train
from calibrant.labels.dataset import Layout
from calibrant.labels.features import as_columns
from calibrant.labels.sets import as_sets

ROWS, CLASSES, ACCURACY = 3000, 3, 0.9


def filler(random, count):
    return [f"w{word}" for word in random.integers(600, size=count)]


def tickets(random, count):
    """Return texts with 0 to 4 cue words, mostly of their class, and the classes."""
    classes, texts = random.integers(CLASSES, size=count), []
    for true in classes:
        cued = np.where(random.random(4) < 0.9, true, random.integers(CLASSES, size=4))
        cues = [f"c{cue}x{random.integers(5)}" for cue in cued[: random.integers(5)]]
        texts.append(" ".join(random.permutation(cues + filler(random, 14 - len(cues)))))
    return texts, classes


def dataset(texts, classes, times=None):
    Y, layout = as_sets(np.eye(CLASSES)[classes]), Layout(list("abc"), 1)
    return Dataset(as_columns(texts), Y, np.arange(len(texts)), layout, times=times)


def copied(random, sizes, alter):
    sizes = sizes[: np.searchsorted(sizes.cumsum(), ROWS) + 1]
    texts, classes = tickets(random, len(sizes))
    rows = [
        alter(random, text) if copy else text
        for text, size in zip(texts, sizes, strict=True)
        for copy in range(size)
    ]
    return dataset(rows, classes.repeat(sizes)), 0


def reply(random, text):
    return f"Re: {' '.join(filler(random, 8))}\n> {text}\nKind regards, the service desk"


def filled_in(random, text):
    words = text.split()
    words[random.integers(len(words))] = f"name{random.integers(1000)}"
    return f"{' '.join(words)} order {random.integers(10**6)}"


def mislabelled(random, classes, share):
    return (classes + (random.random(len(classes)) < share)) % CLASSES


def dated(random, share_at):
    """`share_at` gives the share of labels that have changed at each time from 0 to 1."""
    (texts, classes), times = tickets(random, ROWS), np.linspace(0, 1, ROWS)
    return dataset(texts, mislabelled(random, classes, share_at(times)), times), share_at(1.0)


CASES = {
    "Independent rows": lambda random: copied(random, np.ones(ROWS, int), reply),
    "Replies": lambda random: copied(random, random.integers(1, 5, ROWS), reply),
    "Templates": lambda random: copied(random, random.integers(1, 7, ROWS), filled_in),
    "Threads of 1 to 500": lambda random: copied(
        random, random.zipf(2.2, ROWS).clip(1, 500), reply
    ),
    "Dated, no change": lambda random: dated(random, lambda t: 0 * t),
    "Dated, 30% relabelled in the last 8%": lambda random: dated(
        random, lambda t: 0.3 * (t > 0.92)
    ),
    "Dated, 30% in the last 2%": lambda random: dated(random, lambda t: 0.3 * (t > 0.98)),
    "Dated, 10% in the last 5%": lambda random: dated(random, lambda t: 0.1 * (t > 0.95)),
    "Dated, 10% in the last 2%": lambda random: dated(random, lambda t: 0.1 * (t > 0.98)),
    "Dated, rising to 8% over the last fifth": lambda random: dated(
        random, lambda t: 0.4 * np.maximum(t - 0.8, 0)
    ),
}


def draw(case, seed, texts, classes):
    """Return the accepted share of new rows, and whether the promise breaks on them."""
    random = np.random.default_rng(seed)
    data, share = case(random)
    model = train(data, "br", ACCURACY, seed=seed, n_jobs=1)
    if not model.certificate_.certified:
        return 0, False
    found = model.decide(texts)
    truth = np.eye(CLASSES)[mislabelled(random, classes, share)]
    right = (found.sets.toarray() == truth).all(axis=1)[found.accepted]
    return found.accepted.mean(), bool(len(right)) and right.mean() < ACCURACY


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    new = tickets(np.random.default_rng(10**6), 50_000)
    print_header("Training file", "Promise made", "Accepted then", "Broken")
    for name, case in CASES.items():
        shares, broken = np.array([draw(case, seed, *new) for seed in range(draws)]).T
        made = shares > 0
        accepted = f"{shares[made].mean():.0%}" if made.any() else ""
        print_row(name, f"{made.mean():.0%}", accepted, f"{broken.mean():.1%}")
