"""A model as plain data: nodes, lists, tuples, dicts, arrays, CSR matrices and JSON values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy

from calibrant.arrays import is_sparse
from calibrant.errors import ModelFileError
from calibrant.store.registry import name_of


class Node(dict[str, Any]):
    """The fields of one stored object, and the name of its type."""

    def __init__(self, type: str, fields: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        super().__init__(fields or {}, **more)
        self.type = type


def flatten(value: Any) -> Any:
    """Return a tree of storable things as plain data. Arrays are shared, not copied."""
    if name := name_of(type(value)):
        return Node(name, flatten(value.__getstate__() or {}))
    match value:
        case np.generic():
            return flatten(value.item())
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray():
            return value.astype(object) if value.dtype.kind == "U" else value
        case list() | tuple():
            return with_children(value, flatten)
        case dict() if all(isinstance(key, str) for key in value):
            return with_children(value, flatten)
        case _ if is_sparse(value):
            return scipy.sparse.csr_array(value)
    raise ModelFileError(
        f"A model file holds plain data only, and cannot store a {type(value).__name__}. "
        "Save this model with pickle or joblib instead."
    )


def with_children(value: Any, change: Callable[[Any], Any]) -> Any:
    """Return a copy of a container with each item changed. Anything else is returned as it is."""
    match value:
        case dict():
            items = {key: change(item) for key, item in value.items()}
            return Node(value.type, items) if isinstance(value, Node) else items
        case list():
            return [change(item) for item in value]
        case tuple():
            return tuple(change(item) for item in value)
    return value
