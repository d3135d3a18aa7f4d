"""Mean average precision: of predicates among annotated pairs, and of detected boxes."""

import numpy as np

from calibrant.arrays import Bools, Floats, Ints, kernel
from calibrant.graphs.data.boxes import overlap
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph

_RECALLS = np.linspace(0, 1, 101)  # at which COCO reads a class's precision
_MOST_BOXES = 100  # of one class in one image, as in COCO


class PredicatePrecision:
    """Collects each annotated pair's chance of every predicate, and which of them it has."""

    def __init__(self) -> None:
        self._chances: list[Floats] = []
        self._annotated: list[Bools] = []

    def add(self, chances: Floats, annotated: Bools) -> None:
        if len(chances):
            self._chances.append(chances)
            self._annotated.append(annotated)

    def mean(self) -> float | None:
        """Average over the predicates that some pair has. Equal chances stand or fall together."""
        if len({table.shape[1] for table in self._chances}) != 1:
            return None
        precisions = []
        columns = np.concatenate(self._chances).T, np.concatenate(self._annotated).T
        for chances, annotated in zip(*columns, strict=True):
            if annotated.any():
                every, true = np.sort(chances), np.sort(chances[annotated])
                found, listed = (len(some) - np.searchsorted(some, true) for some in (true, every))
                precisions.append(np.mean(found / listed))
        return float(np.mean(precisions)) if precisions else None


class BoxPrecision:
    """COCO's average precision at an overlap of one half."""

    def __init__(self) -> None:
        self._true_labels, self._boxes = bytearray(), bytearray()

    def add(self, truth: SceneGraph, found: GraphPrediction) -> None:
        self._true_labels += truth.labels.tobytes()
        self._boxes += _mark_boxes(
            truth.boxes, truth.labels, found.boxes, found.labels, found.label_scores
        ).tobytes()

    def mean(self) -> float:
        """Average over the classes that have a true box."""
        classes, totals = np.unique(np.frombuffer(self._true_labels, np.int64), return_counts=True)
        boxes = np.frombuffer(self._boxes, np.float32).reshape(-1, 3)
        labels, _, right = boxes[np.lexsort((-boxes[:, 1], boxes[:, 0]))].T
        starts, ends = (np.searchsorted(labels, classes, side) for side in ("left", "right"))
        return float(_average_precisions(right.copy(), starts, ends, totals, _RECALLS).mean())


@kernel
def _average_precisions(
    right: Floats, starts: Ints, ends: Ints, totals: Ints, recalls: Floats
) -> Floats:
    """For each class's ranked boxes, the mean over `recalls` of the best precision from there."""
    sums = np.zeros(len(totals))
    for at, total in enumerate(totals):
        marks = right[starts[at] : ends[at]]
        found, listed, best = float(marks.sum()), len(marks), 0.0
        for recall in recalls[::-1]:
            while listed and found / total >= recall:
                best = max(best, found / listed)
                listed -= 1
                found -= marks[listed]
            sums[at] += best
    return sums / len(recalls)


@kernel
def _mark_boxes(
    true_boxes: Floats, true_labels: Ints, boxes: Floats, labels: Ints, scores: Floats
) -> Floats:
    """Return each box's label and score, and whether it claims a true box before a better one."""
    marks, count = np.empty((len(boxes), 3), np.float32), 0
    claimed = np.zeros(len(true_boxes), np.bool_)
    order = np.argsort(-scores, kind="mergesort")
    for rank, box in enumerate(order):
        if rank >= _MOST_BOXES and (labels[order[:rank]] == labels[box]).sum() >= _MOST_BOXES:
            continue
        closest, most = -1, 0.5
        for true in range(len(true_boxes)):
            if true_labels[true] == labels[box] and not claimed[true]:
                shared = overlap(true_boxes[true], boxes[box])
                if shared >= most:
                    closest, most = true, shared
        if closest >= 0:
            claimed[closest] = True
        marks[count, 0], marks[count, 1], marks[count, 2] = labels[box], scores[box], closest >= 0
        count += 1
    return marks[:count]
