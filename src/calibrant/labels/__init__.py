"""Label sets: scikit-learn estimators that predict whole sets, each with a confidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrant.labels.by_label import label_figures
from calibrant.labels.dataset import Dataset
from calibrant.labels.explaining import explain
from calibrant.labels.formats import read_dataset
from calibrant.labels.poster import PosterRerank
from calibrant.labels.predicting import predict_file, predict_rows
from calibrant.labels.relevance import BinaryRelevance
from calibrant.labels.rerank import BRRerank, SetReranker
from calibrant.labels.search import top_sets

if TYPE_CHECKING:
    from calibrant.labels.checking import check_labels
    from calibrant.labels.workflow import certify, evaluate, train

__all__ = [
    "BRRerank",
    "BinaryRelevance",
    "Dataset",
    "PosterRerank",
    "SetReranker",
    "certify",
    "check_labels",
    "evaluate",
    "explain",
    "label_figures",
    "predict_file",
    "predict_rows",
    "read_dataset",
    "top_sets",
    "train",
]

# These modules import every method, and predicting needs only the model's own.
_LATE = {"check_labels": "checking"} | dict.fromkeys(("certify", "evaluate", "train"), "workflow")


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LATE[name]}"), name)
