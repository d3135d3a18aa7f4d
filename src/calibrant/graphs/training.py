"""Train a scene graph model."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch

from calibrant.errors import DataError
from calibrant.files import StrPath, make_folder
from calibrant.graphs.data.containers import TASKS
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.decisions import Decider
from calibrant.graphs.decisions.balance import suited_added_count
from calibrant.graphs.learning.flips import find_opposites
from calibrant.graphs.learning.processes import is_first_process, wait_for_everyone
from calibrant.graphs.learning.splits import hold_out, standard_splits
from calibrant.graphs.learning.study import Study
from calibrant.graphs.learning.training_data import TrainingData, prepare
from calibrant.graphs.methods import method_named, resolve
from calibrant.graphs.models import Ensemble
from calibrant.graphs.predictor import GraphPredictor
from calibrant.graphs.settings import Settings
from calibrant.learning.checkpoints import claimed, clear_folder
from calibrant.pretrained.devices import threads
from calibrant.progress import Stages

FEWEST_STEPS = 300

type Data = GraphDataset | Sequence[GraphDataset]


@dataclass
class TrainedModel:
    model: GraphPredictor
    epochs: list[int]  # the one chosen, for each network
    seconds: float  # with those of any runs that checkpoints had kept

    def describe(self) -> str:
        settings = self.model.settings
        seen = "labels and boxes" if self.model.feature_spec is None else "photos"
        seen += ", with its own detector" if self.model.learned_detector else ""
        return (
            f"Trained {settings.model} with {settings.method} for {TASKS[settings.task]}, "
            f"on {seen}, in {self.seconds:.0f} s. Kept epoch {', '.join(map(str, self.epochs))} "
            f"of {settings.epochs}."
        )


def train(
    data: Data,
    val: GraphDataset | None = None,
    settings: Settings | None = None,
    *,
    checkpoints: StrPath | None = None,
    features: StrPath | None = None,
    stages: Stages | None = None,
    **overrides: object,
) -> GraphPredictor:
    """Train on `data`, and choose the epoch on `val` or on images that are split off.

    Args:
        data: A data set, or several to join. Not every image needs a photo.
        settings: How to train. Any setting may also be given by name, as in `method="coc"`.
        checkpoints: A folder from which an interrupted run goes on. Finished runs stay in it.
        features: The folder of feature maps, if not the default cache.
        stages: Given the name of a stage, returns a function of (done, total) to show its progress.
    """
    given = Settings.of((settings or Settings()).given(), overrides)
    prepared = prepare_runs(data, val, [given], features, stages, checkpoints)
    return train_on(prepared, given, checkpoints, stages).model


def train_to_file(
    path: StrPath,
    data: Data,
    val: GraphDataset | None,
    settings: Settings,
    features: StrPath | None = None,
    stages: Stages | None = None,
) -> TrainedModel:
    """Train and save. Until the file is written, checkpoints beside it let a second try go on."""
    checkpoints = Path(f"{Path(path)}.checkpoints")
    with claimed(checkpoints, path) if is_first_process() else nullcontext():
        started = time.perf_counter()
        prepared = prepare_runs(data, val, [settings], features, stages, checkpoints)
        preparing = time.perf_counter() - started
        trained = train_on(prepared, settings, checkpoints, stages)
        trained.seconds += preparing
        if is_first_process():
            trained.model.save(path)
            clear_folder(checkpoints)
    return trained


def prepare_runs(
    data: Data,
    val: GraphDataset | None,
    runs: list[Settings],
    features: StrPath | None = None,
    stages: Stages | None = None,
    checkpoints: StrPath | None = None,
) -> TrainingData:
    """Refuse any of the runs that cannot be done, then prepare what they all share."""
    resolved = [resolve(settings) for settings in runs]
    data, val = standard_splits([data] if isinstance(data, GraphDataset) else data, val)
    training, held = hold_out(data, val, resolved[0])
    counts = torch.from_numpy(TrainingCounts.of(training.data).predicate_counts).float()
    for settings in resolved:
        method, annotated = method_named(settings.method), int(counts.count_nonzero())
        if annotated < method.fewest_predicates:
            raise DataError(
                f"{settings.method} needs {method.fewest_predicates} predicates or more, and "
                f"{data.path or 'the data'} has {annotated} to train on. Choose another method."
            )
        if method.check:
            method.check(counts)
    prepared = prepare(training, held, resolved[0], features, stages, checkpoints)
    wait_for_everyone()  # Training's own steps have no patience with a latecomer.
    return prepared


def train_on(
    prepared: TrainingData,
    given: Settings,
    checkpoints: StrPath | None = None,
    stages: Stages | None = None,
) -> TrainedModel:
    started, data, scenes = time.perf_counter(), prepared.data, prepared.scenes
    settings = _suited_to(prepared, given)
    method = method_named(settings.method)
    study = Study(
        settings,
        scenes,
        data.predicates,
        prepared.counts,
        prepared.validation,
        prepared.detections,
        find_opposites(scenes, data.classes, data.predicates) if settings.flips else None,
        None if checkpoints is None else make_folder(checkpoints),
        stages,
    )
    added = suited_added_count(prepared.counts.predicate_counts, settings.task)
    decider = Decider(prepared.counts, settings.balance, added_count=added)
    with threads(settings.threads):
        networks = study.networks(method)
        adjustment = method.adjust(study, networks) if method.adjust else None
        sets = study.predicate_sets(networks) if settings.predicate_sets else None
        if method.calibrated:
            truth, predictions = study.validation.truth, study.validation.predict(networks, sets)
            detector, weights = prepared.detector, prepared.detector_weights
            decider.fit(truth, predictions, settings.task, detector, settings.seed, weights)
    model = GraphPredictor(
        classes=data.classes,
        predicates=data.predicates,
        networks=Ensemble(settings, networks, sets),
        adjustment=adjustment,
        decider=decider,
        feature_spec=prepared.feature_spec,
        detector=prepared.detector,
        learned_detector=prepared.learned_detector,
    )
    seconds = time.perf_counter() - started + sum(run.earlier_seconds for run in study.runs)
    return TrainedModel(model, [run.epoch for run in study.runs[-len(networks) :]], seconds)


def _suited_to(prepared: TrainingData, given: Settings) -> Settings:
    """Fit what was not given to the data: more epochs if it is small, fewer networks if costly."""
    settings = resolve(given)
    steps = -(-len(prepared.scenes) // settings.batch_size)
    suited: dict[str, object] = {"epochs": max(settings.epochs, FEWEST_STEPS // steps)}
    if settings.head == "none" and settings.labels_given:
        suited["epochs"] = 1  # There is nothing to learn.
    if settings.select_by == "nll" and settings.task != "predcls":
        suited["select_by"] = "R@100"  # NLL takes no notice of wrong objects.
        if settings.learns_detector:  # Judging would take longer than training.
            suited["select_by"] = "last"
    if prepared.feature_spec is not None and not settings.blind_networks:
        suited["members"] = min(settings.members, 2)
    return Settings.of(settings.given(), suited, given.given())
