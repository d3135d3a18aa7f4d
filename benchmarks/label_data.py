"""The public label-set data that the benchmarks share, from the folder in CALIBRANT_DATA."""

import os
from pathlib import Path

import numpy as np

from calibrant.labels import read_dataset

FILES = {
    "bibtex": ("bibtex-train.arff", "bibtex-test.arff"),
    "ohsumed": ("train.csv.gz", "test.csv.gz"),
    "goemotions": ("train.jsonl.gz", "test.jsonl.gz"),
    "cooking": ("cooking.train", "cooking.valid"),
    "enron": ("enron-train.arff", "enron-test.arff"),
    "medical": ("medical-train.arff", "medical-test.arff"),
    "yeast": ("yeast-train.arff", "yeast-test.arff"),
    "emotions": ("emotions-train.arff", "emotions-test.arff"),
    "rcv1": ("train.svm.gz", "test.svm.gz"),
    "tmc2007-500": ("tmc2007-500-train.arff.gz", "tmc2007-500-test.arff.gz"),
    "delicious": ("delicious-train.arff.gz", "delicious-test.arff.gz"),
}
PHOTO_FILES = {"coco_tags": ("train.csv", "test.csv")}
# The later rows of this test file repeat training rows with other labels.
SOUND_TEST_ROWS = {"tmc2007-500": 5250}


def folder(name):
    return Path(os.environ["CALIBRANT_DATA"]) / "labels" / name


def load(name):
    """Return the training and the test rows."""
    train_file, test_file = (folder(name) / file for file in (FILES | PHOTO_FILES)[name])
    train = read_dataset(train_file)
    if name == "rcv1":
        # Its test file numbers the labels differently, so a quarter of the training file stands in.
        order = np.random.default_rng(0).permutation(len(train))
        return train[order[len(order) // 4 :]], train[order[: len(order) // 4]]
    return train, read_dataset(test_file, like=train)[: SOUND_TEST_ROWS.get(name)]


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")
