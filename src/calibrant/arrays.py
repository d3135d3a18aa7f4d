"""Names for the array types in signatures, and the one way that hot loops are compiled."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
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

    _announce_compiling()
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


@cache
def _announce_compiling() -> None:
    from numba.core import event

    class Announcer(event.Listener):
        told = False

        def on_start(self, _: object) -> None:
            if not self.told:
                self.told = True
                logging.getLogger("calibrant").info("Compiling for this machine. It is done once.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())
