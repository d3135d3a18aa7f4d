"""Prepared rows, cut into the batches that a model predicts at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from joblib import Parallel, delayed

from calibrant.progress import counted_batches


@dataclass
class Batches:
    """`X` has the rows as they were given, and `inputs` what the method reads of them.

    With a dict as `kept`, each batch is cut once, so what a method notes on it is found again.
    """

    X: Any
    inputs: Any
    size: int
    kept: dict[int, Any] | None = None

    def map[T](self, work: Callable[[Any], T], n_jobs: int | None) -> list[T]:
        starts = range(0, self.inputs.shape[0], self.size)
        if len(starts) <= 1:
            return [work(self.inputs)]
        parallel = Parallel(n_jobs, require="sharedmem", return_as="generator")
        return counted_batches(parallel(delayed(work)(self._at(at)) for at in starts), len(starts))

    def _at(self, start: int) -> Any:
        kept = {} if self.kept is None else self.kept
        if start not in kept:
            kept[start] = self.inputs[start : start + self.size]
        return kept[start]
