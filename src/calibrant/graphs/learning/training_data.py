"""Get the feature maps and detections that all runs on some data share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibrant.errors import SettingError, warn
from calibrant.files import StrPath, make_folder
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.decisions.origin import OWN_DETECTOR
from calibrant.graphs.learning.detection.fitting import learn_detector
from calibrant.graphs.learning.processes import from_the_first, rank_and_count, wait_for_everyone
from calibrant.graphs.learning.splits import Part, pictured
from calibrant.graphs.learning.study import Validation
from calibrant.graphs.settings import Settings
from calibrant.graphs.vision.detectors import (
    detect,
    detector_fingerprint,
    detector_name,
    is_detections_file,
)
from calibrant.graphs.vision.features import (
    FeatureMaps,
    FeatureSpec,
    open_features,
)
from calibrant.graphs.vision.learned_detector import LearnedDetector
from calibrant.progress import Stages, start_stage
from calibrant.store import digest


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


def _in_shares[T](cached_work: Callable[[GraphDataset], T], data: GraphDataset) -> T:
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
    present = pictured(part.data, spec.backbone)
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


def _feature_spec(data: GraphDataset, settings: Settings) -> FeatureSpec | None:
    available = pictured(data, settings.backbone).any()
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
    return FeatureSpec(settings.backbone, settings.image_side or _suited_side(data, settings))


def _suited_side(data: GraphDataset, settings: Settings) -> int:
    """Small photos hold no more than a small map shows, but a detector needs fine cells."""
    if settings.learns_detector:
        return 392
    return 224 if np.median([np.prod(graph.size) for graph in data]) < 280**2 else FeatureSpec.side
