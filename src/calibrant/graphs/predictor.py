"""A trained scene graph model, as it is saved and used."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, repeat
from typing import Unpack

from calibrant.calibration.checks import check_fraction
from calibrant.errors import SettingError, choose
from calibrant.files import StrPath
from calibrant.graphs.data.checks import check_annotated, check_boxes, check_known_classes
from calibrant.graphs.data.containers import TASKS, GraphPrediction
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.data.photo_graphs import PhotoGraph
from calibrant.graphs.data.scenes import Maps, Scenes
from calibrant.graphs.decisions import Decider
from calibrant.graphs.decisions.adjustments import Adjustment
from calibrant.graphs.decisions.origin import OWN_DETECTOR, Origin
from calibrant.graphs.decisions.rule import Rule
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.formats.prediction_jsonl import record_of
from calibrant.graphs.held_out import certifying
from calibrant.graphs.held_out.evaluating import GraphEvaluation, evaluate_paired
from calibrant.graphs.held_out.paired import PairedPredictions
from calibrant.graphs.models import Ensemble
from calibrant.graphs.nn.inference import answer, as_prediction, chunks
from calibrant.graphs.settings import Settings
from calibrant.graphs.short_lists import short_list
from calibrant.graphs.vision.detectors import detect, detector_fingerprint, detector_name
from calibrant.graphs.vision.features import FeatureSpec, open_features
from calibrant.graphs.vision.learned_detector import LearnedDetector
from calibrant.graphs.vision.model_inputs import (
    Detections,
    InputOptions,
    ModelInputs,
    trusted_detections,
)
from calibrant.graphs.vision.photo_sets import GivenPhoto, PhotosAtHand
from calibrant.progress import start_stage
from calibrant.promises import Attempt, Promises
from calibrant.store import digest, fields, storable, write_model
from calibrant.store.registry import name_of

_PHOTOS_AT_ONCE = 32


@storable("graph-predictor")
@dataclass(eq=False)
class GraphPredictor:
    """What `train` returns and `calibrant.load` reads.

    Its methods match names to the model's own, and take the `InputOptions` by name: `task`,
    `detector`, `class_map`, `features` and `stages`. Only `calibrate` and `certify` change it.
    """

    classes: list[str] = field(repr=False)
    predicates: list[str] = field(repr=False)
    networks: Ensemble = field(repr=False)
    adjustment: Adjustment | None = field(repr=False)
    decider: Decider = field(repr=False)
    feature_spec: FeatureSpec | None  # None without pixels
    detector: str | None
    lowest_trusted_score: float = field(default=0.5, repr=False)  # of a detection, in PredCls
    learned_detector: LearnedDetector | None = field(default=None, repr=False)

    stored = fields.declare(
        classes=fields.list_of(str, "classes"),
        predicates=fields.list_of(str, "predicates"),
        networks=fields.nested(Ensemble, "classes", "predicates"),
        adjustment=fields.nested(object, "classes", "predicates"),
        decider=fields.nested(Decider, "predicates"),
        feature_spec=FeatureSpec | None,
        detector=str | None,
        lowest_trusted_score=fields.number(0, 1),
        learned_detector=fields.nested(LearnedDetector, "classes") | None,
    )

    @property
    def settings(self) -> Settings:
        return self.networks.settings

    @property
    def task(self) -> str:
        return self.settings.task

    @property
    def counts(self) -> TrainingCounts:
        return self.decider.counts

    @property
    def promises(self) -> Promises:
        return self.decider.promises

    def predict(
        self,
        data: GraphDataset,
        balance: float | None = None,
        *,
        rel_nms: bool = False,
        **options: Unpack[InputOptions],
    ) -> Iterator[GraphPrediction]:
        """Yield a prediction for each image, in the model's ids, with a predicate for every pair.

        It has `confidence` if the model is calibrated for this task and detector, and `accepted`
        if a promise holds. A `detector`'s boxes take the place of those in `data`. Objects that
        have scores are taken to be some detector's, unless a `task` is named.
        """
        inputs = self.prepare(data, annotated=False, **options)
        return map(self.rule(inputs, balance, rel_nms), self.raw_predictions(inputs))

    def predict_photos(
        self,
        photos: GivenPhoto | Iterable[GivenPhoto],
        balance: float | None = None,
        *,
        top: int | None = None,
        names: Iterable[str | None] | None = None,
        **options: Unpack[InputOptions],
    ) -> Iterator[PhotoGraph]:
        """Yield each photo's short list of named triplets, or else its best `top`.

        A photo is a path, a PIL image or the bytes of a file. `names` go into the results and into
        errors. Nothing is cached.
        """
        options = self.options_for_photos(options)
        photos = [photos] if isinstance(photos, str | bytes) else photos
        photos = photos if isinstance(photos, Iterable) else [photos]
        named = zip(photos, repeat(None) if names is None else names, strict=names is not None)
        done = 0
        while some := list(islice(named, _PHOTOS_AT_ONCE)):
            inputs = self.prepare(PhotosAtHand.of(some, done), annotated=False, **options)
            vocabulary = Predictions(lambda: iter(()), inputs.objects.classes, self.predicates)
            for decided in map(self.rule(inputs, balance), self.raw_predictions(inputs)):
                yield PhotoGraph.of(record_of(short_list(decided, top), vocabulary))
            done += len(some)

    def evaluate(
        self,
        data: GraphDataset,
        balance: float | None = None,
        *,
        rel_nms: bool = False,
        curve: Sequence[float] = (),
        **options: Unpack[InputOptions],
    ) -> GraphEvaluation:
        """Measure recall and calibration, also at the balances of `curve`, and check a promise."""
        return evaluate_paired(self._paired(data, options), balance, rel_nms, curve)

    def calibrate(
        self, data: GraphDataset, *, seed: int = 0, **options: Unpack[InputOptions]
    ) -> Origin:
        """Fit `confidence` on held-out images, and return the task and detector that it is for."""
        certifying.calibrate(paired := self._paired(data, options), seed)
        return paired.origin

    def certify(
        self,
        data: GraphDataset,
        accuracy: float,
        level: float = 0.9,
        balance: float | None = None,
        *,
        seed: int = 0,
        **options: Unpack[InputOptions],
    ) -> Attempt:
        """Try, on held-out images, for a promise that `accuracy` of accepted triplets are right.

        If that fails, an earlier promise stays as it was, unless these images disprove it.
        """
        check_fraction(accuracy, "accuracy")
        check_fraction(level, "level")
        return certifying.certify(self._paired(data, options), accuracy, level, balance, seed)

    def save(self, path: StrPath) -> None:
        write_model(path, "graphs", self)

    def options_for_photos(self, options: InputOptions) -> InputOptions:
        """Bare photos have no boxes, so some detector must find them."""
        if not (options.get("detector") or self.task == "sgdet"):
            raise SettingError(
                "Photos need a detector. Train a model with --task sgdet, which learns its own, "
                "or add --detector facebook/detr-resnet-50."
            )
        if options.get("task") not in (None, "sgdet"):
            raise SettingError("Photos have no boxes, so their task is sgdet. Leave out --task.")
        return {**options, "task": "sgdet"}

    def source_of_objects(
        self, data: GraphDataset, annotated: bool, options: InputOptions
    ) -> tuple[str, Detections | LearnedDetector | None]:
        """Return the task and the detector. An SGDet model by default uses its own."""
        task = options.get("task")
        detector: Detections | LearnedDetector | None = options.get("detector")
        if not (annotated or task or detector) and any(g.label_scores is not None for g in data):
            return "sgdet", data
        task = task or (self.task if detector is None else "sgdet")
        self._check_task(task)
        if task == "sgdet":
            detector = detector or self.learned_detector or self.settings.detector
        if (task == "sgdet") != (detector is not None):
            raise SettingError(
                "The task sgdet needs --detector, such as facebook/detr-resnet-50 or a detections "
                "file, and the other tasks take none."
            )
        return task, detector

    def prepare(
        self, data: GraphDataset, annotated: bool = True, **options: Unpack[InputOptions]
    ) -> ModelInputs:
        """Give the images the model's ids, and detect objects and compute maps where needed."""
        if unknown := options.keys() - InputOptions.__optional_keys__:
            raise TypeError(f"Unknown options: {', '.join(sorted(unknown))}.")
        task, detector = self.source_of_objects(data, annotated, options)
        stages = options.get("stages")
        check_boxes(data)
        if task == "predcls":
            check_known_classes(data, self.classes)
        objects = data = data.with_vocabulary(self.classes, self.predicates)
        own, maps = replace(data, classes=self.classes), None
        if not isinstance(detector, LearnedDetector | None):
            progress = start_stage(stages, "Detecting")
            objects = detect(own, detector, progress, class_map=options.get("class_map"))
            if self.settings.labels_given:
                objects = trusted_detections(objects, len(self.classes), self.lowest_trusted_score)
        elif options.get("class_map"):
            raise SettingError("--map is for the classes of a --detector. Name one, or drop --map.")
        if self.feature_spec is not None:
            progress = start_stage(stages, "Features")
            maps = open_features(data, self.feature_spec, options.get("features"), progress)
            if isinstance(detector, LearnedDetector):
                objects = detector.detect(own, maps, start_stage(stages, "Detecting"))
        return ModelInputs(data, objects, maps, task, detector, options)

    def rule(
        self, inputs: ModelInputs, balance: float | None = None, rel_nms: bool = False
    ) -> Rule:
        """Return what turns the raw predictions for these inputs into decided ones."""
        return self.decider.rule(self._origin(inputs), balance, rel_nms)

    def raw_predictions(self, inputs: ModelInputs) -> Iterator[GraphPrediction]:
        progress = start_stage(inputs.options.get("stages"), "Predicting")
        for done, raw in enumerate(self.probabilities(inputs.objects, inputs.task, inputs.maps), 1):
            yield raw
            progress(done, len(inputs.objects))

    def probabilities(
        self, data: GraphDataset, task: str | None = None, maps: Maps | None = None
    ) -> Iterator[GraphPrediction]:
        """Yield the networks' own predictions, for data that is in the model's vocabulary.

        For the task "sgdet", the objects of `data` are a detector's. A PredCls model, or one that
        learned a detector, takes their labels as they are. The others decide for themselves.
        """
        self._check_task(task := task or self.task)
        if self.feature_spec is not None and maps is None:
            raise SettingError("This model looks at pixels. Give it maps from `open_features`.")
        return self._probabilities(data, task, maps if self.feature_spec else None)

    def _probabilities(
        self, data: GraphDataset, task: str, maps: Maps | None
    ) -> Iterator[GraphPrediction]:
        relabelled = task == "sgdet" and not self.settings.labels_given
        for images in chunks([len(graph.boxes) for graph in data]):
            graphs = [data[image] for image in images]
            scenes = Scenes.of(graphs, len(self.classes), maps, relabelled)
            answers = answer(self.networks, replace(scenes, map_rows=images), self.networks.sets)
            for graph, found in zip(graphs, answers, strict=True):
                prediction = as_prediction(graph, found)
                yield self.adjustment(prediction) if self.adjustment else prediction

    def _check_task(self, task: str) -> None:
        name = choose(TASKS, task, "task")
        if task != "sgdet" and (task == "predcls") != self.settings.labels_given:
            raise SettingError(
                f"This model was trained for {TASKS[self.task]}, and cannot do {name}. "
                f"Train one with --task {task}."
            )

    def _origin(self, inputs: ModelInputs) -> Origin:
        # `open_features` has refused any backbone but the one whose fingerprint is in the spec.
        adjustment = self.adjustment if name_of(type(self.adjustment)) else None
        own = self.networks, adjustment, self.counts, self.classes, self.lowest_trusted_score
        fingerprints = {"the model": digest(*own), "the backbone": digest(self.feature_spec)}
        if (detector := inputs.detector) is None:
            return Origin(inputs.task, fingerprints=fingerprints)
        if isinstance(detector, LearnedDetector):
            return Origin(inputs.task, OWN_DETECTOR, digest(detector), fingerprints)
        fingerprints["--map"] = digest(sorted((inputs.options.get("class_map") or {}).items()))
        return Origin(
            inputs.task, detector_name(detector), detector_fingerprint(detector), fingerprints
        )

    def _paired(self, data: GraphDataset, options: InputOptions) -> PairedPredictions:
        check_annotated(data)
        inputs = self.prepare(data, True, **options)
        return PairedPredictions(
            inputs.data,
            lambda: enumerate(self.raw_predictions(inputs)),
            len(self.predicates),
            self._origin(inputs),
            self.decider,
        )

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(
            self.adjustment is None or callable(self.adjustment), "its adjustment is none"
        )
        fields.require(
            (self.feature_spec is None) == (self.networks.channels == 0),
            "it and its networks disagree about pixels",
        )
        learned = self.learned_detector
        fields.require(
            self.settings.learns_detector == bool(learned and self.feature_spec),
            "it and its settings disagree about a learned detector",
        )
        for names in (self.classes, self.predicates):
            fields.require(len(set(names)) == len(names), "its names repeat")
        last = self.counts.triplets[:, :2].max(initial=0)
        fields.require(last < len(self.classes), "its counts are of a class that it lacks")
