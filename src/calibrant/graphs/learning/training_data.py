"""Check the data, split off validation images, and get features and detections for all runs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Ints
from calibrant.errors import DataError, SettingError
from calibrant.files import StrPath
from calibrant.graphs.data.checks import check_known_classes, check_training_data
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.learning.study import Validation
from calibrant.graphs.settings import Settings
from calibrant.graphs.vision.detectors import detect, detector_fingerprint, detector_name
from calibrant.graphs.vision.features import (
    OWN,
    FeatureSpec,
    has_photos,
    open_features,
)
from calibrant.progress import Stages, start_stage

MOST_VALIDATION_IMAGES = 5000


@dataclass(frozen=True)
class TrainingData:
    """All that a run learns from, made once for however many runs."""

    data: GraphDataset  # all of the training file
    scenes: Scenes
    counts: TrainingCounts  # of the images that are trained on
    validation: Validation
    detections: Scenes | None
    feature_spec: FeatureSpec | None
    detector: str | None
    detector_weights: str | None  # their fingerprint, unless the detections are a file's


def standard_splits(
    data: GraphDataset, val: GraphDataset | None
) -> tuple[GraphDataset, GraphDataset | None]:
    """Of a file that holds all of a data set's splits, never train on the test images."""
    if val is not None and "val" in val.splits:
        val = val.part("val")
    if "train" not in data.splits:
        return data, val
    return data.part("train"), data.part("val") if val is None and "val" in data.splits else val


class Part(NamedTuple):
    """Some images of a file. Detections may be numbered by their places in the whole of it."""

    whole: GraphDataset
    rows: Ints

    @property
    def data(self) -> GraphDataset:
        return self.whole.take(self.rows)


def hold_out(data: GraphDataset, val: GraphDataset | None, settings: Settings) -> tuple[Part, Part]:
    """Return the annotated images to train on and to validate on, in the training vocabulary."""
    check_training_data(data)
    rows = _annotated(data)
    if val is None:
        if len(rows) < 2:
            raise DataError(
                f"{data.path or 'The data'} has one annotated image, and training needs two: "
                "one to learn from and one to validate on. Add images."
            )
        held = round(settings.validation_share * len(rows))
        held = min(max(held, 1), len(rows) - 1, MOST_VALIDATION_IMAGES)
        rows = np.random.default_rng(0).permutation(rows)
        return Part(data, np.sort(rows[held:])), Part(data, np.sort(rows[:held]))
    if settings.task == "predcls":
        check_known_classes(val, data.classes)
    if not len(val_rows := _annotated(val)):
        raise DataError(
            f"{val.path or 'The validation data'} has no relation between two objects. "
            "Give annotated images, or leave it out to split some off the training file."
        )
    return Part(data, rows), Part(val.with_vocabulary(data.classes, data.predicates), val_rows)


def prepare(
    training: Part,
    val: Part,
    settings: Settings,
    features: StrPath | None = None,
    stages: Stages | None = None,
) -> TrainingData:
    """Get the feature maps and detections that the settings ask for."""
    data, classes = training.whole, len(training.whole.classes)
    spec, maps, val_maps = _feature_spec(data, settings), None, None
    if spec is not None:
        maps = open_features(training.data, spec, features, start_stage(stages, "Features"))
        spec = maps.spec
        val_maps = open_features(val.data, spec, features, start_stage(stages, "Features"))
    detector = settings.detector if settings.task == "sgdet" else None
    detections, inputs = None, val.data
    if detector is not None:
        found = detect(data, detector, start_stage(stages, "Detecting"))
        detections = Scenes.of(found.take(training.rows).graphs, classes, detected=True)
        if val.whole is not data:
            found = detect(val.whole, detector, start_stage(stages, "Detecting"))
        inputs = found.take(val.rows)
    seen = Scenes.of(inputs.graphs, classes, val_maps, detected=detector is not None)
    return TrainingData(
        data,
        Scenes.of(training.data.graphs, classes, maps),
        TrainingCounts.of(training.data),
        Validation(val.data.graphs, inputs.graphs, seen),
        detections,
        spec,
        detector and detector_name(detector),
        detector and detector_fingerprint(detector),
    )


def _annotated(data: GraphDataset) -> Ints:
    return np.flatnonzero([np.diff(graph.relations[:, :2]).any() for graph in data])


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
