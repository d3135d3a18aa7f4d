"""Time scene-graph evaluation beside SGBench, and measure its memory.

python benchmarks/graph_evaluation.py      # needs `pip install sgbench`

The truth is GQA-200's test images, and the predictions are simulated.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from graph_data import DATA, print_table

from calibrant.graphs import GraphPrediction, TrainingCounts, evaluate, read_graphs

# Task, the fewest boxes, and images.
CASES = {
    "PredCls": ("predcls", 0, 1000),
    "SGDet": ("sgdet", 0, 1000),
    "SGDet, 80 boxes": ("sgdet", 80, 100),
}


def guess(graph, data, task, fewest_boxes, rng):
    """Moved and false boxes, some wrong labels, and chances that lean to the true predicates."""
    boxes, labels, scores = graph.boxes, graph.labels, np.ones(len(graph.boxes))
    if task == "sgdet":
        false = rng.random((max(fewest_boxes - len(boxes), 3), 2, 2)) * graph.size
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        moved = boxes + sides * rng.normal(0, 0.08, boxes.shape)
        boxes = np.sort(np.vstack([moved.reshape(-1, 2, 2), false]), axis=1).reshape(-1, 4)
        labels = np.resize(labels, len(boxes))
        wrong = rng.random(len(boxes)) < 0.1
        labels = np.where(wrong, rng.integers(len(data.classes), size=len(boxes)), labels)
        scores = rng.uniform(0.3, 1, len(boxes))
    weights = rng.random((len(boxes), len(boxes), len(data.predicates))) ** 8
    weights[tuple(graph.relations.T)] += 2 * rng.random(len(graph.relations))
    apart = ~np.eye(len(boxes), dtype=bool)
    probs = weights[apart] / (1 + weights[apart].sum(axis=1, keepdims=True))
    return {
        "boxes": boxes.astype(np.float32),
        "labels": labels,
        "label_scores": scores.astype(np.float32),
        "pairs": np.argwhere(apart),
        "predicate_probs": probs.astype(np.float32),
    }


def simulated(task, fewest_boxes, images):
    data, rng = read_graphs(DATA / "gqa200/GQA_200_Test.json"), np.random.default_rng(0)
    truth = [graph for graph in data if len(graph.relations)][:images]
    return truth, [guess(graph, data, task, fewest_boxes, rng) for graph in truth]


def with_sgbench(truth, guesses):
    """R and mR only, from the same probabilities, ranked as cheaply as NumPy allows."""
    import sgbench

    for graph, guess in zip(truth, guesses, strict=True):
        probs, pairs, scores = guess["predicate_probs"], guess["pairs"], guess["label_scores"]
        best = probs.argmax(axis=1)
        ranking = -probs[np.arange(len(best)), best] * scores[pairs[:, 0]] * scores[pairs[:, 1]]
        top = np.argpartition(ranking, 100)[:100] if len(best) > 100 else np.arange(len(best))
        top = top[np.argsort(ranking[top])]
        found = sgbench.match_instances(graph.boxes, graph.labels, guess["boxes"], guess["labels"])
        triplets = sgbench.remap_triplets(found, np.column_stack([pairs[top], best[top]]))
        for depth in (20, 50, 100):
            for mean in (False, True):
                sgbench.recall(depth, mean, graph.relations, triplets, probs.shape[1])


def milliseconds(work, images):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * min(times) / images


def timings(task, fewest_boxes, images):
    truth, guesses = simulated(task, fewest_boxes, images)
    ready, counts = [GraphPrediction(**g) for g in guesses], TrainingCounts.of(truth[::2])
    ours = milliseconds(lambda: evaluate(truth, ready, task, counts), images)
    checked = milliseconds(
        lambda: evaluate(truth, (GraphPrediction(**g) for g in guesses), task, counts), images
    )
    peer = milliseconds(lambda: with_sgbench(truth, guesses), images)
    return *(f"{ms:.3f}" for ms in (ours, checked, peer)), f"{peer / ours:.1f}"


def stream(images):
    """Evaluate fresh copies of 20 images' predictions, over and over."""
    truth, guesses = simulated("sgdet", 80, 20)
    start = time.perf_counter()
    evaluate(
        (truth[index % 20] for index in range(images)),
        (
            GraphPrediction(**{k: v.copy() for k, v in guesses[i % 20].items()})
            for i in range(images)
        ),
        "sgdet",
    )
    with Path("/proc/self/status").open() as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
    print(f"\n{images:,} images of 80 boxes: {time.perf_counter() - start:.0f} s, {peak:.0f} MB.")


if __name__ == "__main__":
    np.seterr(invalid="ignore")  # SGBench divides by the area of empty boxes.
    if sys.argv[1:]:
        stream(int(sys.argv[1]))
    else:
        print_table(
            ["ms an image", "Ours", "Ours, with input checks", "SGBench", "Ratio"],
            [[name, *timings(*case)] for name, case in CASES.items()],
        )
        subprocess.run([sys.executable, __file__, "26000"], check=True)
