"""How many rows of other subjects a certified model sends to review, and what that costs at home.

python benchmarks/labels_familiarity.py [NAME ...]
"""

import sys
import warnings

import numpy as np
from label_data import folder, load, print_header, print_row

from calibrant.labels import read_dataset, train

ACCURACY = 0.7
MODELS = ("ohsumed", "goemotions")
ROWS = 2000
JUNK = ["", " ", "N/A", "???", "90210", "xkcd qwfp zxcb", "Καλημέρα σε όλους", "今日は寒いですね"]


def foreign_texts():
    tests = {name: load(name)[1] for name in (*MODELS, "cooking")}
    tests["tib_en"] = read_dataset(folder("tib_en") / "test.jsonl.gz", time="none")
    texts = {name: data.X.values["text"] for name, data in tests.items()}
    return {name: list(np.random.default_rng(0).permutation(t)[:ROWS]) for name, t in texts.items()}


def main(names):
    others = {**foreign_texts(), "junk": JUNK}
    print_header("Model", "Rows", "Review by confidence alone", "Given a reason", "Review")
    for name in names:
        training, test = load(name)
        model = train(training, accuracy=ACCURACY)
        for other, texts in {**others, name: test.X}.items():
            found = model.decide(texts)
            confident = model.promise.accepts(found.confidence)
            shares = ~confident, found.reasons != "", ~found.accepted
            print_row(name, other, *(f"{100 * share.mean():.1f}" for share in shares))
            if other == name:
                lost = 1 - found.accepted.sum() / confident.sum()
        print(f"{name} loses {lost:.1%} of the test rows that confidence alone accepts.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:] or MODELS)
