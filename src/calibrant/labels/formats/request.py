"""What a reader is asked for, and the few steps that all readers share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError, SettingError, choose
from calibrant.labels.dataset import Layout
from calibrant.tables.scores import SCALES
from calibrant.text_files import read_lines


@dataclass
class DatasetRequest:
    """The arguments of `read_dataset`. Without `labelled`, labels are neither needed nor read."""

    path: str
    rows: int
    like: Layout | None = None
    labelled: bool = True
    text: str | None = None
    labels: str | None = None
    id: str | None = None
    ignore: str | None = None
    separator: str | None = None
    columns: Sequence[str] | None = None
    encoding: str | None = None
    group: str | None = None
    time: str | None = None
    blank: str | None = None
    use: str | None = None
    image: str | None = None
    backbone: str | None = None
    scores: str | None = None
    keep: str | None = None

    def __post_init__(self) -> None:
        if self.scores:
            choose(SCALES, self.scores, "kind of scores")
        if self.blank not in (None, "none", "skip"):
            raise SettingError(
                f"--blank cannot be {self.blank!r}. Give none if no label applies to a row whose "
                "labels are blank, or skip if it is not labelled yet."
            )

    def refuse_columns(self, format: str) -> None:
        """A group or a date that was asked for must not be passed over."""
        named = {"--group": self.group, "--time": self.time, "--image": self.image or self.backbone}
        for option, name in named.items():
            if name and (option, name.lower()) != ("--time", "none"):
                raise DataError(
                    f"{self.path}: {format} has no columns for {option} to name. Save the rows "
                    "as a table, or leave the option out."
                )

    @property
    def known_labels(self) -> list[str]:
        return self.like.label_names if self.like else []

    @property
    def scale(self) -> str | None:
        """The scale of another model's scores, if the file has those for features."""
        return self.scores or (self.like.scores if self.like else None)

    @property
    def blank_answer(self) -> str | None:
        return self.blank or (self.like.blank if self.like else None)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield the lines with their numbers, and without their ends."""
        return enumerate((line.rstrip("\n") for line in read_lines(self.path, self.encoding)), 1)

    def batches[T](self, rows: Iterable[T]) -> Iterator[tuple[Array, list[T]]]:
        """Yield rows a batch at a time, with their running numbers as ids."""
        rows, done = iter(rows), 0
        while batch := list(islice(rows, self.rows)):
            yield np.arange(done + 1, done + len(batch) + 1), batch
            done += len(batch)
        if not done:
            raise DataError(
                f"{self.path}: it has no rows of data. Check that it was saved in full."
            )

    def error(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.path}, line {line}: {problem}")
