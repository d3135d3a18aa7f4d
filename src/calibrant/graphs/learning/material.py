"""Check the data, split off validation images, and get features and detections for all runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from calibrant.errors import DataError, SettingError
from calibrant.files import StrPath
from calibrant.graphs.checks import check_known_classes, check_training_data
from calibrant.graphs.dataset import GraphDataset
from calibrant.graphs.learning.loop import Progress
from calibrant.graphs.learning.scenes import Scenes
from calibrant.graphs.learning.study import Validation
from calibrant.graphs.priors import TrainingCounts
from calibrant.graphs.settings import Settings
from calibrant.graphs.vision.detectors import detect, detector_name
from calibrant.graphs.vision.features import (
    OWN,
    FeatureMaps,
    FeatureSpec,
    has_photos,
    open_features,
)

MOST_VALIDATION_IMAGES = 5000

Stages = Callable[[str], Progress]  # gives the progress bar for the stage of that name


@dataclass(frozen=True)
class Material:
    data: GraphDataset  # all of the training file
    scenes: Scenes
    counts: TrainingCounts  # of the images that are trained on
    validation: Validation
    detections: Scenes | None
    feature_spec: FeatureSpec | None
    detector: str | None


def standard_splits(
    data: GraphDataset, val: GraphDataset | None
) -> tuple[GraphDataset, GraphDataset | None]:
    """Of a file that holds all of a data set's splits, never train on the test images."""
    if val is not None and "val" in val.splits:
        val = val.part("val")
    if "train" not in data.splits:
        return data, val
    return data.part("train"), data.part("val") if val is None and "val" in data.splits else val


def hold_out(
    data: GraphDataset, val: GraphDataset | None, settings: Settings
) -> tuple[GraphDataset, GraphDataset]:
    """Return the annotated images to train on and to validate on, in the training vocabulary."""
    check_training_data(data)
    data = _annotated(data)
    if val is None:
        if len(data) < 2:
            raise DataError(
                f"{data.path or 'The data'} has one annotated image, and training needs two: "
                "one to learn from and one to validate on. Add images."
            )
        return data.split(min(settings.validation_share, MOST_VALIDATION_IMAGES / len(data)))
    if settings.task == "predcls":
        check_known_classes(val, data.classes)
    if not len(annotated := _annotated(val)):
        raise DataError(
            f"{val.path or 'The validation data'} has no relation between two objects. "
            "Give annotated images, or leave it out to split some off the training file."
        )
    return data, annotated.with_vocabulary(data.classes, data.predicates)


def prepare(
    data: GraphDataset,
    parts: tuple[GraphDataset, GraphDataset],
    settings: Settings,
    features: StrPath | None = None,
    stages: Stages | None = None,
) -> Material:
    """Look at the photos of the `parts` that `hold_out` gave."""
    (training, val), classes = parts, len(data.classes)
    spec = _feature_spec(data, settings)
    maps: list[FeatureMaps | None] = [None, None]
    for index, part in enumerate(parts):
        if spec is not None:
            maps[index] = opened = open_features(
                part, spec, features, stages and stages("features")
            )
            spec = opened.spec
    detector = settings.detector if settings.task == "sgdet" else None
    detections, inputs = None, val
    if detector is not None:
        found, inputs = (
            detect(replace(part, classes=data.classes), detector, stages and stages("detecting"))
            for part in parts
        )
        detections = Scenes.of(found.graphs, classes, detected=True)
    seen = Scenes.of(inputs.graphs, classes, maps[1], detected=detector is not None)
    return Material(
        data,
        Scenes.of(training.graphs, classes, maps[0]),
        TrainingCounts.of(training),
        Validation(val.graphs, inputs.graphs, seen),
        detections,
        spec,
        detector and detector_name(detector),
    )


def _annotated(data: GraphDataset) -> GraphDataset:
    return data.take(np.flatnonzero([np.diff(graph.relations[:, :2]).any() for graph in data]))


def _feature_spec(data: GraphDataset, settings: Settings) -> FeatureSpec | None:
    available = settings.backbone == OWN or has_photos(data)
    asked_for = settings.pixels or "backbone" in settings.model_fields_set
    if settings.pixels is False or not (available or asked_for):
        return None
    if not available:
        raise SettingError(
            f"{data.path or 'The data'}: none of its photos is on disk. Name their folder with "
            "--images, or train from labels and boxes alone with --no-pixels."
        )
    return FeatureSpec(settings.backbone, settings.image_side)
