"""The label-set methods by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from calibrant import plugins
from calibrant.labels.base import SetClassifier
from calibrant.labels.baselines import BASELINES
from calibrant.labels.poster import PosterRerank
from calibrant.labels.relevance import BinaryRelevance
from calibrant.labels.rerank import BRRerank, SetReranker

METHODS: dict[str, Callable[[], SetClassifier]] = {
    "rerank": BRRerank,
    "scores": SetReranker,
    "poster": PosterRerank,
    "br": partial(BinaryRelevance, C=10.0, scale=True),
    **BASELINES,
}


def method_named(name: str) -> Callable[[], SetClassifier]:
    return plugins.find(METHODS, plugins.LABEL_METHODS, name, "method")


def make_method(name: str, seed: int = 0, n_jobs: int = -1, **settings: Any) -> SetClassifier:
    """Return an unfitted model. `settings` are its parameters; those set to None are ignored."""
    model = method_named(name)()
    if "random_state" in model.get_params():
        settings = {"random_state": seed} | settings
    return model.configure(n_jobs, **settings)
