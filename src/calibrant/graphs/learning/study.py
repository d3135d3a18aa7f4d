"""One training run's data and settings, and the seams at which a method changes the run."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from calibrant.arrays import Ints
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.decisions.adjustments import Adjustment
from calibrant.graphs.learning.detection.mistakes import Mistakes
from calibrant.graphs.learning.flips import mirrored
from calibrant.graphs.learning.loop import TrainedWeights, TrainingJob, fit
from calibrant.graphs.learning.processes import from_everyone, rank_and_count
from calibrant.graphs.learning.proposals import with_proposals
from calibrant.graphs.learning.set_fitting import fit_sets, with_matches
from calibrant.graphs.metrics.evaluation import evaluate
from calibrant.graphs.models import build_network
from calibrant.graphs.nn.inference import answer, as_prediction, chunks
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.objective import Objective
from calibrant.graphs.nn.predicate_sets import PredicateSets
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings
from calibrant.learning.checkpoints import Checkpoint
from calibrant.progress import Stages, start_stage

_NO_PART_IN_TRAINING = {"method", "members", "balance", "checkpoint_steps", "detector"}
_NO_PART_IN_TRAINING |= {"pixels", "predicate_sets"}  # The scenes show whether they have maps.


@dataclass(frozen=True)
class Method:
    """A way to train, as the parts in which it differs from plain cross-entropy."""

    defaults: Mapping[str, object] = field(default_factory=dict)  # settings, such as the head
    relabel: Callable[[Study], Scenes] | None = None  # once, before training
    sample: Callable[[Scenes, np.random.Generator], Scenes] | None = None  # for each epoch
    objective: Callable[[Study], Objective] | None = None
    # After training, this fits what is done to the networks' probabilities.
    adjust: Callable[[Study, Sequence[RelationNetwork]], Adjustment] | None = None
    calibrated: bool = False  # whether the triplet calibrator is fitted
    fewest_predicates: int = 1
    check: Callable[[Tensor], None] | None = None  # refuses predicate counts that will not do

    @property
    def changes_training(self) -> bool:
        return any([self.relabel, self.sample, self.objective])


@dataclass(frozen=True)
class Validation:
    truth: Sequence[SceneGraph]
    inputs: Sequence[SceneGraph]  # the same, or else their detections
    scenes: Scenes  # of the inputs

    @cached_property
    def fingerprint(self) -> str:
        return self.scenes.fingerprint() + Scenes.of(self.truth, self.scenes.classes).fingerprint()

    def predict(
        self, networks: Sequence[RelationNetwork], sets: PredicateSets | None = None
    ) -> Iterator[GraphPrediction]:
        """Under torchrun, the processes share the work and each gets every prediction."""
        rank, processes = rank_and_count()
        for images in chunks(self.scenes.sizes):
            mine = np.array_split(images, processes)[rank]
            found = answer(networks, self.scenes.take(mine), sets) if len(mine) else []
            for image, one in zip(images, chain(*from_everyone(found)), strict=True):
                yield as_prediction(self.inputs[image], one)


@dataclass(frozen=True)
class Study:
    """What the parts of a method may look at."""

    settings: Settings
    scenes: Scenes  # the training images, as annotated
    predicates: Sequence[str]
    counts: TrainingCounts  # of their annotations, with public ids
    validation: Validation
    detections: Scenes | None = None  # of the training images, for SGDet
    opposites: Ints | None = None  # each predicate's mirror image, if flips are safe
    folder: Path | None = None  # of checkpoints
    stages: Stages | None = None
    runs: list[TrainedWeights] = field(default_factory=list)  # all so far, a tutor's too

    @property
    def predicate_counts(self) -> Tensor:
        """The training count of each predicate, without background."""
        return torch.from_numpy(self.counts.predicate_counts).float()

    @cached_property
    def schema(self) -> Schema:
        maps, predicates = self.scenes.maps, len(self.counts.predicate_counts) + 1
        rows = [self.scenes.triplets]
        if self.settings.frequency_bias == "table":
            for images in chunks(self.scenes.sizes):
                rows.append(_background_rows(self.scenes.take(images)))
        counts = torch.from_numpy(_count_rows(np.vstack(rows)))
        words = shared_words(self.predicates) if self.settings.shared_words else None
        return Schema(self.scenes.classes, predicates, maps.channels if maps else 0, counts, words)

    def networks(self, method: Method) -> list[RelationNetwork]:
        """Train the method's networks, or read them from their checkpoints."""
        study = self._without_maps() if self.settings.blind_networks else self
        study = replace(study, scenes=method.relabel(study)) if method.relabel else study
        return [study._network(method, member) for member in range(self.settings.members)]

    def predicate_sets(self, networks: Sequence[RelationNetwork]) -> PredicateSets:
        """Fit the second stage for trained networks."""
        held, task = self.validation, self.settings.task
        matched = with_matches(held.scenes, held.truth, held.predict(networks), task)
        return fit_sets(networks, self._taught_scenes(), matched)

    def tutor(self, method: Method | None = None) -> RelationNetwork:
        """A PredCls network for a method to learn from: by default the cross-entropy baseline."""
        truth = self.validation.truth
        seen = self.validation.scenes
        scenes = replace(Scenes.of(truth, seen.classes, seen.maps), map_rows=seen.map_rows)
        return replace(
            self,
            settings=self.settings.model_copy(update={"task": "predcls", "members": 1}),
            validation=Validation(truth, truth, scenes),
            detections=None,
        ).networks(method or Method())[0]

    def _without_maps(self) -> Study:
        held = replace(self.validation, scenes=replace(self.validation.scenes, maps=None))
        return replace(self, scenes=replace(self.scenes, maps=None), validation=held)

    def _taught_scenes(self) -> Scenes:
        rng, found = np.random.default_rng(self.settings.seed), self.detections
        return self.scenes if found is None else with_proposals(self.scenes, found, rng)

    def _network(self, method: Method, member: int) -> RelationNetwork:
        settings, scenes = self.settings, self._taught_scenes()
        opposites = self.opposites if scenes.maps is None else None  # Maps cannot be mirrored.
        held = self.validation
        mistakes = Mistakes.of(held.truth, held.inputs) if settings.learns_detector else None

        def draw_epoch(rng: np.random.Generator) -> Scenes:
            drawn = method.sample(scenes, rng) if method.sample else scenes
            drawn = mistakes(drawn, rng) if mistakes else drawn
            return drawn if opposites is None else mirrored(drawn, opposites, rng)

        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(settings.seed)
            objective = method.objective(self) if method.objective else Objective()
        job = TrainingJob(
            settings,
            seed=(settings.seed, member),
            build=lambda: build_network(settings, self.schema),
            objective=objective,
            draw_epoch=draw_epoch,
            judge=None if settings.select_by == "last" else self._judge,
            checkpoint=self._checkpoint(method, member, scenes),
            progress=start_stage(self.stages, f"Network {member + 1} of {settings.members}"),
        )
        self.runs.append(fit(job))
        return build_network(settings, self.schema, self.runs[-1].weights)

    def _checkpoint(self, method: Method, member: int, scenes: Scenes) -> Checkpoint:
        """A method that only adjusts scores afterwards gets the baseline's own checkpoint."""
        parts = filter(None, (method.sample, method.objective))
        return Checkpoint(
            self.folder,
            self.settings.model_dump(exclude=_NO_PART_IN_TRAINING),
            [f"{part.__module__}.{part.__qualname__}" for part in parts],
            self.opposites is not None and self.opposites.tolist(),
            self.settings.shared_words and list(self.predicates),
            member,
            scenes.fingerprint(),
            self.validation.fingerprint,
        )

    def _judge(self, network: RelationNetwork) -> float:
        task, key = self.settings.task, self.settings.select_by
        metrics = evaluate(self.validation.truth, self.validation.predict([network]), task)
        return -metrics.get("nll", 0) if key == "nll" else metrics[key]


def shared_words(predicates: Sequence[str]) -> Tensor:
    """Mark the words of each predicate, background first, that some other predicate has too."""
    own = [set(re.findall(r"[^\W_]+", name.lower())) for name in ["", *predicates]]
    shared = sorted(word for word, uses in Counter(chain(*own)).items() if uses > 1)
    return torch.tensor([[word in words for word in shared] for words in own], dtype=torch.float32)


def _background_rows(scenes: Scenes) -> Ints:
    """Neural Motifs counts the pairs that overlap as background, or all where none does."""
    pairs = scenes.all_pairs()
    touching, images = scenes.touching(pairs), scenes.images_of(pairs[:, 0])
    pairs = pairs[touching | (np.bincount(images, touching, len(scenes)) == 0)[images]]
    return np.column_stack([scenes.labels[pairs], np.zeros(len(pairs), np.int64)])


def _count_rows(rows: Ints) -> Ints:
    sizes = rows.max(0) + 1
    keys, counts = np.unique(np.ravel_multi_index(tuple(rows.T), sizes), return_counts=True)
    return np.column_stack([*np.unravel_index(keys, sizes), counts])
