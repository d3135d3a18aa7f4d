"""The poster's three tables: accuracy, training time and calibration, beside its own figures.

CALIBRANT_DATA=... python benchmarks/label_methods.py [DATA SET ...]
"""

import sys

import numpy as np
from label_data import load, print_header, print_row
from scipy.stats import rankdata

from calibrant.labels.comparison import check_methods, compare

DATA = ("bibtex", "ohsumed", "rcv1", "tmc2007-500", "coco_tags")

# Li, Pavlu, Aslam, Wang and Qin (2019), in the order of DATA. The last are on all of MSCOCO.
POSTER_ACCURACY = {
    "br": (16.6, 36.6, 44.5, 30.4, 34.7),
    "poster": (21.5, 42.0, 53.2, 33.3, 35.9),
    "2br": (16.1, 37.5, 42.3, 32.1, 33.7),
    "dbr": (20.2, 37.6, 45.8, 31.7, 32.0),
    "cbm": (22.9, 40.5, 55.3, 30.8, 31.1),
    "crf": (23.3, 40.4, 53.8, 28.2, 35.1),
    "spen": (14.8, 29.1, 27.5, 26.7, 34.1),
    "pds": (16.1, 34.8, 40.8, 23.4, 25.0),
    "dvn": (16.2, 18.6, 13.7, 20.3, 29.9),
    "pc": (20.3, 29.5, 39.7, 23.0, 31.1),
    "pcc": (21.4, 38.0, 48.7, 31.3, 32.1),
    "rakel": (18.3, 39.3, 46.0, 27.6, 32.6),
    "mlknn": (8.4, 25.4, 46.2, 18.9, 29.1),
}
POSTER_SECONDS = {
    "br": (4, 3, 7, 8, 1380),
    "poster": (9, 6, 10, 11, 1393),
    "cbm": (64, 210, 70, 224, 8520),
    "crf": (353, 268, 1223, 771, 14760),
}
POSTER_CALIBRATION = {
    "uncalibrated": (".193 / .007", ".226 / .015", ".175 / .077", ".192 / .019", ".158 / .075"),
    "isotonic": (".140 / .002", ".221 / .013", ".175 / .075", ".192 / .020", ".151 / .075"),
    "cardinality": (".109 / .038", ".182 / .051", ".159 / .093", ".192 / .022", ".150 / .076"),
    "tree": (".086 / .065", ".211 / .039", ".134 / .129", ".194 / .029", ".163 / .070"),
    "reranker": (".068 / .072", ".189 / .047", ".123 / .126", ".180 / .032", ".143 / .083"),
}


def run(name):
    return compare(*load(name), n_jobs=1, progress=lambda line: print(line, file=sys.stderr))


def print_table(title, outcomes, spell, published, ranks=None):
    """`outcomes` has, for each data set, each row's results."""
    names = list(ranks or next(iter(outcomes.values())))
    print_header(title, *outcomes, *["Mean rank"] * bool(ranks))
    for name in names:
        cells = [f"`{name}`"]
        for data, found in outcomes.items():
            theirs = f" ({published[name][DATA.index(data)]})" if name in published else ""
            cells.append((spell(found[name]) if name in found else "not finished") + theirs)
        print_row(*cells, *([f"{ranks[name]:.1f}"] if ranks else []))


def accuracy(results):
    return results[0].metrics["set_accuracy"] if results else 0


def calibration(results):
    return "{mse:.3f} / {sharpness:.3f}".format(**results[0].metrics).replace("0.", ".")


if __name__ == "__main__":
    results = {name: run(name) for name in sys.argv[1:] or DATA}
    methods, names = {data: r.methods for data, r in results.items()}, check_methods(None)
    scores = [[-accuracy(found.get(name)) for name in names] for found in methods.values()]
    mean_ranks = np.mean(rankdata(scores, axis=1), 0)
    ranks = dict(sorted(zip(names, mean_ranks, strict=True), key=lambda pair: pair[1]))
    print_table(
        "Set accuracy, %", methods, lambda o: f"{100 * accuracy(o):.1f}", POSTER_ACCURACY, ranks
    )
    print_table("CPU seconds", methods, lambda o: f"{o[0].processor_seconds:.1f}", POSTER_SECONDS)
    calibrators = {data: r.calibrators for data, r in results.items()}
    print_table("MSE / sharpness", calibrators, calibration, POSTER_CALIBRATION)
