"""Train and test several methods on the same images, features, protocol and seeds."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.errors import DataError, SettingError
from calibrant.files import StrPath
from calibrant.graphs.data.checks import check_known_classes
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.learning.training_data import TrainingData
from calibrant.graphs.methods import METHODS
from calibrant.graphs.metrics.evaluation import Evaluator, PairSamples
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import TrainedModel, gather, train_on
from calibrant.graphs.vision.detectors import detect
from calibrant.graphs.vision.features import FeatureMaps, open_features
from calibrant.progress import Stages

# The COC paper's Table 1, with temperature scaling and our default.
TABLE_1 = ("ce", "temperature", "focal", "las", "la", "fgpl", "ietrans", "nice", "coc", "coc-plus")

_SHARED = ("task", "pixels", "backbone", "image_side", "detector", "validation_share")
_COUNTS = ("images", "predicates")


@dataclass
class Result:
    """One trained model on the test images."""

    metrics: dict[str, float]  # those of `evaluate`, and the seconds of training
    samples: PairSamples
    training_counts: Ints  # of each predicate, like the norms and biases of its classifier
    norms: Floats
    biases: Floats


def by_method(settings: Settings, methods: Sequence[str] | None = None) -> dict[str, Settings]:
    """Return a variant for each method: by default those of `TABLE_1`, or for ["all"] every one."""
    names = list(METHODS) if methods == ["all"] else methods or TABLE_1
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
) -> dict[str, list[Result]]:
    """Return each variant's results, for its own seed and those after it.

    Runs are kept in the folder `runs`, where variants share a baseline and from which an
    interrupted comparison goes on. Whatever cannot be done is refused before any training.
    """
    if len({tuple(getattr(s, name) for name in _SHARED) for s in variants.values()}) != 1:
        raise SettingError(f"Give one or more variants that agree on {', '.join(_SHARED)}.")
    settings = next(iter(variants.values()))
    test = test.part("test") if "test" in test.splits else test
    if not any(len(graph.relations) for graph in test):
        raise DataError(f"{test.path or 'The test data'} has no relation. Give annotated images.")
    if settings.task == "predcls":
        check_known_classes(test, training.classes)
    prepared = gather(training, val, list(variants.values()), features, stages)
    exam = _Exam(test, prepared, settings, features, stages)

    def results(name: str, folder: StrPath) -> Iterator[Result]:
        for seed in range(variants[name].seed, variants[name].seed + seeds):
            seeded = Settings.of(variants[name].given(), seed=seed)
            titled = stages and (lambda stage: stages(f"{name}, seed {seed}: {stage}"))  # noqa: B023
            yield exam.sit(train_on(prepared, seeded, folder, titled))

    with TemporaryDirectory() if runs is None else nullcontext(runs) as folder:
        return {name: list(results(name, folder)) for name in variants}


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
        self.truth = self.inputs = test.with_vocabulary(data.classes, data.predicates)
        self.maps: FeatureMaps | None = None
        if spec is not None:
            self.maps = open_features(test, spec, features, stages and stages("Features"))
        if prepared.detector and settings.detector:
            self.inputs = detect(self.truth, settings.detector, stages and stages("Detecting"))

    def sit(self, outcome: TrainedModel) -> Result:
        model = outcome.model
        predictions = (
            model.decider.decide(raw, task=model.task, detector=model.detector)
            for raw in model.probabilities(self.inputs, maps=self.maps)
        )
        evaluator = Evaluator(model.task, model.counts, predicates=len(model.predicates))
        metrics = evaluator.add_all(self.truth, predictions).metrics() | {
            "seconds": outcome.seconds
        }
        norms, biases = (
            v[1:].detach().cpu().numpy() for v in model.networks[0].head.norms_and_biases()
        )
        return Result(metrics, evaluator.samples(), model.counts.predicate_counts, norms, biases)


def summarise(results: Sequence[Result]) -> dict[str, float]:
    """Each metric's mean over the seeds, and if several, its standard deviation as `NAME_sd`."""
    summary: dict[str, float] = {}
    for name, first in results[0].metrics.items():
        values = [result.metrics[name] for result in results if name in result.metrics]
        summary[name] = first if name in _COUNTS else float(np.mean(values))
        if len(values) > 1 and name not in _COUNTS:
            summary[f"{name}_sd"] = float(np.std(values, ddof=1))
    return summary


def tabulate(
    results: Mapping[str, Sequence[Result]],
    columns: Sequence[str] = ("R@100", "mR@100", "MR@100", "sgece", "ece", "nll", "seconds"),
) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of the COC paper's Table 1, with fractions as percentages."""

    def cell(summary: dict[str, float], name: str) -> str:
        scale, digits = {"nll": (1, 3), "seconds": (1, 0)}.get(name, (100, 1))
        shown = [summary[key] for key in (name, f"{name}_sd") if key in summary]
        return " ± ".join(f"{scale * value:.{digits}f}" for value in shown) or "-"

    header = [
        "method",
        *(name.upper() if name in ("sgece", "ece", "nll") else name for name in columns),
    ]
    summaries = {name: summarise(runs) for name, runs in results.items()}
    return header, [
        [name, *(cell(s, column) for column in columns)] for name, s in summaries.items()
    ]
