"""Pixels in all three tasks: on real photos with DINOv2 and DETR, and on rendered scenes."""

from tempfile import TemporaryDirectory

import numpy as np
from graph_data import RUNS, load, print_table

from calibrant.datasets.rendered import PIXEL_PREDICATES, render_scenes
from calibrant.graphs import Evaluator
from calibrant.graphs.comparison import compare, tabulate
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import train

TASKS = {
    "PredCls, no pixels": Settings(pixels=False),
    "PredCls": Settings(),
    "SGCls": Settings(task="sgcls"),
    "SGDet": Settings(task="sgdet", detector="facebook/detr-resnet-50"),
}


def photos():
    training, test, _ = load("photos")
    results = {}
    for name, settings in TASKS.items():
        results |= compare(training, test, {name: settings}, runs=RUNS)
    header, rows = tabulate(results, ("R@100", "mR@100", "ece", "object_accuracy", "seconds"))
    print_table(["photos", *header[1:]], rows)
    labels = np.concatenate([graph.labels for graph in test])
    print(
        f"\nThe commonest class is {np.bincount(labels).max() / len(labels):.1%} of test objects."
    )


def rendered():
    rows = []
    with TemporaryDirectory() as folder:
        training, test = render_scenes(folder, 240, seed=0), render_scenes(folder, 80, seed=1)
        hidden = [training.predicates.index(name) for name in PIXEL_PREDICATES]
        for name, pixels in (("no pixels", False), ("DINOv2", True)):
            model = train(training, pixels=pixels, checkpoints=RUNS)
            recalls = Evaluator().add_all(test, model.predict(test)).predicate_recalls()[hidden]
            rows.append([name, *(f"{100 * recall:.1f}" for recall in (*recalls, recalls.mean()))])
    print_table(["rendered, R@100", *PIXEL_PREDICATES, "mean"], rows)


if __name__ == "__main__":
    photos()
    rendered()
