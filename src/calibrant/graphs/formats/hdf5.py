"""Open users' HDF5 files, and read their arrays within limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.files import open_bytes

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
