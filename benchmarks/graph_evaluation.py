"""Time scene-graph evaluation beside SGBench, and measure its memory.

    python benchmarks/graph_evaluation.py      # needs `pip install sgbench`

The standard evaluator no longer installs. Its times were measured once, on the same simulated
predictions, and are scaled here by a yardstick that was timed beside it: `argmax` over the same
probabilities.
"""

import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from calibrant.graphs import GraphPrediction, SceneGraph, TrainingCounts, evaluate

DATA = Path(os.environ["CALIBRANT_DATA"])
TOOL = runpy.run_path(str(DATA.parent / "tools/simulate_predictions.py"))

# Task, boxes, images, then the standard evaluator's and the yardstick's milliseconds an image.
CASES = {
    "PredCls": ("predcls", None, 1000, 7.9, 0.010),
    "SGDet": ("sgdet", None, 1000, 8.0, 0.017),
    "SGDet, 80 boxes": ("sgdet", 80, 100, 46.1, 0.23),
}


def simulated(task, boxes, images):
    truth, classes, predicates = TOOL["load_truth"]("gqa200", DATA / "graphs")
    truth = truth[:images]
    return truth, list(TOOL["simulate"](truth, classes, predicates, task, 0, n_boxes=boxes))


def with_sgbench(truth, guesses):
    """R and mR only, from the same probabilities, ranked as cheaply as NumPy allows."""
    import sgbench

    for graph, guess in zip(truth, guesses, strict=True):
        probs, pairs, scores = guess["predicate_probs"], guess["pairs"], guess["label_scores"]
        best = probs.argmax(axis=1)
        ranking = -probs[np.arange(len(best)), best] * scores[pairs[:, 0]] * scores[pairs[:, 1]]
        top = np.argpartition(ranking, 100)[:100] if len(best) > 100 else np.arange(len(best))
        top = top[np.argsort(ranking[top])]
        found = sgbench.match_instances(
            graph["boxes"], graph["labels"], guess["boxes"], guess["labels"]
        )
        triplets = sgbench.remap_triplets(found, np.column_stack([pairs[top], best[top]]))
        for depth in (20, 50, 100):
            for mean in (False, True):
                sgbench.recall(depth, mean, graph["relations"], triplets, probs.shape[1])


def milliseconds(work, images):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * min(times) / images


def print_row(name, task, boxes, images, standard, yardstick):
    truth, guesses = simulated(task, boxes, images)
    graphs, ready = [SceneGraph(**g) for g in truth], [GraphPrediction(**g) for g in guesses]
    counts = TrainingCounts.of(graphs[::2])
    here = milliseconds(lambda: [g["predicate_probs"].argmax(1) for g in guesses], images)
    ours = milliseconds(lambda: evaluate(graphs, ready, task, counts), images)
    checked = milliseconds(
        lambda: evaluate(graphs, (GraphPrediction(**g) for g in guesses), task, counts), images
    )
    peer, scaled = (
        milliseconds(lambda: with_sgbench(truth, guesses), images),
        standard * here / yardstick,
    )
    print(
        f"| {name} | {ours:.3f} | {checked:.3f} | {scaled:.1f} | {scaled / ours:.0f} "
        f"| {peer:.3f} | {peer / ours:.1f} |"
    )


def stream(images):
    """Evaluate fresh copies of 20 images, over and over."""
    truth, guesses = simulated("sgdet", 80, 20)
    start = time.perf_counter()
    evaluate(
        (SceneGraph(**truth[index % 20]) for index in range(images)),
        (
            GraphPrediction(**{k: v.copy() for k, v in guesses[i % 20].items()})
            for i in range(images)
        ),
        "sgdet",
    )
    with Path("/proc/self/status").open() as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
    print(f"{images:,} images of 80 boxes: {time.perf_counter() - start:.0f} s, {peak:.0f} MB.")


if __name__ == "__main__":
    np.seterr(invalid="ignore")  # SGBench divides by the area of empty boxes.
    if sys.argv[1:]:
        stream(int(sys.argv[1]))
    else:
        print(
            "| ms an image | Ours | Ours, with input checks | Standard | Ratio | SGBench | Ratio |"
        )
        print("|---|---|---|---|---|---|---|")
        for name, case in CASES.items():
            print_row(name, *case)
        print(flush=True)
        subprocess.run([sys.executable, __file__, "26000"], check=True)
