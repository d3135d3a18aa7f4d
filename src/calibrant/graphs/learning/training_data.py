"""Check the data, split off validation images, and get features and detections for all runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from calibrant.arrays import Bools, Ints
from calibrant.errors import DataError, SettingError, warn
from calibrant.files import StrPath, make_folder
from calibrant.graphs.data.checks import check_boxes, check_known_classes, check_training_data
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.data.joining import join
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.decisions.origin import OWN_DETECTOR
from calibrant.graphs.learning.detection.fitting import learn_detector
from calibrant.graphs.learning.processes import from_the_first, rank_and_count, wait_for_everyone
from calibrant.graphs.learning.study import Validation
from calibrant.graphs.settings import Settings
from calibrant.graphs.vision.detectors import (
    detect,
    detector_fingerprint,
    detector_name,
    is_detections_file,
)
from calibrant.graphs.vision.features import (
    OWN,
    FeatureMaps,
    FeatureSpec,
    has_photos,
    open_features,
)
from calibrant.graphs.vision.learned_detector import LearnedDetector
from calibrant.progress import Stages, start_stage
from calibrant.store import digest

MOST_VALIDATION_IMAGES = 5000

T = TypeVar("T")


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
    learned_detector: LearnedDetector | None


def standard_splits(
    files: Sequence[GraphDataset], val: GraphDataset | None
) -> tuple[GraphDataset, GraphDataset | None]:
    """Join the files. Of one that holds all of a data set's splits, never take the test images."""
    if not files:
        raise DataError("There is nothing to train on. Give a data set.")
    own = [data.part("val") for data in files if {"train", "val"} <= data.splits.keys()]
    if val is not None:
        own = [val.part("val")]
    return join([data.part("train") for data in files]), join(own) if own else None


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
        fit = _fit_to_validate(data, settings)
        if len(fit) < 2:
            what = "image with a photo" if settings.learns_detector else "image"
            raise DataError(
                f"{data.path or 'The data'} has one annotated {what}, and training needs two: "
                "one to learn from and one to validate on. Add images."
            )
        count = round(settings.validation_share * len(fit))
        count = min(max(count, 1), len(fit) - 1, MOST_VALIDATION_IMAGES)
        held = np.sort(np.random.default_rng(0).permutation(fit)[:count])
        return Part(data, np.setdiff1d(rows, held)), Part(data, held)
    check_boxes(val)
    if settings.task == "predcls":
        check_known_classes(val, data.classes)
    if not len(_annotated(val)):
        raise DataError(
            f"{val.path or 'The validation data'} has no relation between two objects. "
            "Give annotated images, or leave it out to split some off the training file."
        )
    val = val.with_vocabulary(data.classes, data.predicates)
    return Part(data, rows), Part(val, _fit_to_validate(val, settings))


def prepare(
    training: Part,
    val: Part,
    settings: Settings,
    features: StrPath | None = None,
    stages: Stages | None = None,
    checkpoints: StrPath | None = None,
) -> TrainingData:
    """Get the feature maps and detections that the settings ask for, or learn the detector."""
    data, classes = training.whole, len(training.whole.classes)
    held = val.rows if val.whole is data else val.rows[:0]
    # A photo with a box teaches the detector, even if it has no relation.
    boxed = np.setdiff1d(np.flatnonzero([len(graph.boxes) for graph in data]), held)
    spec, maps, val_maps = _feature_spec(data, settings), None, None
    if spec is not None:
        needed = np.union1d(boxed if settings.learns_detector else training.rows, held)
        whole = _open_maps(Part(data, needed), spec, features, stages)
        spec, maps = whole.spec, whole.take(training.rows)
        val_maps = (whole if len(held) else _open_maps(val, spec, features, stages)).take(val.rows)
    detections, inputs, learned, name, weights = None, val.data, None, None, None
    if settings.learns_detector:
        assert val_maps is not None
        taught = boxed[whole.present[boxed]]
        scenes = Scenes.of(data.take(taught).graphs, classes, whole.take(taught))
        folder = None if checkpoints is None else make_folder(checkpoints)
        progress = start_stage(stages, "Detector")
        learned = from_the_first(partial(learn_detector, scenes, settings, folder, progress))
        inputs = learned.detect(val.data, val_maps, start_stage(stages, "Detecting"))
        name, weights = OWN_DETECTOR, digest(learned)
    elif settings.task == "sgdet" and (detector := settings.detector):
        found = _detect(data, detector, stages)
        detections = Scenes.of(found.take(training.rows).graphs, classes, detected=True)
        if val.whole is not data:
            found = _detect(val.whole, detector, stages)
        inputs = found.take(val.rows)
        name, weights = detector_name(detector), detector_fingerprint(detector)
    seen = Scenes.of(inputs.graphs, classes, val_maps, detected=detections is not None)
    return TrainingData(
        data,
        Scenes.of(training.data.graphs, classes, maps),
        TrainingCounts.of(training.data),
        Validation(val.data.graphs, inputs.graphs, seen),
        detections,
        spec,
        name,
        weights,
        learned,
    )


