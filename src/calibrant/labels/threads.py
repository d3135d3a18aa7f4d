"""Keep results the same whatever the number of threads."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def single_threaded_blas() -> AbstractContextManager[Any]:
    """BLAS splits its sums by thread, which changes their rounding. We bring our own threads."""
    limit: AbstractContextManager[Any] = _controller().limit(limits=1, user_api="blas")
    return limit


@cache
def _controller() -> ThreadpoolController:
    # Finding the loaded libraries takes milliseconds, as long as a small fit.
    return ThreadpoolController()
