"""Read what `torch.save` wrote, without torch and without running anything that the file names."""

import io
import math
import mmap
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.files import open_bytes

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


class Record:
    """Stands in for a pickled object, and only keeps its state."""

    state: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


@dataclass
class _Storage:
    dtype: np.dtype[Any]
    read: Callable[[], bytes] = bytes


class Tensor:
    """An array that stays on disk until `array` is called, so that memory stays flat."""

    def __init__(self, storage: _Storage, offset: int, shape: Any, strides: Any, *_: Any) -> None:
        self._layout = storage, offset, shape, strides

    def array(self) -> Array:
        try:
            storage, offset, shape, strides = self._layout
            content, size = storage.read(), storage.dtype.itemsize
            if not math.prod(map(int, shape)):
                return np.empty(shape, storage.dtype)
            if math.prod(shape) * size > len(content) or min(offset, *strides, 0) < 0:
                raise ValueError("a tensor is larger than its storage")
            steps = [int(stride) * size for stride in strides]
            return np.ndarray(shape, storage.dtype, content, int(offset) * size, steps).copy()
        except Exception as error:  # The layout is whatever the file says.
            raise _damaged(error) from error


# Python's own unpickler, since the C one allocates as much memory as a file asks for.
class _Unpickler(pickle._Unpickler):
    dispatch = {  # noqa: RUF012
        code: load
        for code, load in pickle._Unpickler.dispatch.items()
        if code != pickle.BYTEARRAY8[0]
    }

    def __init__(self, file: Any, storages: dict[str, _Storage]) -> None:
        super().__init__(file, encoding="latin1")
        self._storages = storages

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        known = {"_rebuild_tensor_v2": Tensor, "OrderedDict": OrderedDict, "BoxList": Record}
        if name in known:
            # A subclass of its own, since a pickle may set attributes on what it is handed.
            return type(name, (known[name],), {})
        if module.partition(".")[0] in ("numpy", "_codecs"):
            return type(name, (Record,), {})
        raise DataError(
            f"it asks to run {module}.{name}, which no prediction file needs. Nothing was run."
        )

    def persistent_load(self, pid: Any) -> _Storage:
        _, dtype, key, *_ = pid
        if dtype not in _STORAGES.values():
            raise ValueError("unknown storage type")
        return self._storages.setdefault(key, _Storage(np.dtype(dtype)))


def load(path: Path) -> Any:
    """Return the saved lists and dictionaries, with `Tensor` and `Record` in them."""
    with open_bytes(path) as file:
        zipped = file.read(2) == b"PK"
    try:
        return _load_zip(path) if zipped else _load_legacy(path)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except Exception as error:  # Unpickling bad bytes raises errors of nearly every kind.
        raise DataError(f"{path}: {_damaged(error)}") from error


def _load_zip(path: Path) -> Any:
    archive = zipfile.ZipFile(path)  # The tensors keep it open.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("torch does not compress its files")
    (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
    storages: dict[str, _Storage] = {}
    content = _Unpickler(io.BytesIO(archive.read(index)), storages).load()
    for key, storage in storages.items():
        storage.read = partial(archive.read, f"{index.removesuffix('.pkl')}/{key}")
    return content


def _load_legacy(path: Path) -> Any:
    """Five pickles, the last of which lists the storages that follow, each after its length."""
    storages: dict[str, _Storage] = {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        if _Unpickler(mapped, storages).load() != _LEGACY_MAGIC:
            raise ValueError("it does not start as torch's files do")
        _, _, content, keys = (_Unpickler(mapped, storages).load() for _ in range(4))
        file.seek(mapped.tell())
        for key in keys:
            size = int.from_bytes(file.read(8), "little") * storages[key].dtype.itemsize
            storages[key].read = partial(_read_range, path, file.tell(), size)
            if file.seek(size, io.SEEK_CUR) > len(mapped):
                raise ValueError("it is cut short")
    return content


def _read_range(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


def _damaged(error: Exception) -> DataError:
    return DataError(
        f"torch did not write this file, or it is damaged ({error!r:.200}). Copy it again."
    )
