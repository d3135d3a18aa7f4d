"""Open a model file of any kind."""

from os import PathLike
from typing import Any

from calibrant.errors import ModelFileError

_KINDS = ("calibrator", "graphs", "labels", "triplets")


def load(path: str | PathLike[str], *, kind: str | None = None) -> Any:
    """Return the model saved at `path`. Loading runs no code from the file.

    Give `kind` ("labels", "graphs" or "calibrator") to refuse models of the other kinds.
    """
    # Imported here so that `import calibrant`, and so `--help`, does not wait for NumPy.
    from calibrant.store import read_kind, read_model

    found = read_kind(path)
    if found not in _KINDS:
        raise ModelFileError(
            f"{path}: its kind of model, {found!r:.80}, comes from a newer release. "
            "Upgrade Calibrant."
        )
    if kind not in (None, found):
        maker = f"`calibrant {kind} train`" if kind in ("labels", "graphs") else "its `save`"
        raise ModelFileError(
            f"{path}: this is a {found} model, but a {kind} model is needed. "
            f"Give a file that {maker} wrote."
        )
    return read_model(path)
