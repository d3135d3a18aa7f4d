"""How long work tells its caller how far it is. The caller decides whether and how to show it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

type Progress = Callable[[int, int], None]  # of how much is done, and how much in all or 0
type Stages = Callable[[str], Progress]  # starts the stage of this title, and ends the last
type Bars = Callable[[str], AbstractContextManager[Progress]]  # shows one with this title

_bars: ContextVar[Bars | None] = ContextVar("bars", default=None)
_of_batches: ContextVar[Progress] = ContextVar("of_batches", default=lambda done, total: None)


def start_stage(stages: Stages | None, title: str) -> Progress:
    """Start a stage, whether or not anyone is watching."""
    return stages(title) if stages else lambda done, total: None


def under_heading(stages: Stages | None, heading: str) -> Stages:
    """Return stages whose titles begin with `heading`, for one part of a larger job."""
    return lambda title: start_stage(stages, f"{heading}: {title}")


def part_of(progress: Progress, part: int, parts: int) -> Progress:
    """Return the progress of one of several equal parts, the first being 0."""
    return lambda done, total: progress(100 * part + (total and 100 * done // total), 100 * parts)


def counted[T](results: Iterable[T], total: int, progress: Progress) -> Iterator[T]:
    """Pass the results on, and tell of each."""
    for done, result in enumerate(results, 1):
        progress(done, total)
        yield result


@contextmanager
def holding[T](variable: ContextVar[T], value: T) -> Iterator[None]:
    """Meanwhile, give the variable this value."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def showing_side_jobs(bars: Bars) -> AbstractContextManager[None]:
    """Meanwhile, give each `side_job` one of these bars."""
    return holding(_bars, bars)


def side_job(title: str) -> AbstractContextManager[Progress]:
    """Return the progress of slow work that any stage may come upon, such as a network's."""
    return bars(title) if (bars := _bars.get()) else nullcontext(lambda done, total: None)


def watching_batches(progress: Progress) -> AbstractContextManager[None]:
    """Meanwhile, tell `progress` how far each pass of a model over its rows has come."""
    return holding(_of_batches, progress)


def counted_batches[T](results: Iterable[T], total: int) -> list[T]:
    return list(counted(results, total, _of_batches.get()))
