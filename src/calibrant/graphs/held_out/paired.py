"""A system's predictions beside the annotations of the same images."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from calibrant.arrays import Bools
from calibrant.errors import DataError, SettingError, choose
from calibrant.graphs.data.checks import check_annotated, check_boxes
from calibrant.graphs.data.containers import TASKS, GraphPrediction, SceneGraph
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.decisions import Decider
from calibrant.graphs.decisions.origin import Origin
from calibrant.graphs.decisions.system_calibrator import SystemCalibrator
from calibrant.graphs.formats.pairing import in_vocabulary_of, pair_up, recognise_task
from calibrant.graphs.formats.prediction_file import Predictions


@dataclass
class PairedPredictions:
    """`raw()` yields each image's position in `truth` with its prediction, in the same ids."""

    truth: GraphDataset
    raw: Callable[[], Iterable[tuple[int, GraphPrediction]]]
    predicates: int  # how many of the truth's the system knows
    origin: Origin
    decider: Decider | None = None
    from_file: bool = False

    @classmethod
    def of_file(
        cls,
        predictions: Predictions,
        truth: GraphDataset,
        task: str | None = None,
        train: GraphDataset | None = None,
        calibrator: SystemCalibrator | None = None,
    ) -> Self:
        """By default the task is the one that the file records, or that its objects show."""
        check_annotated(truth)
        check_boxes(truth)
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
        return cls(truth, raw, predicates, Origin(task), decider, from_file=True)

    @cached_property
    def trained_on(self) -> Bools:
        """Mark the system's training images, and their near copies, as far as they are known."""
        if self.decider is None:
            return np.zeros(len(self.truth), bool)
        return self.decider.counts.images.knows(self.truth)

    def calibrated_on(self) -> Bools:
        """Mark the images that the calibrator for this origin knows."""
        fitted = self.decider.calibrator(self.origin) if self.decider else None
        return fitted.images.knows(self.truth) if fitted else np.zeros(len(self.truth), bool)

    def needed_decider(self) -> Decider:
        if self.decider is None:
            raise SettingError("This needs the system's training counts. Give its file as --train.")
        return self.decider

    def examples(self, wanted: Bools) -> Iterator[tuple[SceneGraph, GraphPrediction]]:
        return ((self.truth[index], raw) for index, raw in self.raw() if wanted[index])
