"""The methods that BR-rerank is compared with, behind the interface of our own estimators."""

from calibrant.labels.baselines.base import Baseline
from calibrant.labels.baselines.cbm import BernoulliMixture
from calibrant.labels.baselines.crf import PairwiseCRF
from calibrant.labels.baselines.mlknn import MLkNN
from calibrant.labels.baselines.neural import SPEN, DeepValueNetwork, PredictAndConstrain
from calibrant.labels.baselines.pcc import ClassifierChain
from calibrant.labels.baselines.pdsparse import PDSparse
from calibrant.labels.baselines.powerset import LabelPowerset
from calibrant.labels.baselines.rakel import RAkEL
from calibrant.labels.baselines.stacking import DependentBR, StackedBR
from calibrant.labels.baselines.svm import OneVsRestSVM

BASELINES: dict[str, type[Baseline]] = {
    "2br": StackedBR,
    "dbr": DependentBR,
    "pcc": ClassifierChain,
    "cbm": BernoulliMixture,
    "crf": PairwiseCRF,
    "rakel": RAkEL,
    "mlknn": MLkNN,
    "pds": PDSparse,
    "spen": SPEN,
    "dvn": DeepValueNetwork,
    "pc": PredictAndConstrain,
    "powerset": LabelPowerset,
    "svm": OneVsRestSVM,
}

__all__ = [
    "BASELINES",
    "SPEN",
    "Baseline",
    "BernoulliMixture",
    "ClassifierChain",
    "DeepValueNetwork",
    "DependentBR",
    "LabelPowerset",
    "MLkNN",
    "OneVsRestSVM",
    "PDSparse",
    "PairwiseCRF",
    "PredictAndConstrain",
    "RAkEL",
    "StackedBR",
]
