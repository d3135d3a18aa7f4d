"""Train and test several methods on the same images, features, protocol and seeds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from calibrant import plugins
from calibrant.comparison import ByPredicate, Column, Comparison, Presentation, Result, rows_of
from calibrant.errors import SettingError
from calibrant.files import StrPath
from calibrant.graphs.data.checks import check_annotated, check_boxes, check_known_classes
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.decisions.origin import Origin
from calibrant.graphs.held_out.evaluating import CURVE
from calibrant.graphs.learning.training_data import TrainingData
from calibrant.graphs.methods import METHODS
from calibrant.graphs.metrics.evaluation import Evaluator
from calibrant.graphs.predictor import GraphPredictor
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import TrainedModel, prepare_runs, train_on
from calibrant.graphs.vision.detectors import detect
from calibrant.graphs.vision.features import FeatureMaps, open_features
from calibrant.pretrained.cache import default_cache
from calibrant.progress import Stages, start_stage, under_heading

# The COC paper's Table 1, with temperature scaling and our default.
TABLE_1 = ("ce", "temperature", "focal", "las", "la", "fgpl", "ietrans", "nice", "coc", "coc-plus")

_SHARED = (
    "task",
    "pixels",
    "backbone",
    "image_side",
    "detector",
    "detector_epochs",
    "validation_share",
)
_COLUMNS = ("R@100", "mR@100", "MR@100", "sgece", "ece", "nll", "seconds")
_AT_BEST_BALANCE = ("best_balance", "best_MR@100")
_OWN_FORMS = {
    "sgece": Column("sgece", "SGECE"),
    "ece": Column("ece", "ECE"),
    "nll": Column("nll", "NLL", digits=3, scale=1),
    "seconds": Column("seconds", "seconds", digits=0, scale=1),
    "best_balance": Column("best_balance", "best balance", digits=2, scale=1),
    "best_MR@100": Column("best_MR@100", "MR@100 there"),
}


def kept_runs() -> Path:
    """The folder in the cache where the command keeps its runs."""
    return default_cache() / "runs"


def by_method(settings: Settings, methods: Sequence[str] | None = None) -> dict[str, Settings]:
    """Return a variant for each method: by default those of `TABLE_1`, or for ["all"] every one."""
    names = methods or TABLE_1
    if methods == ["all"]:
        names = plugins.names_in(METHODS, plugins.GRAPH_METHODS)
    return {name: Settings.of(settings.given(), method=name) for name in names}


def compare(
    training: GraphDataset,
    test: GraphDataset,
    variants: Mapping[str, Settings],
    val: GraphDataset | None = None,
    *,
    seeds: int = 1,
    runs: StrPath | None = None,
    features: StrPath | None = None,
    stages: Stages | None = None,
) -> Comparison:
    """Return each variant's results, for its own seed and those after it.

    The balance raises any method's MR, so each is also tested at the one that is best for it on
    the validation images: see `best_balance`, and `best_MR@100` with its R and mR.

    Runs are kept in the folder `runs`, where variants share a baseline and from which an
    interrupted comparison goes on. Whatever cannot be done is refused before any training.
    """
    if len({tuple(getattr(s, name) for name in _SHARED) for s in variants.values()}) != 1:
        raise SettingError(f"Give one or more variants that agree on {', '.join(_SHARED)}.")
    settings = next(iter(variants.values()))
    test = test.part("test") if "test" in test.splits else test
    check_annotated(test)
    check_boxes(test)
    if settings.task == "predcls":
        check_known_classes(test, training.classes)
    prepared = prepare_runs(training, val, list(variants.values()), features, stages, runs)
    exam = _Exam(test, prepared, settings, features, stages)

    def results(name: str, folder: StrPath) -> Iterator[Result]:
        for seed in range(variants[name].seed, variants[name].seed + seeds):
            seeded = Settings.of(variants[name].given(), seed=seed)
            titled = under_heading(stages, f"{name}, seed {seed}")
            yield exam.sit(train_on(prepared, seeded, folder, titled))

    note = (
        "Percentages, but for NLL, the seconds of training and the balance. A timid model can win "
        "SGECE, so read it beside ECE and recall. The last column gives every method the "
        "--balance that is best for it on the validation images."
    )
    columns = [_column(key) for key in (*_COLUMNS, *_AT_BEST_BALANCE)]
    presentation = Presentation("Methods", note, columns, _column("best_MR@100"))
    with TemporaryDirectory() if runs is None else nullcontext(runs) as folder:
        return Comparison(presentation, {name: list(results(name, folder)) for name in variants})


class _Exam:
    def __init__(
        self,
        test: GraphDataset,
        prepared: TrainingData,
        settings: Settings,
        features: StrPath | None,
        stages: Stages | None,
    ) -> None:
        data, spec = prepared.data, prepared.feature_spec
        self.validation = prepared.validation
        self.truth = self.inputs = test.with_vocabulary(data.classes, data.predicates)
        self.maps: FeatureMaps | None = None
        if spec is not None:
            self.maps = open_features(test, spec, features, start_stage(stages, "Features"))
        if prepared.learned_detector and self.maps:
            progress = start_stage(stages, "Detecting")
            self.inputs = prepared.learned_detector.detect(self.truth, self.maps, progress)
        elif prepared.detector and settings.detector:
            self.inputs = detect(self.truth, settings.detector, start_stage(stages, "Detecting"))

    def sit(self, trained: TrainedModel) -> Result:
        model = trained.model
        best = self._best_balance(model)
        predictions = model.probabilities(self.inputs, maps=self.maps)
        evaluator, at_best = _evaluate_at([None, best], model, self.truth, predictions)
        metrics, there = evaluator.metrics(), at_best.metrics()
        metrics |= {f"best_{key}": there[key] for key in ("R@100", "mR@100", "MR@100")}
        metrics |= {"best_balance": best, "seconds": trained.seconds}
        norms, biases = (
            v[1:].detach().cpu().numpy() for v in model.networks[0].head.norms_and_biases()
        )
        pairs, counts = evaluator.samples(), model.counts.predicate_counts
        by_predicate = ByPredicate(pairs.true, pairs.predicted, counts, norms, biases)
        return Result(metrics, pairs.confidence, pairs.correct, by_predicate)

    def _best_balance(self, model: GraphPredictor) -> float:
        predictions = self.validation.predict(model.networks, model.networks.sets)
        adjusted = map(model.adjustment, predictions) if model.adjustment else predictions
        found = _evaluate_at(CURVE, model, self.validation.truth, adjusted)
        return CURVE[np.argmax([evaluator.metrics()["MR@100"] for evaluator in found])]


def _evaluate_at(
    balances: Sequence[float | None],
    model: GraphPredictor,
    truth: Iterable[SceneGraph],
    predictions: Iterable[GraphPrediction],
) -> list[Evaluator]:
    rules = [model.decider.rule(Origin(model.task, model.detector), at) for at in balances]
    found = [Evaluator(model.task, model.counts, predicates=len(model.predicates)) for _ in rules]
    for graph, raw in zip(truth, predictions, strict=True):
        for rule, evaluator in zip(rules, found, strict=True):
            evaluator.add(graph, rule(raw))
    return found


def tabulate(
    results: Mapping[str, Sequence[Result]], columns: Sequence[str] = _COLUMNS
) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of the COC paper's Table 1, with fractions as percentages."""
    shown = [_column(key) for key in columns]
    return ["method", *(column.title for column in shown)], rows_of(results, shown)


def _column(key: str) -> Column:
    return _OWN_FORMS.get(key, Column(key, key))
