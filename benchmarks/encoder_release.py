"""Rows predicted a second with a frozen encoder, beside release 0.1.0, in CPU time on one thread.

python benchmarks/encoder_release.py path/to/python-with-0.1.0

Each Python trains on 200 rows, which loads the network. Then it predicts a small file and a larger
one, each with an empty cache. With so few rows, today's model also embeds single words.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import torch
from label_data import load, print_header, print_row

from calibrant.labels import BRRerank

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SIZES = {"ohsumed": (128, 500), "goemotions": (1000, 5000)}
TRAINING_ROWS = 200


def rates(name):
    """This runs in both versions."""
    torch.set_num_threads(1)
    train, test = load(name)
    with tempfile.TemporaryDirectory() as os.environ["CALIBRANT_CACHE"]:
        few = train[:TRAINING_ROWS]
        model = BRRerank(encoder=ENCODER, n_jobs=1).fit(few.X, few.Y, few.label_names)
        model.predict(few.X[:2])
    for size in SIZES[name]:
        with tempfile.TemporaryDirectory() as os.environ["CALIBRANT_CACHE"]:
            model.predict(few.X[:1])
            started = time.process_time()
            model.predict(test.X[:size])
            yield size / (time.process_time() - started)


def measured_by(*python):
    run = subprocess.run([*python, __file__, "--rates"], check=True, stdout=subprocess.PIPE)
    return json.loads(run.stdout)


def main(release):
    theirs, ours = measured_by(*release), measured_by(sys.executable)
    print_header("Data", "Rows", "0.1.0", "Now", "Ratio")
    for name, sizes in SIZES.items():
        for size, old, new in zip(sizes, theirs[name], ours[name], strict=True):
            print_row(name, f"{size:,}", f"{old:,.1f}", f"{new:,.1f}", f"{new / old:.1f}×")


if __name__ == "__main__":
    if sys.argv[1:] == ["--rates"]:
        print(json.dumps({name: list(rates(name)) for name in SIZES}))
    else:
        main(sys.argv[1:] or sys.exit(__doc__))
