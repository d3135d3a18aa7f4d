"""Objects for each image, from a pretrained detector or from a file that any detector wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.files import StrPath, plain_name
from calibrant.graphs.data.boxes import box_iou
from calibrant.graphs.data.containers import SceneGraph
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats.detections import match_detections, named_detector, read_detections
from calibrant.graphs.vision.class_names import map_class_names
from calibrant.graphs.vision.detections import detected_graph
from calibrant.graphs.vision.photo_sets import network_outputs
from calibrant.pretrained.detector import Detector
from calibrant.progress import Progress

MAX_DETECTIONS = 80
LOWEST_SCORE = 0.05

_SAME_OBJECT = 0.7  # the overlap above which two detections of one class are one object


def is_detections_file(source: StrPath) -> bool:
    return plain_name(source).suffix.lower() in (".json", ".jsonl") or Path(source).is_file()


def detector_name(source: StrPath | GraphDataset) -> str:
    """Return what a model records of its detector. Files that do not name theirs are all one."""
    if isinstance(source, GraphDataset):
        return (source.path and named_detector(source.path)) or "a detections file"
    if not is_detections_file(source):
        return str(source).rstrip("/")
    return named_detector(Path(source)) or "a detections file"


def detector_fingerprint(source: StrPath | GraphDataset) -> str | None:
    """Return a digest of the weights that `detect` would use. Ready detections have none."""
    if isinstance(source, GraphDataset) or is_detections_file(source):
        return None
    return Detector(str(source)).fingerprint


def detect(
    data: GraphDataset,
    source: StrPath | GraphDataset,
    progress: Progress | None = None,
    cache: StrPath | None = None,
    class_map: Mapping[str, str] | None = None,
) -> GraphDataset:
    """Return the images of `data` with a detector's objects, best first, and no relations.

    `source` is a Hugging Face detector, a detections file, or images with scored objects. The
    classes are those of `data`, followed by the detector's own that map to none of them, unless
    `class_map` says so.
    """
    if isinstance(source, GraphDataset):
        names, tables = match_detections(source, data)
    elif is_detections_file(source):
        names, tables = read_detections(Path(source), data)
    else:
        detector = Detector(str(source))
        found = network_outputs(detector, data, cache, progress)
        names, tables = detector.classes, [np.array(found[row]) for row in range(len(data))]
    classes, ids = _extend_classes(data.classes, names, class_map)
    graphs = [_best_distinct(table, ids, graph) for graph, table in zip(data, tables, strict=True)]
    return replace(data, graphs=graphs, classes=classes)


def _extend_classes(
    classes: Sequence[str], names: Sequence[str], chosen: Mapping[str, str] | None = None
) -> tuple[list[str], Ints]:
    """Return `classes` followed by the `names` that map to none of them, and each name's id."""
    mapped = map_class_names(names, classes, chosen)
    unknown = dict.fromkeys(name for name, at in zip(names, mapped, strict=True) if at is None)
    new = {name: index for index, name in enumerate(unknown, len(classes))}
    ids = [new[name] if at is None else at for name, at in zip(names, mapped, strict=True)]
    return [*classes, *unknown], np.array(ids, np.int64)


def _best_distinct(table: Floats, class_ids: Ints, image: SceneGraph) -> SceneGraph:
    table = table[np.argsort(-table[:, 4], kind="stable")][: 10 * MAX_DETECTIONS]
    table = table[table[:, 4] >= LOWEST_SCORE]
    table[:, 5] = class_ids[table[:, 5].astype(np.int64)]
    found = detected_graph(table, image)
    same = box_iou(found.boxes, found.boxes) > _SAME_OBJECT
    same &= found.labels[:, None] == found.labels
    kept = np.zeros(len(table), bool)
    for row in range(len(table)):
        kept[row] = not same[row, kept].any()
    return found.with_objects(kept & (kept.cumsum() <= MAX_DETECTIONS))
