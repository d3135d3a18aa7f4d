"""Replay goemotions through the queue, from 1,000 labelled rows, with true labels as verdicts.

    python benchmarks/review_replay.py

The rest of its training file arrives in waves. After each, all queued items are answered and
`review update` runs. `right` counts all accepted rows of a wave, and not only its spot checks.
"""

import gzip
import json
import random
import tempfile
import warnings
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

from label_data import folder, print_header, print_row

from calibrant.labels import read_dataset, train
from calibrant.review.desk import Desk
from calibrant.review.schema import items
from calibrant.review.store import Store
from calibrant.review.updating import update_file

ACCURACIES, SPOT_CHECK = (0.6, 0.7), 0.2
WAVES = [1000, 4000, 10_000, 22_000, 43_410]


def replay(accuracy):
    with gzip.open(folder("goemotions") / "train.jsonl.gz", "rt") as file:
        rows = list(map(json.loads, file))
    random.Random(0).shuffle(rows)
    truth = {row["id"]: row["labels"] for row in rows}
    Path("first.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[: WAVES[0]]))
    train(read_dataset("first.jsonl"), accuracy=accuracy).save("model")
    print_header(
        f"Rows, at {accuracy:.0%}",
        "Accepted",
        "Right",
        "Live promise",
        "Verdicts so far",
        "Then updated",
    )
    with Store("queue.db", SPOT_CHECK, seed=0) as store:
        for start, stop in pairwise(WAVES):
            desk = Desk("model", store)
            (lines,) = desk.predict(
                [[{"id": r["id"], "text": r["text"]} for r in rows[start:stop]]]
            )
            accepted = [line for line in lines if line["decision"] == "accept"]
            right = sum(set(line["labels"]) == set(truth[line["id"]]) for line in accepted)
            waiting = store.items(items.c.answered.is_(None))
            store.answer([{"id": item.id, "labels": truth[item.id]} for item in waiting])
            status, updated = desk.status(), ""
            if stop < WAVES[-1]:
                updated = (
                    "yes" if update_file(store, "model", "model", "first.jsonl").better else "no"
                )
            shares = (
                f"{len(accepted) / len(lines):.1%}",
                f"{right / len(accepted):.1%}" if right else "",
            )
            answered = f"{status.totals['answered']:,}"
            print_row(f"{start + 1:,} to {stop:,}", *shares, status.promise, answered, updated)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for promised in ACCURACIES:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            replay(promised)
