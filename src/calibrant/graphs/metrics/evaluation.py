"""Recall and calibration of predicted scene graphs, one image at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.calibration import ece, mece, mse
from calibrant.errors import DataError, choose
from calibrant.graphs.data.containers import TASKS, GraphPrediction, SceneGraph
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.metrics.matching import judge_image
from calibrant.graphs.metrics.precision import BoxPrecision, PredicatePrecision
from calibrant.graphs.metrics.triplets import (
    MarkedTriplets,
    find_links,
    mark_triplets,
    matching_triplets,
)
from calibrant.graphs.short_lists import best_distinct, short_list

DEPTHS = (20, 50, 100)
BEST = 5  # the triplets that P@5 looks at

_NO_PROBS = np.empty((0, 0), np.float32)
_NO_IDS = np.empty(0, np.int64)
_NO_VALUES = np.empty(0)
_SMALLEST_SHARE = 1e-12


def evaluate(
    truth: Iterable[SceneGraph],
    predictions: Iterable[GraphPrediction],
    task: str = "predcls",
    counts: TrainingCounts | Iterable[SceneGraph] | None = None,
    *,
    predicates: int = 0,
) -> dict[str, float]:
    """Return every metric that the input supports, as fractions.

    The two iterables run in step, and may be generators: no prediction is kept. `counts`, or the
    training graphs themselves, add zR, hR and tR. Give the number of `predicates` in the model's
    vocabulary if the predictions have no `predicate_probs` to tell it by.
    """
    return Evaluator(task, counts, predicates=predicates).add_all(truth, predictions).metrics()


@dataclass
class PairSamples:
    """One calibration sample for each annotated pair that was predicted."""

    confidence: Floats  # the `predicate_confidence`
    true_share: Floats  # of the pair's row, on all its annotations
    predicted: Ints
    true: Ints  # the predicted predicate if it is annotated, else the first annotation
    pair: Ints  # the row in its prediction
    annotation: Ints  # the pair's first, as a row of its graph's relations
    image: Ints  # the position among the images added

    @property
    def correct(self) -> Bools:
        return np.asarray(self.predicted == self.true)


class Evaluator:
    """Collects a few numbers for each annotation and box, from which every metric follows."""

    def __init__(
        self,
        task: str = "predcls",
        counts: TrainingCounts | Iterable[SceneGraph] | None = None,
        *,
        predicates: int = 0,
    ) -> None:
        choose(TASKS, task, "task")
        self.task = task
        self.counts = (
            counts if isinstance(counts, TrainingCounts | None) else TrainingCounts.of(counts)
        )
        self._predicates = predicates
        self._has_probs = True
        self._found, self._samples, self._listed = bytearray(), bytearray(), bytearray()
        self._annotations: list[int] = []
        self._sample_counts: list[int] = []
        self._objects = self._objects_right = self._best_right = 0
        self._of_predicates, self._of_boxes = PredicatePrecision(), BoxPrecision()

    def add_all(
        self, truth: Iterable[SceneGraph], predictions: Iterable[GraphPrediction]
    ) -> Evaluator:
        for graph, prediction in zip_longest(truth, predictions):
            if graph is None or prediction is None:
                raise DataError(
                    f"The {'truth' if graph is None else 'predictions'} ended after "
                    f"{len(self._annotations):,} images. Give one prediction for each image."
                )
            self.add(graph, prediction)
        return self

    def add(self, truth: SceneGraph, prediction: GraphPrediction) -> None:
        """Score one image. One without annotations counts for no recall metric."""
        whole, prediction = prediction, prediction.one_a_pair()
        probs, sizes = prediction.predicate_probs, prediction.set_sizes
        if probs is not None and sizes is not None:
            prediction, probs = prediction.decided(), probs * sizes[:, None]
        sure = prediction.predicate_confidence
        if probs is not None:
            self._predicates = max(self._predicates, probs.shape[1])
        elif prediction.predicates is not None and len(prediction.pairs):
            self._predicates = max(self._predicates, int(prediction.predicates.max()) + 1)
            self._has_probs = False
        found, (samples, shares, annotated), scores, right = judge_image(
            find_links(truth, prediction, self.task),
            truth.labels,
            truth.relations,
            np.ones_like(prediction.label_scores)
            if self.task == "predcls"
            else prediction.label_scores,
            prediction.pairs,
            _NO_PROBS if probs is None else probs,
            _NO_IDS if prediction.predicates is None else prediction.predicates,
            _NO_VALUES if prediction.scores is None else prediction.scores,
            _NO_VALUES if sure is None else sure,
        )
        if prediction.predicates is None and prediction.scores is prediction.confidence is None:
            objects = prediction.boxes, prediction.labels
            right = right[best_distinct(*objects, prediction.pairs, scores, BEST)]
        else:
            right = matching_triplets(truth, short_list(whole, BEST), self.task)[:BEST]
        self._best_right += int(np.count_nonzero(right))
        if sizes is not None:
            shares *= sizes[samples[:, 4].astype(np.int64), None]
        self._of_predicates.add(shares, annotated)
        if self.task == "sgdet":
            self._of_boxes.add(truth, prediction)
        if prediction.confidence is not None and len(prediction.pairs):
            image = len(self._annotations)
            self._listed += mark_triplets(truth, short_list(whole), self.task, image).tobytes()
        self._found += found.tobytes()
        self._samples += samples.tobytes()
        self._annotations.append(len(found))
        self._sample_counts.append(len(samples))
        if self.task == "sgcls":
            self._objects += len(truth.labels)
            if len(prediction.labels):
                self._objects_right += int(np.count_nonzero(truth.labels == prediction.labels))

    def samples(self) -> PairSamples:
        table = np.frombuffer(bytes(self._samples)).reshape(-1, 6)
        predicted, true, pair, row = table[:, 2:].astype(np.int64).T
        return PairSamples(
            table[:, 0], table[:, 1], predicted, true, pair, row, _owners(self._sample_counts)
        )

    def listed_triplets(self) -> MarkedTriplets:
        """Return the triplets of the default short lists, where they have a `confidence`."""
        return MarkedTriplets.of([np.frombuffer(bytes(self._listed))])

    def annotation_counts(self) -> Ints:
        """Return the number of annotations of each predicate that mR averages over."""
        return np.bincount(self._table()[:, 2], minlength=self._predicates)

    def predicate_recalls(self, depth: int = 100) -> Floats:
        """Return the recall of each predicate. One that is never annotated gets 0."""
        table = self._table()
        recalls: Floats = self._by_predicate(table, table[:, 3:4] < depth)[0]
        return recalls

    def metrics(self) -> dict[str, float]:
        table = self._table()
        if not len(table):
            raise DataError("No image has a relation to find. Evaluate on annotated images.")
        image = _owners(self._annotations)
        hits, free_hits, pair_hits = (table[:, [column]] < DEPTHS for column in (3, 4, 5))
        by_predicate = self._by_predicate(table, hits)
        recall, mean_recall = _group_means(hits, image).mean(axis=1), by_predicate.mean(axis=1)
        series = {
            "R": recall,
            "mR": mean_recall,
            "MR": (recall + mean_recall) / 2,
            "F": 2 * recall * mean_recall / np.maximum(recall + mean_recall, 1e-300),
        }
        if self._has_probs:
            series["ngR"] = _group_means(free_hits, image).mean(axis=1)
            series["ngmR"] = self._by_predicate(table, free_hits).mean(axis=1)
        if self.task != "sgdet":
            series["A"] = pair_hits.mean(axis=0)
        if self.counts is not None:
            if (unseen := self.counts.count(*table[:, :3].T) == 0).any():
                series["zR"] = _group_means(hits[unseen], image[unseen]).mean(axis=1)
            head = np.isin(np.arange(by_predicate.shape[1]), np.flatnonzero(self.counts.head))
            for name, members in (("hR", head), ("tR", ~head)):
                if members.any():
                    series[name] = by_predicate[:, members].mean(axis=1)
        result = {
            f"{name}@{depth}": float(value)
            for name, values in series.items()
            for depth, value in zip(DEPTHS, values, strict=True)
        }
        result["images"] = int(np.count_nonzero(self._annotations))
        result["predicates"] = by_predicate.shape[1]
        result[f"P@{BEST}"] = self._best_right / (BEST * result["images"])
        if self._has_probs and (of_predicates := self._of_predicates.mean()) is not None:
            result["predicate_mAP"] = of_predicates
        if self.task == "sgdet":
            result["mAP@50"] = self._of_boxes.mean()
        if self._objects:
            result["object_accuracy"] = self._objects_right / self._objects
        if len(listed := self.listed_triplets()):
            result["triplet_ece"] = ece(listed.confidence, listed.correct)
        return result | self._calibration()

    def _calibration(self) -> dict[str, float]:
        samples = self.samples()
        if not len(samples.confidence) or np.isnan(samples.confidence).any():
            return {}
        confidence, correct = samples.confidence, samples.correct
        result = {"ece": ece(confidence, correct), "sgece": mece(confidence, correct, samples.true)}
        if self._has_probs:
            result["nll"] = float(-np.log(samples.true_share.clip(_SMALLEST_SHARE, 1)).mean())
        return result | {"mse": mse(confidence, correct)}

    def _table(self) -> Array:
        return np.frombuffer(bytes(self._found), np.int32).reshape(-1, 6)

    def _by_predicate(self, table: Array, hits: Bools) -> Floats:
        """Average hits within each image and predicate, then over the images that have it."""
        width = len(self.annotation_counts())
        cells = _owners(self._annotations) * width + table[:, 2]
        predicate = np.unique(cells) % width
        recalls = np.zeros((hits.shape[1], width))
        recalls[:, np.unique(predicate)] = _group_means(_group_means(hits, cells).T, predicate)
        return recalls


def _owners(lengths: list[int]) -> Ints:
    return np.repeat(np.arange(len(lengths)), lengths)


def _group_means(values: Array, groups: Ints) -> Floats:
    """Return the means of each column within each group that occurs, as (columns, groups)."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.array([np.bincount(group, column) / sizes for column in values.T])
