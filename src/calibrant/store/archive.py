"""Model files: one zip of plain data, which loads without running code from it.

`manifest.json` holds the format version, the kind, the model as a tree, and that tree's digest. An
entry of the tree is a JSON scalar, a list, or an object whose one key says what it stands for.
Arrays live in `arrays.safetensors` and long texts, such as LightGBM's dumps, in `texts/`.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy
import scipy

from calibrant.arrays import Array, is_sparse
from calibrant.errors import ModelFileError
from calibrant.files import StrPath, replacing
from calibrant.store.building import UnknownType, build
from calibrant.store.digests import digest
from calibrant.store.sizes import Misfit, require
from calibrant.store.tree import Node, flatten

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 16 << 30

_LONG_TEXT = 2000
_DAMAGE = (zipfile.BadZipFile, zlib.error, safetensors.SafetensorError, EOFError, RuntimeError)
_NONSENSE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def write_model(path: StrPath, kind: str, model: object) -> None:
    """Save a tree of storable objects, arrays, sparse matrices and JSON values."""
    tree = flatten(model)
    try:
        build(tree)
    except Misfit as error:
        raise ModelFileError(
            f"{path}: the model was not saved, since it could not be loaded again: {error}."
        ) from error
    write_tree(path, kind, tree)


def write_tree(path: StrPath, kind: str, tree: Any) -> None:
    packer = _Packer()
    head = {"format": FORMAT_VERSION, "kind": kind, "digest": digest(tree)}
    manifest = json.dumps(head | {"model": packer.pack(tree)})
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        # A bare ZipInfo has a fixed date, so that equal models give equal files.
        archive.writestr(
            zipfile.ZipInfo("arrays.safetensors"), safetensors.numpy.save(packer.arrays)
        )
        for name, text in {"manifest.json": manifest, **packer.texts}.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)


def read_kind(path: StrPath) -> str:
    """Return the kind that a model file was saved with."""
    with _opened(path) as (_, manifest):
        return str(manifest["kind"])


def read_model(path: StrPath) -> Any:
    """Return what `write_model` saved, brought up to date and checked."""
    tree = read_tree(path)
    with _refusing(path):
        return build(tree)


def read_tree(path: StrPath) -> Any:
    """Return a file's model as plain data in today's format."""
    with _opened(path) as (archive, manifest):
        arrays = safetensors.numpy.load(archive.read("arrays.safetensors"))
        tree = _unpack(manifest["model"], arrays, archive)
        if manifest["format"] == 1:
            from calibrant.store.migrations import upgrade

            return upgrade(tree)
        require(digest(tree) == manifest["digest"], "it was changed after it was saved")
        return tree


@contextmanager
def _opened(path: StrPath) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    with _refusing(path), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ModelFileError(f"{path}: it unpacks to over {MAX_UNPACKED_BYTES >> 30} GB.")
        manifest = json.loads(archive.read("manifest.json"))
        if manifest["format"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{path}: its format is version {manifest['format']}, and this Calibrant reads "
                f"up to version {FORMAT_VERSION}. Upgrade Calibrant."
            )
        yield archive, manifest


@contextmanager
def _refusing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelFileError(
            f"{path}: cannot read it: {error.strerror}. Check the path."
        ) from error
    except UnknownType as error:
        raise ModelFileError(
            f"{path}: it holds a {error.args[0]!r:.80}, which comes from a newer Calibrant or from "
            "a plug-in. Upgrade Calibrant, or install the plug-in, or import its module first."
        ) from error
    except (*_DAMAGE, *_NONSENSE) as error:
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
            case Node():
                return {"object": [value.type, self.pack(dict(value))]}
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case str() if len(value) > _LONG_TEXT:
                name = f"texts/{len(self.texts)}.txt"
                self.texts[name] = value
                return {"text": name}
            case list():
                return [self.pack(item) for item in value]
            case tuple():
                return {"tuple": self.pack(list(value))}
            case dict():
                return {"dict": {key: self.pack(item) for key, item in value.items()}}
            case np.ndarray() if value.dtype.kind == "O":
                return {"names": self.pack(flatten(value.tolist()))}
            case np.ndarray():
                name = str(len(self.arrays))
                # safetensors scrambles arrays in any other order.
                self.arrays[name] = np.asarray(value, order="C")
                return {"array": name}
            case _ if is_sparse(value):
                shape = flatten(value.shape)
                return {"sparse": self.pack([value.data, value.indices, value.indptr, shape])}
        return value


def _unpack(entry: Any, arrays: dict[str, Array], archive: zipfile.ZipFile) -> Any:
    def unpack(child: Any) -> Any:
        return _unpack(child, arrays, archive)

    match entry:
        case list():
            return [unpack(item) for item in entry]
        case {"object": [str() as name, {"dict": _} as state]}:
            return Node(name, unpack(state))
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
            return _sparse(*unpack(parts))
        case dict():
            raise Misfit(f"unknown entry {list(entry)}")
    return entry


def _sparse(data: Array, columns: Array, starts: Array, shape: tuple[int, ...]) -> Any:
    # SciPy would cast indices that are no integers, and drop entries past the last row's end.
    require(
        columns.dtype.kind == starts.dtype.kind == "i"
        and starts[-1] == len(columns)
        and (starts[1:] >= starts[:-1]).all(),
        "a sparse matrix has broken indices",
    )
    matrix = scipy.sparse.csr_array((data, columns, starts), shape=shape)
    matrix.check_format(full_check=True)
    return matrix
