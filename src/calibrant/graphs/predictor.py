"""A trained scene graph model, as it is saved and used."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from calibrant.errors import SettingError, choose
from calibrant.files import StrPath
from calibrant.graphs.data.containers import TASKS, GraphPrediction
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.data.scenes import Maps, Scenes
from calibrant.graphs.decisions import Decider
from calibrant.graphs.decisions.adjustments import Adjustment
from calibrant.graphs.models import Ensemble
from calibrant.graphs.nn.inference import answer, as_prediction, chunks
from calibrant.graphs.settings import Settings
from calibrant.graphs.vision.features import FeatureSpec
from calibrant.graphs.vision.model_inputs import prepare_run
from calibrant.store import storable, write_model


@storable("graph-predictor")
@dataclass(eq=False)
class GraphPredictor:
    """What `train` returns and `calibrant.load` reads."""

    classes: list[str] = field(repr=False)
    predicates: list[str] = field(repr=False)
    networks: Ensemble = field(repr=False)
    adjustment: Adjustment | None = field(repr=False)
    decider: Decider = field(repr=False)
    feature_spec: FeatureSpec | None  # None without pixels
    detector: str | None

    @property
    def settings(self) -> Settings:
        return self.networks.settings

    @property
    def task(self) -> str:
        return self.settings.task

    @property
    def counts(self) -> TrainingCounts:
        return self.decider.counts

    def predict(
        self,
        data: GraphDataset,
        balance: float | None = None,
        *,
        detector: StrPath | None = None,
        features: StrPath | None = None,
    ) -> Iterator[GraphPrediction]:
        """Yield a prediction for each image, with a predicate and a confidence for every pair.

        Names are matched to the model's, and the predictions have the model's ids. With a
        `detector`, which an SGDet model needs, its boxes take the place of those in `data`.
        """
        return prepare_run(self, data, detector=detector, features=features).decided(balance)

    def probabilities(
        self, data: GraphDataset, task: str | None = None, maps: Maps | None = None
    ) -> Iterator[GraphPrediction]:
        """Yield the networks' own predictions, for data that is in the model's vocabulary.

        For the task "sgdet", the objects of `data` are a detector's. A PredCls model takes their
        labels as they are, and the others decide for themselves.
        """
        task = task or self.task
        name = choose(TASKS, task, "task")
        if task != "sgdet" and (task == "predcls") != (self.task == "predcls"):
            raise SettingError(
                f"This model was trained for {TASKS[self.task]}, and cannot do {name}. "
                f"Train one with --task {task}."
            )
        if self.feature_spec is not None and maps is None:
            raise SettingError("This model looks at pixels. Give it maps from `open_features`.")
        return self._probabilities(data, task, maps if self.feature_spec else None)

    def _probabilities(
        self, data: GraphDataset, task: str, maps: Maps | None
    ) -> Iterator[GraphPrediction]:
        for images in chunks([len(graph.boxes) for graph in data]):
            graphs = [data[image] for image in images]
            scenes = Scenes.of(graphs, len(self.classes), maps, task == self.task == "sgdet")
            answers = answer(self.networks, replace(scenes, map_rows=images))
            for graph, found in zip(graphs, answers, strict=True):
                prediction = as_prediction(graph, found)
                yield self.adjustment(prediction) if self.adjustment else prediction

    def save(self, path: StrPath) -> None:
        write_model(path, "graphs", self)
