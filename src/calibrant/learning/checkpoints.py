"""The state of a run on disk, under a name made from all that decides its outcome."""

import hashlib
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from calibrant.errors import OutputError, warn
from calibrant.files import make_folder, replacing

SUFFIX = ".checkpoint"


class Checkpoint:
    """A finished run stays as its last checkpoint, which is how comparisons share and keep runs."""

    def __init__(self, folder: Path | None, *identity: object) -> None:
        text = json.dumps([version("calibrant"), *identity], sort_keys=True)
        name = hashlib.sha256(text.encode()).hexdigest()[:24] + SUFFIX
        self.path = None if folder is None else folder / name

    def read(self) -> dict[str, Any] | None:
        if self.path is None or not self.path.exists():
            return None
        try:
            return dict(torch.load(self.path, map_location="cpu", weights_only=True))
        except OSError, EOFError, RuntimeError, pickle.UnpicklingError:
            warn(f"{self.path}: this checkpoint is damaged, so its run starts again.")
            return None

    def write(self, state: dict[str, Any]) -> None:
        if self.path is not None:
            with replacing(self.path) as partial, partial.open("wb") as file:
                torch.save(state, file)


@contextmanager
def claimed(folder: Path, output: object) -> Iterator[None]:
    """Keep other runs out of the folder. The system lifts the lock if this one is killed."""
    lock = FileLock(make_folder(folder) / "running.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise OutputError(
            f"{output}: another run is training this model. Wait for it, or choose another name."
        ) from None
    except OSError as error:
        raise OutputError(f"{folder}: cannot write here: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink(missing_ok=True)
            folder.rmdir()


def clear_folder(folder: Path) -> None:
    """Remove our checkpoints, and the folder too if nothing else is in it."""
    for path in [*folder.glob(f"*{SUFFIX}"), *folder.glob(f".*{SUFFIX}.*.partial")]:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
