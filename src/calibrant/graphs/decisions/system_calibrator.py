"""Confidences for the predictions of a system that is not ours."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from calibrant.errors import DataError
from calibrant.files import StrPath
from calibrant.graphs.data.containers import TASKS, GraphPrediction
from calibrant.graphs.decisions.decider import Decider
from calibrant.graphs.decisions.origin import Origin
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.store import fields, storable, write_model


@storable("system-calibrator")
@dataclass(eq=False)
class SystemCalibrator:
    """A decider that was fitted on another system's predictions, with that system's names."""

    classes: list[str]
    predicates: list[str]
    task: str
    decider: Decider = field(repr=False)

    stored = fields.declare(
        classes=fields.list_of(str),
        predicates=fields.list_of(str, "predicates"),
        task=fields.one_of(*TASKS),
        decider=fields.nested(Decider, "predicates"),
    )

    @property
    def origin(self) -> Origin:
        return Origin(self.task)

    def apply(self, predictions: Predictions, balance: float | None = None) -> Predictions:
        self.check(predictions)
        rule = self.decider.rule(Origin(predictions.task or self.task), balance)

        def decided() -> Iterator[GraphPrediction]:
            return (rule(item if balance is None else item.undecided()) for item in predictions)

        return replace(predictions, read=decided)

    def check(self, predictions: Predictions) -> None:
        if (predictions.classes, predictions.predicates) != (self.classes, self.predicates):
            raise DataError(
                f"{predictions.path} has other classes or predicates than the calibrator was "
                "fitted on. Fit one for this system with `calibrant graphs calibrate`."
            )

    def save(self, path: StrPath) -> None:
        write_model(path, "triplets", self)
