"""Refuse work that cannot fit in memory, before it starts."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from calibrant.errors import DataError

_TRIFLE = 1 << 27
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(needed: float, job: str, remedy: str) -> None:
    if needed > _TRIFLE and needed > (free := free_memory()):
        raise DataError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and {max(free, 0) / 1e9:,.1f} GB "
            f"are free. {remedy}"
        )


@contextmanager
def refusing_to_run_out(job: str, remedy: str) -> Iterator[None]:
    """For what an estimate missed."""
    try:
        yield
    except MemoryError:
        raise DataError(f"{job} ran out of memory. {remedy}") from None


def free_memory() -> int:
    """Return the bytes that this process may still take: of the machine, its container, its cap."""
    import psutil

    process = psutil.Process()
    used, limits = process.memory_info(), [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):  # Without a limit, the file says "max".
        limits.append(int(_CONTAINER_LIMIT.read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - used.vms)
    return int(min(limits))
