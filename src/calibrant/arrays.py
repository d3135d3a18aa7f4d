"""Names for the array types in signatures, and the one way that hot loops are compiled."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Sparse = csr_array  # For modules that scene graphs share, which do not wait for SciPy.


_INTERPRETED_CELLS = 30_000  # Python gets through these before Numba has loaded.


def is_sparse(value: object) -> bool:
    """Nothing is until SciPy has been imported, so this never imports it."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile at the first call, cache on disk, and release the GIL for other threads."""
    return cast(Function, _Kernel(function))


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but sums may be reordered, which lets loops use vector instructions."""
    return cast(Function, _Kernel(function, {"reassoc", "contract", "arcp", "nsz", "nnan"}))


def light_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but plain Python until it has had much to do, so small jobs need no Numba.

    It must give the very same result either way.
    """
    return cast(Function, _LightKernel(function))


class _Kernel:
    """Numba is imported only once a kernel is called."""

    def __init__(self, function: Callable[..., Any], fastmath: bool | set[str] = False) -> None:
        update_wrapper(self, function)
        self.function, self.fastmath = function, fastmath

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.compiled(*arguments, **named)

    @cached_property
    def compiled(self) -> Any:
        import numba

        _announce_compiling()
        njit = numba.njit(nogil=True, error_model="numpy", fastmath=self.fastmath)
        dispatcher = njit(self.function)
        with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
            dispatcher.enable_caching()
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Lets other kernels call this one."""
        return self.compiled._numba_type_


class _LightKernel(_Kernel):
    cells = 0

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        self.cells += sum(map(np.size, arguments))
        if self.cells > _INTERPRETED_CELLS:
            return self.compiled(*arguments, **named)
        with np.errstate(all="ignore"):
            return self.function(*arguments, **named)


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
