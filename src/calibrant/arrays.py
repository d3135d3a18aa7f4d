"""Names for the array types in signatures, and the one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile at the first call, cache on disk, and release the GIL for other threads."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered, which lets loops use vector instructions."""
    return _compile(function, fastmath={"reassoc", "contract", "arcp", "nsz", "nnan"})


def _compile(function: Function, fastmath: bool | set[str]) -> Function:
    import numba

    jit = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)
    return cast(Function, jit(function))
