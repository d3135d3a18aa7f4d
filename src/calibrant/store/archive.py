"""Model files: one zip of plain data, which loads without running code from it.

`manifest.json` holds the format version, the kind, and the model as a tree. A node of that tree is
a JSON scalar, a list, or an object whose one key says what it stands for. Arrays live in
`arrays.safetensors` and long texts, such as LightGBM's dumps, in `texts/`.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from scipy import sparse

from calibrant.arrays import Array
from calibrant.errors import ModelFileError
from calibrant.files import StrPath, replacing

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 16 << 30

_LONG_TEXT = 2000
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}

T = TypeVar("T", bound=type)


def storable(name: str) -> Callable[[T], T]:
    """Let a class's instances into model files, under a name that must never change.

    The state is the instance's attributes, or what `__getstate__` and `__setstate__` make of them.
    It is part of the file format: to rename an attribute, raise `FORMAT_VERSION` and migrate.
    """

    def register(cls: T) -> T:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def write_model(path: StrPath, kind: str, model: object) -> None:
    """Save a tree of storable objects, arrays, sparse matrices and JSON values."""
    packer = _Packer()
    manifest = {"format": FORMAT_VERSION, "kind": kind, "model": packer.pack(model)}
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        # A bare ZipInfo has a fixed date, so that equal models give equal files.
        archive.writestr(
            zipfile.ZipInfo("arrays.safetensors"), safetensors.numpy.save(packer.arrays)
        )
        for name, text in {"manifest.json": json.dumps(manifest), **packer.texts}.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)


def read_kind(path: StrPath) -> str:
    """Return the kind that a model file was saved with."""
    with _opened(path) as (_, manifest):
        return str(manifest["kind"])


def read_model(path: StrPath) -> Any:
    """Return what `write_model` saved. The modules of its classes must have been imported."""
    with _opened(path) as (archive, manifest):
        arrays = safetensors.numpy.load(archive.read("arrays.safetensors"))
        return _unpack(manifest["model"], arrays, archive)


@contextmanager
def _opened(path: StrPath) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    damage = (zipfile.BadZipFile, zlib.error, safetensors.SafetensorError, EOFError, RuntimeError)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ModelFileError(f"{path}: it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB.")
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["format"] > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path}: its format is version {manifest['format']}, and this Calibrant reads "
                    f"up to version {FORMAT_VERSION}. Upgrade Calibrant."
                )
            yield archive, manifest
    except OSError as error:
        raise ModelFileError(
            f"{path}: cannot read it: {error.strerror}. Check the path."
        ) from error
    except (*damage, LookupError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"{path}: this is not a Calibrant model file, or it is damaged ({error}). "
            "Give a file that `train` wrote, or copy it again."
        ) from error


class _Packer:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.texts: dict[str, str] = {}

    def pack(self, value: Any) -> Any:
        match value:
            case _ if type(value) in _NAMES:
                return {"object": [_NAMES[type(value)], self.pack(value.__getstate__() or {})]}
            case np.generic():
                return self.pack(value.item())
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case str() if len(value) > _LONG_TEXT:
                name = f"texts/{len(self.texts)}.txt"
                self.texts[name] = value
                return {"text": name}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.pack(item) for item in value]
            case tuple():
                return {"tuple": self.pack(list(value))}
            case dict() if all(isinstance(key, str) for key in value):
                return {"dict": {key: self.pack(item) for key, item in value.items()}}
            case np.ndarray() if value.dtype.kind in "OU":
                return {"names": self.pack(value.tolist())}
            case np.ndarray():
                name = str(len(self.arrays))
                # safetensors scrambles arrays in any other order.
                self.arrays[name] = np.asarray(value, order="C")
                return {"array": name}
            case _ if sparse.issparse(value):
                rows = value.tocsr()
                return {"sparse": self.pack([rows.data, rows.indices, rows.indptr, rows.shape])}
        raise ModelFileError(
            f"A model file holds plain data only, and cannot store a {type(value).__name__}. "
            "Save this model with pickle or joblib instead."
        )


def _unpack(node: Any, arrays: dict[str, Array], archive: zipfile.ZipFile) -> Any:
    def unpack(child: Any) -> Any:
        return _unpack(child, arrays, archive)

    match node:
        case list():
            return [unpack(item) for item in node]
        case {"object": [name, dict() as state]}:
            return _restore(_CLASSES[name], unpack(state))
        case {"float": text}:
            return float(text)
        case {"text": name}:
            return archive.read(name).decode()
        case {"tuple": items}:
            return tuple(unpack(items))
        case {"dict": dict() as items}:
            return {key: unpack(item) for key, item in items.items()}
        case {"names": items}:
            return np.array(unpack(items), dtype=object)
        case {"array": name}:
            return np.require(arrays[name], requirements=["ALIGNED", "WRITEABLE"])
        case {"sparse": parts}:
            *content, shape = unpack(parts)
            return sparse.csr_array(tuple(content), shape=shape)
        case dict():
            raise ValueError(f"unknown entry {list(node)}")
    return node


def _restore(cls: type, state: dict[str, Any]) -> Any:
    instance: Any = object.__new__(cls)
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance
