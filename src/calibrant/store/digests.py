"""Fingerprints of stored things. Model files hold them, so the recipe must never change."""

import hashlib
import json
from typing import Any

import numpy as np

from calibrant.arrays import is_sparse
from calibrant.store.tree import Node, flatten, with_children


def digest(*things: Any) -> str:
    """Return 32 hex digits that change when any stored value in `things` does.

    They are the same before saving and after loading, and for a `Node` and its object.
    """
    found = hashlib.sha256()

    def outline(value: Any) -> Any:
        match value:
            case Node():
                return {"object": [value.type, outline(dict(sorted(value.items())))]}
            case dict():
                return {"dict": with_children(value, outline)}
            case np.ndarray() if value.dtype.kind == "O":
                return {"names": outline(flatten(value.tolist()))}
            case np.ndarray():
                found.update(np.ravel(value).view(np.uint8).data)
                return {"array": [value.dtype.str, value.shape]}
            case _ if is_sparse(value):
                # SciPy may sort a matrix in place, or narrow its indices, at any time.
                rows = value if value.has_sorted_indices else value.sorted_indices()
                places = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
                return {"sparse": outline([rows.data, *places, flatten(rows.shape)])}
        return with_children(value, outline)

    found.update(json.dumps(outline(flatten(things))).encode())
    return found.hexdigest()[:32]
