"""The names that stand for classes in model files, and where each class is found."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module

from calibrant import plugins

# A file's names are looked up here, so that it imports only what it needs, and nothing else.
TYPES_BY_MODULE = {
    "calibration.boosting": ["boosted-calibrator"],
    "calibration.calibrators": [
        "isotonic-calibrator",
        "platt-calibrator",
        "beta-calibrator",
        "classwise-calibrator",
        "temperature-calibrator",
    ],
    "calibration.certify": ["certificate"],
    "graphs.data.copies": ["seen-images"],
    "graphs.data.counts": ["training-counts"],
    "graphs.decisions.adjustments": [
        "logit-adjustment",
        "within-triplet-inference",
        "predicate-temperature",
    ],
    "graphs.decisions.correction": ["logit-correction"],
    "graphs.decisions.decider": ["graph-decider"],
    "graphs.decisions.listing": ["triplet-listing"],
    "graphs.decisions.system_calibrator": ["system-calibrator"],
    "graphs.decisions.triplet_calibrator": ["triplet-calibrator", "layout-ceiling"],
    "graphs.decisions.triplet_features": ["triplet-features"],
    "graphs.models": ["graph-networks"],
    "graphs.nn.constants": ["network-constants"],
    "graphs.nn.predicate_sets": ["predicate-sets", "pair-description"],
    "graphs.nn.schema": ["network-schema"],
    "graphs.predictor": ["graph-predictor"],
    "graphs.vision.features": ["feature-spec"],
    "graphs.vision.learned_detector": ["learned-detector"],
    "labels.baselines.cbm": ["cbm"],
    "labels.baselines.crf": ["crf"],
    "labels.baselines.mlknn": ["mlknn"],
    "labels.baselines.neural": ["spen", "dvn", "predict-and-constrain"],
    "labels.baselines.pcc": ["pcc"],
    "labels.baselines.pdsparse": ["pd-sparse"],
    "labels.baselines.powerset": ["powerset"],
    "labels.baselines.rakel": ["rakel"],
    "labels.baselines.softmax": ["part-softmax"],
    "labels.baselines.stacking": ["2br", "dbr"],
    "labels.baselines.svm": ["svm"],
    "labels.baselines.trees": ["label-trees"],
    "labels.dataset": ["layout"],
    "labels.familiarity.looks": ["looks"],
    "labels.familiarity.ranges": ["ranges"],
    "labels.familiarity.rules": ["familiarity"],
    "labels.familiarity.wording": ["wording"],
    "labels.features.photos": ["photo-backbone", "photo-features"],
    "labels.features.preparer": ["preparer"],
    "labels.features.scaling": ["scaler"],
    "labels.features.text": ["text-features"],
    "labels.photo_copies": ["seen-photos"],
    "labels.poster": ["uncalibrated-sets", "isotonic-sets", "boosted-sets", "poster-rerank"],
    "labels.relevance": ["binary-relevance"],
    "labels.rerank.candidates": ["proposer"],
    "labels.rerank.decoding": ["remainder"],
    "labels.rerank.estimators": ["br-rerank", "set-reranker"],
    "labels.rerank.evidence": ["first-stage"],
    "labels.rerank.expansion": ["kernel-expansion"],
    "labels.rerank.features": ["describer"],
    "labels.rerank.neighbours": ["neighbours"],
    "labels.rerank.network": ["set-network"],
    "labels.rerank.panel": ["panel"],
    "labels.rerank.shortlisting": ["shortlist-stage", "label-judge"],
    "labels.rerank.unseen": ["unseen-labels"],
    "labels.scorers.given": ["given-scorer"],
    "labels.scorers.linear.fitting": ["linear-scorer", "compact-scorer"],
    "labels.scorers.regions": ["region-scorer"],
    "labels.scorers.regression": ["regression-scorer"],
    "labels.scorers.embedded": ["embedded-scorer"],
    "labels.scorers.shortlist.scorer": ["shortlist-scorer"],
    "labels.scorers.meanings": ["word-matcher", "row-matcher"],
    "labels.scorers.tuned": ["tuned-scorer"],
    "labels.sets": ["set-counts"],
    "labels.targets": ["target-form"],
    "labels.training_rows": ["training-rows"],
    "promises.copies": ["known-rows"],
    "promises.passages": ["row-sketches"],
    "pretrained.encoder": ["text-encoder"],
    "pretrained.recipes": ["text-recipe", "tuned-weights"],
    "promises.keeping": ["promises"],
    "promises.promise": ["coverage", "promise"],
    "promises.tags": ["tag-certificate"],
}

_MODULES = {name: module for module, names in TYPES_BY_MODULE.items() for name in names}
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def storable[T: type](name: str) -> Callable[[T], T]:
    """Let a class's instances into model files, under a name that must never change.

    The state is the instance's attributes less its cached properties, or else what `__getstate__`
    and `__setstate__` make of them. It is checked if the class declares it: see `fields`.
    """

    def register(cls: T) -> T:
        _CLASSES[name], _NAMES[cls] = cls, name
        caches = any(isinstance(member, cached_property) for member in vars(cls).values())
        if caches and "__getstate__" not in vars(cls):
            cls.__getstate__ = _without_caches  # type: ignore[method-assign, assignment]
        return cls

    return register


def _without_caches(instance: object) -> dict[str, object]:
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(getattr(type(instance), name, None), cached_property)
    }


def name_of(cls: type) -> str | None:
    return _NAMES.get(cls)


def class_named(name: str) -> type | None:
    if name not in _CLASSES and name in _MODULES:
        import_module(f"calibrant.{_MODULES[name]}")
    elif name not in _CLASSES:
        plugins.import_all()
    return _CLASSES.get(name)
