"""The label-set methods by name. Importing this module lets `calibrant.load` open all of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from calibrant.errors import SettingError, choose
from calibrant.labels.base import SetClassifier
from calibrant.labels.relevance import BinaryRelevance

METHODS: dict[str, Callable[[], SetClassifier]] = {
    "br": partial(BinaryRelevance, C=10.0, scale=True),
}


def make_method(name: str, seed: int = 0, n_jobs: int = -1, **settings: Any) -> SetClassifier:
    """Return an unfitted model. `settings` are its parameters; those set to None are ignored."""
    model = choose(METHODS, name, "method")()
    known = model.get_params()
    settings = {key: value for key, value in settings.items() if value is not None}
    if unknown := sorted(settings.keys() - known.keys()):
        raise SettingError(f"The method {name} has no setting {unknown[0]!r}. Leave it out.")
    shared = {key: v for key, v in {"random_state": seed, "n_jobs": n_jobs}.items() if key in known}
    model.set_params(**shared, **settings)
    return model
