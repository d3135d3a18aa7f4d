"""Give a model what it needs of some images: ids by name, feature maps and detected objects."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from calibrant.arrays import Bools
from calibrant.errors import SettingError, choose, warn
from calibrant.files import StrPath
from calibrant.graphs.data.boxes import areas, box_iou, intersections
from calibrant.graphs.data.checks import check_known_classes
from calibrant.graphs.data.containers import TASKS, GraphPrediction, SceneGraph
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.vision.detectors import detect, detector_name
from calibrant.graphs.vision.features import FeatureMaps, open_features
from calibrant.progress import Progress

if TYPE_CHECKING:
    from calibrant.graphs.predictor import GraphPredictor

Stages: TypeAlias = Callable[[str], Progress]

# A PredCls model has only seen true objects, so it gets the detections that are likely to be real.
_LOWEST_TRUSTED_SCORE = 0.5


@dataclass
class Run:
    """A model made ready for some images. Each pass yields its raw predictions, in order."""

    model: "GraphPredictor"
    data: GraphDataset  # as given, in the model's ids
    scenes: GraphDataset  # what the network sees: the same, or a detector's objects
    maps: FeatureMaps | None
    task: str
    detector: str | None
    stages: Stages | None = None

    def __iter__(self) -> Iterator[GraphPrediction]:
        raw = self.model.probabilities(self.scenes, self.task, self.maps)
        progress = self.stages and self.stages("Predicting")
        for done, prediction in enumerate(raw, 1):
            yield prediction
            if progress:
                progress(done, len(self.scenes))

    def decided(self, balance: float | None = None) -> Iterator[GraphPrediction]:
        return (self.model.decider.decide(raw, balance, self.task, self.detector) for raw in self)


def prepare_run(
    model: "GraphPredictor",
    data: GraphDataset,
    task: str | None = None,
    detector: StrPath | None = None,
    features: StrPath | None = None,
    class_map: Mapping[str, str] | None = None,
    stages: Stages | None = None,
) -> Run:
    """A `detector` makes the task SGDet. An SGDet model by default uses the one it trained with."""
    task = task or (model.task if detector is None else "sgdet")
    choose(TASKS, task, "task")
    if task == "sgdet":
        detector = detector or model.settings.detector
    if (task == "sgdet") != (detector is not None):
        raise SettingError(
            "The task sgdet needs --detector, such as facebook/detr-resnet-50 or a detections "
            "file, and the other tasks take none."
        )
    if task == "predcls":
        check_known_classes(data, model.classes)
    scenes = data = data.with_vocabulary(model.classes, model.predicates)
    if detector is not None:
        own = replace(data, classes=model.classes)
        scenes = detect(own, detector, stages and stages("Detecting"), class_map=class_map)
        if model.task == "predcls":
            scenes = _trusted(scenes, len(model.classes))
    maps = None
    if model.feature_spec is not None:
        maps = open_features(data, model.feature_spec, features, stages and stages("Features"))
    name = None if detector is None else detector_name(detector)
    return Run(model, data, scenes, maps, task, name, stages)


def _trusted(scenes: GraphDataset, known: int) -> GraphDataset:
    unknown: Counter[str] = Counter()
    graphs = []
    for graph in scenes:
        assert graph.label_scores is not None
        sure = graph.label_scores >= _LOWEST_TRUSTED_SCORE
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
