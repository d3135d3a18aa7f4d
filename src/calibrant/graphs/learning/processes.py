"""The processes that train together: one, or those that `torchrun` started.

No `Accelerator` is made: all those in a program share one precision, and the user may have one.
"""

import os
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any, cast

from torch import distributed

from calibrant.graphs.models import network_device

# One process may work alone for hours. If it fails, the launcher ends the others.
_PATIENCE = timedelta(days=7)


def is_first_process() -> bool:
    """All processes end with the same results, so only the first writes and prints them."""
    return os.environ.get("RANK", "0") == "0"


def rank_and_count() -> tuple[int, int]:
    """Return this process's number, and how many there are. The first call connects them."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, 1
    if not distributed.is_initialized():
        from accelerate import PartialState

        PartialState(cpu=network_device().type == "cpu")
    return distributed.get_rank(), distributed.get_world_size()


def from_everyone[T](mine: T) -> list[T]:
    """Wait for all processes, however long they take, and return what each gave."""
    found = [mine] * rank_and_count()[1]
    if len(found) > 1:
        distributed.all_gather_object(found, mine, _patient_group())
    return found


def wait_for_everyone() -> None:
    from_everyone(None)


def from_the_first[T](work: Callable[[], T]) -> T:
    """Let only the first process do the work, and give its result to all."""
    wait_for_everyone()  # They connect now, so that nobody waits for that.
    return cast(T, from_everyone(work() if is_first_process() else None)[0])


@cache
def _patient_group() -> Any:
    """The GPUs' own group gives up after ten minutes."""
    return distributed.new_group(backend="gloo", timeout=_PATIENCE)
