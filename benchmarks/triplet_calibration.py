"""How well the triplet calibrator's confidences hold on test files, beside isotonic regression.

    python benchmarks/triplet_calibration.py [MODELS]

It uses `MODELS/{vrd,gqa}-{0,1,2}.calibrant`, and trains with default settings any that is missing.
MFURLN's published scores are cut in two by image, and each half is fitted on the other.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import graph_data
import numpy as np

from calibrant import load
from calibrant.calibration import IsotonicCalibrator, ece, ece_noise, mse
from calibrant.graphs import Evaluator, GraphPrediction, TrainingCounts
from calibrant.graphs.decisions import Decider
from calibrant.graphs.training import train

BALANCES = (0, 0.55, 0.99)
COLUMNS = ("R@100", "mR@100", "ECE", "SGECE", "Tail ECE", "Tail ECE if perfect", "MSE")
COLUMNS += ("MSE, isotonic", "MSE, uncalibrated")


def measure(decider, held_out, test, balance):
    """`held_out` and `test` are each true graphs with raw predictions."""

    def judged(by, truth, raw):
        return Evaluator().add_all(truth, (by.decide(guess, balance) for guess in raw))

    ours = judged(decider, *test)
    metrics, samples = ours.metrics(), ours.samples()
    fitting, plain = (judged(Decider(decider.counts), *part).samples() for part in (held_out, test))
    isotonic = IsotonicCalibrator().fit(fitting.confidence, fitting.correct)
    tail = ~decider.counts.head[samples.predicted]
    return [
        *(metrics[key] for key in ("R@100", "mR@100", "ece", "sgece")),
        ece(samples.confidence[tail], samples.correct[tail]),
        ece_noise(samples.confidence[tail]).typical,
        metrics["mse"],
        mse(isotonic.predict(plain.confidence), plain.correct),
        mse(plain.confidence, plain.correct),
    ]


def our_cases(name, folder):
    data, test, val = graph_data.load(name)
    for seed in range(3):
        if not (path := folder / f"{name[:3]}-{seed}.calibrant").exists():
            train(data, val, seed=seed, checkpoints=graph_data.RUNS).save(path)
        model = load(path)
        fitted_on = model.decider.calibrators[0].images
        parts = [part.take(np.flatnonzero(fitted_on.knows(part))) for part in (data, val) if part]
        runs = [model.prepare(part) for part in (max(parts, key=len), test)]
        yield model.decider, *((run.data, list(model.raw_predictions(run))) for run in runs)


def mfurln_cases():
    training, annotated, _ = graph_data.load("vrd")
    counts = TrainingCounts.of(training)
    published = dict(np.load(annotated.path.with_name("mfurln_predcls_test.npz")))
    truth, guesses = [], []
    for graph in annotated:
        if len(rows := np.flatnonzero(published["image"] == graph.image)):
            relations = graph.relations[published["rel_index"][rows]]
            assert (relations[:, 2] == published["predicate"][rows]).all()
            pairs, first = np.unique(relations[:, :2], axis=0, return_index=True)
            scores, ones = published["scores"][rows[first], :70], np.ones(len(graph.boxes))
            truth.append(graph)
            guesses.append(GraphPrediction(graph.boxes, graph.labels, ones, pairs, scores))
    halves = [(truth[start::2], guesses[start::2]) for start in (0, 1)]
    for held_out, test in (halves, halves[::-1]):
        yield Decider(counts).fit(*held_out), held_out, test


def print_rows(name, cases, balances):
    means = np.mean([[measure(*case, at) for at in balances] for case in cases], axis=0)
    for balance, row in zip(balances, means, strict=True):
        print(f"| {name} | {balance} |", " | ".join(f"{100 * value:.2f}" for value in row), "|")


def main(folder):
    warnings.simplefilter("ignore")
    print("| Predictions | Balance |", " | ".join(COLUMNS), "|")
    print("|---" * (len(COLUMNS) + 2) + "|")
    print_rows("MFURLN, VRD", mfurln_cases(), [0])
    print_rows("Ours, VRD", our_cases("vrd", folder), BALANCES)
    print_rows("Ours, GQA split", our_cases("gqa_split", folder), BALANCES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
