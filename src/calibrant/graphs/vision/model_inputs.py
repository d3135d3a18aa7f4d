"""What a model needs of some images: their objects, given or detected, and their feature maps."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from calibrant.arrays import Bools
from calibrant.errors import warn
from calibrant.files import StrPath
from calibrant.graphs.data.boxes import areas, box_iou, intersections
from calibrant.graphs.data.containers import SceneGraph
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.vision.features import FeatureMaps
from calibrant.graphs.vision.learned_detector import LearnedDetector
from calibrant.progress import Stages

type Detections = StrPath | GraphDataset  # a detector, its file, or its scored objects


class InputOptions(TypedDict, total=False):
    """How a model is to look at some images."""

    task: str | None  # by default the model's, or with a detector "sgdet"
    detector: StrPath | None  # a Hugging Face name or folder, or a detections file
    class_map: Mapping[str, str] | None  # from the detector's names to the model's
    features: StrPath | None  # the folder of feature maps, if not the cache
    stages: Stages | None


@dataclass(frozen=True)
class ModelInputs:
    """Some images, made ready for one model."""

    data: GraphDataset  # as given, in the model's ids
    objects: GraphDataset  # what the networks see: the same, or a detector's objects
    maps: FeatureMaps | None
    task: str
    detector: Detections | LearnedDetector | None
    options: InputOptions


def trusted_detections(scenes: GraphDataset, known: int, lowest_score: float) -> GraphDataset:
    """A PredCls model has only seen true objects, so it gets those that are likely to be real."""
    unknown: Counter[str] = Counter()
    graphs = []
    for graph in scenes:
        assert graph.label_scores is not None
        sure = graph.label_scores >= lowest_score
        sure &= ~_repeats(graph)
        unknown.update(scenes.classes[label] for label in graph.labels[sure] if label >= known)
        graphs.append(graph.with_objects(sure & (graph.labels < known)))
    if unknown:
        listed = ", ".join(f"{name} ({count:,})" for name, count in unknown.most_common())
        warn(
            f"The model has no class for these detections, which are left out: {listed}. "
            "Give each a class with --map DETECTED=CLASS."
        )
    return replace(scenes, graphs=graphs, classes=scenes.classes[:known])


def _repeats(graph: SceneGraph) -> Bools:
    """Mark a better detection's box under another name, or a large part of it under the same."""
    overlap, sizes = box_iou(graph.boxes, graph.boxes), areas(graph.boxes)
    nested = intersections(graph.boxes[:, None], graph.boxes) > 0.9 * np.minimum.outer(sizes, sizes)
    part = nested & (overlap > 0.3) & (graph.labels[:, None] == graph.labels)
    return np.asarray(np.tril(part | (overlap > 0.85), -1).any(axis=1))  # The best come first.
