"""Bring a file of predictions together with the annotations of the same images."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from calibrant.errors import DataError, warn
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.dataset import GraphDataset, Vocabulary
from calibrant.graphs.formats.image_index import ImageIndex
from calibrant.graphs.formats.prediction_file import Predictions

_SAME_BOX_PIXELS = 2  # Toolkits scale true boxes to their input size and back.


def in_vocabulary_of(predictions: Predictions, truth: GraphDataset) -> GraphDataset:
    """Return the truth in the predictions' ids, with the predicates that mR averages over."""
    predicates = Vocabulary(predictions.predicates)
    own = {*predictions.classes, *predictions.predicates}
    if own and own.isdisjoint([*truth.classes, *truth.predicates]):
        raise DataError(
            f"{predictions.path} and {truth.path} have no name in common. Check that they "
            "belong together, and that each has its names beside it."
        )
    if not predictions.whole_vocabulary:
        predicates.ids(truth.predicates)
    return truth.with_vocabulary(predictions.classes, predicates.names)


def pair_up(predictions: Predictions, truth: GraphDataset) -> Iterator[tuple[int, GraphPrediction]]:
    """Yield each true image's position with its prediction, in the truth's frame.

    An image that the predictions lack gets an empty one, and so a recall of 0.
    """
    missing, strangers = set(range(len(truth))), 0
    for index, prediction in _found(predictions, truth):
        if index is None:
            strangers += 1
        elif index not in missing:
            raise DataError(f"{truth.place(index)}: {predictions.path} has it twice. Keep one.")
        else:
            missing.remove(index)
            yield index, prediction
    if len(missing) == len(truth):
        raise DataError(
            f"{predictions.path} has none of the images of {truth.path}. "
            "Check that they belong together."
        )
    if strangers:
        warn(f"{predictions.path}: {strangers:,} images are not in {truth.path}, and are left out.")
    if annotated := sum(len(truth[index].relations) > 0 for index in missing):
        warn(f"{predictions.path}: {annotated:,} annotated images are missing, and get recall 0.")
    for index in sorted(missing):
        yield index, GraphPrediction(*[np.empty(0)] * 5)  # type: ignore[arg-type]


def recognise_task(predictions: Predictions, truth: GraphDataset) -> str:
    """Return the easiest task that the objects allow. `truth` must be in the predictions' ids."""
    task = "predcls"
    for index, prediction in _found(predictions, truth):
        if index is None or not len(prediction.boxes):
            continue
        if not _has_true_boxes(prediction, truth[index]):
            return "sgdet"
        if (prediction.labels != truth[index].labels).any():
            task = "sgcls"
    return task


def _has_true_boxes(prediction: GraphPrediction, graph: SceneGraph) -> bool:
    if prediction.boxes.shape != graph.boxes.shape:
        return False
    given, true = (boxes.clip(0, graph.size * 2) for boxes in (prediction.boxes, graph.boxes))
    return bool(np.abs(given - true).max() <= _SAME_BOX_PIXELS)


def _has_shares(prediction: GraphPrediction) -> bool:
    """A detector may find one speck in a corner, but not two."""
    return len(prediction.boxes) > 1 and bool((prediction.boxes % 1).any())


def _found(
    predictions: Predictions, truth: GraphDataset
) -> Iterator[tuple[int | None, GraphPrediction]]:
    images, named = ImageIndex(truth), any(graph.image for graph in truth)
    count, by_position = 0, False
    for count, prediction in enumerate(predictions, 1):
        by_position |= not (named and prediction.image)
        index = images.find(prediction.image, predictions.image_folder, count - 1)
        if index is not None:
            size = truth[index].size
            frame = predictions.frame(size) if predictions.frame else prediction.size or size
            if frame != size:
                boxes = prediction.boxes * np.divide(size * 2, frame * 2)
                prediction = replace(prediction, boxes=boxes, size=size)
            if 0 < prediction.boxes.max(initial=0) <= 1.5 < min(size) and _has_shares(prediction):
                raise DataError(
                    f"{predictions.path}: image {prediction.image or f'number {count}'} has boxes "
                    "from 0 to 1. Give x1, y1, x2, y2 in pixels."
                )
        yield index, prediction
    if by_position and count != len(truth):
        raise DataError(
            f"{predictions.path} has {count:,} images and {truth.path} has {len(truth):,}. Without "
            "names, images pair up by position: name them, or give the same images in both."
        )
