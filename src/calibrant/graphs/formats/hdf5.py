"""Read users' HDF5 files within limits, and write ours safely."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.files import open_bytes, replacing

SUFFIXES = (".h5", ".hdf5")
MAX_ARRAY_BYTES = 1 << 30  # VG150's largest has 92 MB.


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    with open_bytes(path):
        pass  # That names a missing or empty file.
    try:
        with h5py.File(path, "r") as file:
            yield file
    except DataError:
        raise
    except (OSError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"{path}: this is not an HDF5 file, or it is damaged ({error}). Copy it again."
        ) from error


@contextmanager
def create_hdf5(path: Path) -> Iterator[tuple[Any, Callable[[], None]]]:
    """Write a file whole or not at all. Also yield a function that raises if a write has failed."""
    import h5py

    with replacing(path) as partial, _PatientFile(partial, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                yield file, raw.check
        finally:
            raw.check()


class _PatientFile(io.FileIO):
    """Keeps an error for later, since HDF5 crashes the process if it meets a full disk."""

    _error: OSError | None = None

    def write(self, content: Any) -> int:
        left = whole = memoryview(content).cast("B")
        try:
            while left:
                left = left[super().write(left) :]
        except OSError as error:
            self._error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = error
            return size or 0

    def check(self) -> None:
        if self._error:
            raise self._error


def read_array(file: Any, name: str, start: int = 0, stop: int | None = None) -> Array:
    """Return some rows of a dataset, or all."""
    dataset = file.get(name)
    if not getattr(dataset, "shape", None):
        raise DataError(f"it has no array {name!r}. Check that this is the right file.")
    stop = len(dataset) if stop is None else stop
    if stop > len(dataset):
        raise DataError(f"the array {name!r} is cut short. Write the file again.")
    if dataset.nbytes * (stop - start) > MAX_ARRAY_BYTES * len(dataset):
        raise DataError(f"the array {name!r} is over {MAX_ARRAY_BYTES >> 30} GB. Split the file.")
    array: Array = dataset[start:stop]
    return array
