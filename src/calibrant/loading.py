"""Open a model file of any kind."""

from importlib import import_module
from os import PathLike
from typing import Any

from calibrant.errors import ModelFileError, choose

# Importing a kind's module registers the classes that its files hold.
_MODULES = {
    "calibrator": "calibrant.calibration",
    "graphs": "calibrant.graphs.predictor",
    "labels": "calibrant.labels.methods",
    "triplets": "calibrant.graphs.held_out.paired",
}


def load(path: str | PathLike[str], *, kind: str | None = None) -> Any:
    """Return the model saved at `path`. Loading runs no code from the file.

    Give `kind` ("labels", "graphs" or "calibrator") to refuse models of the other kinds.
    """
    # Imported here so that `import calibrant`, and so `--help`, does not wait for NumPy.
    from calibrant.store import read_kind, read_model

    found = read_kind(path)
    if kind not in (None, found):
        raise ModelFileError(
            f"{path}: this is a {found} model, but a {kind} model is needed. "
            f"Give a file that `calibrant {kind} train` wrote."
        )
    import_module(choose(_MODULES, found, f"kind of model in {path}"))
    return read_model(path)
