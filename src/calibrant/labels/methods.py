"""The label-set methods by name. Importing this module lets `calibrant.load` open all of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from calibrant.errors import SettingError, choose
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


def make_method(name: str, seed: int = 0, n_jobs: int = -1, **settings: Any) -> SetClassifier:
    """Return an unfitted model. `settings` are its parameters; those set to None are ignored."""
    model = choose(METHODS, name, "method")()
    return configure(model, {"random_state": seed, "n_jobs": n_jobs}, settings)


def configure(
    model: SetClassifier, shared: dict[str, Any], settings: dict[str, Any]
) -> SetClassifier:
    """Set those of `shared` that the model has, and all `settings` that are not None."""
    known = model.get_params()
    settings = {key: value for key, value in settings.items() if value is not None}
    if unknown := sorted(settings.keys() - known.keys()):
        raise SettingError(f"{type(model).__name__} has no setting {unknown[0]}. Leave it out.")
    if shared["n_jobs"] == 0:
        raise SettingError("There cannot be 0 jobs. Give 1 or more, or -1 for all cores.")
    return model.set_params(
        **{key: shared[key] for key in shared.keys() & known.keys()}, **settings
    )