def _in_shares(cached_work: Callable[[GraphDataset], T], data: GraphDataset) -> T:
    """Under torchrun, each process first fills the cache for its share of the images."""
    rank, processes = rank_and_count()
    if processes > 1:
        wait_for_everyone()
        share = data.take(range(rank, len(data), processes))
        _held = cached_work(share) if len(share) else None  # The cache keeps what is in use.
        wait_for_everyone()
    return cached_work(data)


def _detect(data: GraphDataset, detector: str, stages: Stages | None) -> GraphDataset:
    work = partial(detect, source=detector, progress=start_stage(stages, "Detecting"))
    return work(data) if is_detections_file(detector) else _in_shares(work, data)


def _open_maps(
    part: Part, spec: FeatureSpec, features: StrPath | None, stages: Stages | None
) -> FeatureMaps:
    """Return a map for each image of the whole file. Only the part's photos are looked at."""
    data = part.whole
    present = _pictured(part.data, spec.backbone)
    present |= not present.any()  # The error then names a missing photo.
    rows, missing = part.rows[present], part.rows[~present]
    progress = start_stage(stages, "Features")
    maps = _in_shares(lambda some: open_features(some, spec, features, progress), data.take(rows))
    if len(missing):
        warn(
            f"{len(missing):,} of {len(present):,} images have no photo on disk, and count only by "
            f"their labels and boxes. The first is {data.place(missing[0])}."
        )
    return maps.among(np.isin(np.arange(len(data)), rows))


def _fit_to_validate(data: GraphDataset, settings: Settings) -> Ints:
    """A learned detector can be judged only on photos."""
    rows = _annotated(data)
    if not settings.learns_detector:
        return rows
    if settings.pixels is False:
        raise SettingError("A detector learns from photos. Drop --no-pixels, or give --detector.")
    if not len(rows := rows[_pictured(data, settings.backbone)[rows]]):
        raise SettingError(
            f"{data.path or 'The data'}: no annotated image has its photo on disk, and SGDet "
            "needs photos for its detector. Name their folder with --images, or give --detector."
        )
    return rows


def _pictured(data: GraphDataset, backbone: str) -> Bools:
    return np.ones(len(data), bool) if backbone == OWN else has_photos(data)


def _annotated(data: GraphDataset) -> Ints:
    return np.flatnonzero([np.diff(graph.relations[:, :2]).any() for graph in data])


def _feature_spec(data: GraphDataset, settings: Settings) -> FeatureSpec | None:
    available = _pictured(data, settings.backbone).any()
    asked_for = (
        settings.pixels or settings.learns_detector or "backbone" in settings.model_fields_set
    )
    if settings.pixels is False or not (available or asked_for):
        return None
    if not available:
        raise SettingError(
            f"{data.path or 'The data'}: none of its photos is on disk. Name their folder with "
            "--images, or train from labels and boxes alone with --no-pixels."
        )
    # Small photos hold no more than a small map shows, but a detector needs fine cells.
    small = np.median([np.prod(graph.size) for graph in data]) < 280**2
    usual = 224 if small and not settings.learns_detector else FeatureSpec.side
    return FeatureSpec(settings.backbone, settings.image_side or usual)
