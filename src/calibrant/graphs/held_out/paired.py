"""A system's predictions beside the annotations, to score, calibrate or certify it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import tee
from typing import TYPE_CHECKING, Self

import numpy as np

from calibrant.arrays import Bools
from calibrant.calibration import Certificate
from calibrant.errors import DataError, SettingError, choose, warn
from calibrant.files import StrPath
from calibrant.graphs.data.containers import TASKS, GraphPrediction, SceneGraph
from calibrant.graphs.data.counts import TrainingCounts, image_digests
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.decisions import Decider
from calibrant.graphs.formats.pairing import in_vocabulary_of, pair_up, recognise_task
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.store import storable, write_model

if TYPE_CHECKING:
    from calibrant.graphs.vision.model_inputs import Run


@storable("system-calibrator")
@dataclass(eq=False)
class SystemCalibrator:
    """A decider that was fitted on another system's predictions, with that system's names."""

    classes: list[str]
    predicates: list[str]
    task: str
    decider: Decider = field(repr=False)

    def apply(self, predictions: Predictions, balance: float | None = None) -> Predictions:
        self.check(predictions)

        def decided() -> Iterator[GraphPrediction]:
            for item in predictions:
                raw = item if balance is None else item.undecided()
                yield self.decider.decide(raw, balance, predictions.task or self.task)

        return replace(predictions, read=decided)

    def check(self, predictions: Predictions) -> None:
        if (predictions.classes, predictions.predicates) != (self.classes, self.predicates):
            raise DataError(
                f"{predictions.path} has other classes or predicates than the calibrator was "
                "fitted on. Fit one for this system with `calibrant graphs calibrate`."
            )

    def save(self, path: StrPath) -> None:
        write_model(path, "triplets", self)


@dataclass
class PairedPredictions:
    """`raw()` yields each image's position in `truth` with its prediction, in the same ids."""

    truth: GraphDataset
    raw: Callable[[], Iterable[tuple[int, GraphPrediction]]]
    predicates: int  # how many of the truth's the system knows
    task: str
    detector: str | None = None
    decider: Decider | None = None
    from_file: bool = False

    @classmethod
    def of_run(cls, run: "Run") -> Self:
        predicates, decider = len(run.model.predicates), run.model.decider
        return cls(run.data, lambda: enumerate(run), predicates, run.task, run.detector, decider)

    @classmethod
    def of_predictions(
        cls,
        predictions: Predictions,
        truth: GraphDataset,
        task: str | None = None,
        train: GraphDataset | None = None,
        calibrator: SystemCalibrator | None = None,
    ) -> Self:
        """By default the task is the one that the file records, or that its objects show."""
        truth = in_vocabulary_of(predictions, truth)
        task = task or predictions.task
        if task != "sgdet":
            found = recognise_task(predictions, truth)
            task = task or found
            name = choose(TASKS, task, "task")
            if found == "sgdet" != task:
                raise DataError(
                    f"{predictions.path} does not keep the boxes of {truth.path} in their order, "
                    f"as {name} must. Use --task sgdet."
                )
        whole = predictions.whole_vocabulary
        predicates = len(predictions.predicates if whole else truth.predicates)
        decider = None
        if calibrator is not None:
            calibrator.check(predictions)
            decider = calibrator.decider
        elif train is not None:
            counts = TrainingCounts.of(train.with_vocabulary(truth.classes, truth.predicates))
            decider = Decider(counts.first(predicates) if whole else counts)
        raw = partial(pair_up, predictions, truth)
        return cls(truth, raw, predicates, task, decider=decider, from_file=True)

    def decide(self, raw: GraphPrediction, balance: float | None) -> GraphPrediction:
        """A file's own choices stand until a balance is asked for."""
        if self.from_file and balance is not None:
            return self.needed_decider().decide(raw.undecided(), balance, self.task)
        return self.decider.decide(raw, balance, self.task, self.detector) if self.decider else raw

    @property
    def setting(self) -> str:
        return TASKS[self.task] + (f" with {self.detector}" if self.detector else "")

    def calibrate(self, seed: int = 0) -> Decider:
        """Fit the decider's calibrator for this task and detector, on images new to the system."""
        decider = self.needed_decider()
        return decider.fit(*self._examples(self._new_images()), self.task, self.detector, seed)

    def certify(
        self, accuracy: float, level: float = 0.9, balance: float | None = None, seed: int = 0
    ) -> Certificate:
        """Certify on images that neither the system nor its calibrator has learned from.

        If the calibrator is missing, or knows most of these images, half of them go to fit one.
        """
        decider, usable = self.needed_decider(), self._new_images()
        old = decider.calibrator(self.task, self.detector)
        fresh = usable & ~np.isin(image_digests(self.truth), old.images if old else [])
        if old is None or fresh.sum() < usable.sum() / 2:
            fresh = usable & (np.random.default_rng(seed).permutation(len(usable)) % 2 == 0)
            reason = "has learned from these images" if old else "is missing for this setting"
            warn(f"The calibrator {reason}. Half of the images fit it, and half certify it.")
            decider.fit(*self._examples(usable & ~fresh), self.task, self.detector, seed)
            new = decider.calibrator(self.task, self.detector)
            if old and new:  # The promise does not rest on these, and the old fit had more images.
                new.confidence, new.balanced_confidence = old.confidence, old.balanced_confidence
                new.images = np.union1d(old.images, new.images)
        elif known := int((usable & ~fresh).sum()):
            warn(f"{known:,} images are left out, since the calibrator has learned from them.")
        return decider.certify(
            *self._examples(fresh), accuracy, level, self.task, self.detector, balance
        )

    def needed_decider(self) -> Decider:
        if self.decider is None:
            raise SettingError("This needs the system's training counts. Give its file as --train.")
        return self.decider

    def _new_images(self) -> Bools:
        if not any(len(graph.relations) for graph in self.truth):
            raise DataError(f"{self.truth.path}: no image has a relation. Give annotated images.")
        has_objects = np.array([len(graph.boxes) > 0 for graph in self.truth])
        seen = np.isin(image_digests(self.truth), self.needed_decider().counts.images)
        seen &= has_objects
        if seen.sum() == has_objects.sum():
            raise DataError(
                f"{self.truth.path}: the model was trained on these images, so its confidence in "
                "them says nothing of new ones. Give held-out images."
            )
        if seen.any():
            warn(f"{seen.sum():,} images are left out, since the model was trained on them.")
        return ~seen

    def _examples(self, wanted: Bools) -> tuple[Iterator[SceneGraph], Iterator[GraphPrediction]]:
        first, second = tee(item for item in self.raw() if wanted[item[0]])
        return (self.truth[index] for index, _ in first), (raw for _, raw in second)
