"""The cost of a training step on one thread: with pixels by model, and on VRD by method."""

import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from graph_data import load, print_table

from calibrant.graphs import GraphDataset, SceneGraph
from calibrant.graphs.learning import loop
from calibrant.graphs.methods import METHODS
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import prepare_runs, train_on

IMAGES, OBJECTS, MAP_SHAPE = 96, 15, (24, 24, 384)  # the default backbone's maps
LOADING = []


def timed(function):
    def wrapper(*arguments):
        start = time.process_time()
        result = function(*arguments)
        LOADING.append(time.process_time() - start)
        return result

    return wrapper


def step_seconds(prepared, settings):
    """Return the median times of a whole step and of loading its batch, once kernels are warm."""
    ticks = []
    train_on(prepared, settings, stages=lambda _: lambda *_: ticks.append(time.process_time()))
    steps = [later - earlier for earlier, later in pairwise(ticks)][-(len(ticks) // 2) :]
    return np.median(steps), np.median(LOADING[-len(steps) :])


def with_pixels(folder):
    rng, graphs = np.random.default_rng(0), []
    for index in range(IMAGES + 4):  # The last four are to validate on.
        np.save(Path(folder, f"{index}.npy"), rng.normal(size=MAP_SHAPE).astype(np.float16))
        corners = np.sort(rng.uniform(0, 500, (OBJECTS, 2, 2)), axis=1).reshape(-1, 4)
        relations = np.column_stack([np.arange(8), np.arange(1, 9), rng.integers(50, size=8)])
        labels = rng.integers(150, size=OBJECTS)
        graphs.append(SceneGraph(corners, labels, relations, (500, 500), f"{index}.jpg"))
    data = GraphDataset(graphs, list(map(str, range(150))), list(map(str, range(50))))
    base = Settings(backbone="own", epochs=1, batch_size=12, members=1, select_by="last")
    training, val = data.take(range(IMAGES)), data.take(range(IMAGES, len(data)))
    prepared, rows = prepare_runs(training, val, [base], folder), []
    every_pair = {"method": "coc", "background_pairs": 1024}
    for name, changes in {
        "the default": {},
        "motifs, coc, every pair": every_pair,
        "the same in float32": every_pair | {"mixed_precision": False},
        "vctree, coc, every pair": every_pair | {"model": "vctree"},
        "transformer, coc, every pair": every_pair | {"model": "transformer"},
    }.items():
        step, loading = step_seconds(prepared, Settings.of(base.given(), changes))
        rows.append([name, f"{1000 * step / base.batch_size:.1f}", f"{loading / step:.0%}"])
    print_table([f"{OBJECTS} objects, with pixels", "ms an image", "loading"], rows)


def by_method():
    prepared = prepare_runs(load("vrd")[0], None, [Settings()])
    names = [name for name, m in METHODS.items() if not (m.relabel or m.adjust)]
    seconds = {
        name: step_seconds(prepared, Settings(method=name, epochs=2, members=1))[0]
        for name in names
    }
    rows = [[name, f"{1000 * s:.1f}", f"{s / seconds['ce']:.2f}"] for name, s in seconds.items()]
    print_table(["VRD", "ms a step", "times ce's"], rows)


if __name__ == "__main__":
    loop.training_batch = timed(loop.training_batch)
    with TemporaryDirectory() as folder:
        with_pixels(folder)
    by_method()
