"""What a comparison of methods found, for label sets and scene graphs alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from calibrant.arrays import Bools, Floats, Ints


class ByPredicate(NamedTuple):
    """What shows whether a scene-graph model favours common predicates."""

    true: Ints  # of each prediction
    predicted: Ints
    training_counts: Ints  # of each predicate, like the norms and biases of its classifier
    norms: Floats
    biases: Floats


@dataclass
class Result:
    """One trained model on the test data."""

    metrics: dict[str, float]  # those of `evaluate`, and the seconds of training
    confidence: Floats  # of each row's set, or of each annotated pair's predicate
    correct: Bools
    by_predicate: ByPredicate | None = None
    processor_seconds: float | None = None


class Column(NamedTuple):
    """How a table shows a metric. By default a fraction is shown in hundredths."""

    key: str
    title: str
    unit: str = ""
    digits: int = 1
    scale: float = 100
    up_to: str | None = None  # the key of the upper end, if this is a range

    def cell(self, summary: Mapping[str, float]) -> str:
        joint, second = (" to ", self.up_to) if self.up_to else (" ± ", f"{self.key}_sd")
        values = [self.scale * summary[key] for key in (self.key, second) if key in summary]
        return joint.join(f"{value:.{self.digits}f}{self.unit}" for value in values) or "-"


class TextTable(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Presentation:
    """How a kind of comparison is shown. Its methods compete for the highest `headline`."""

    title: str
    note: str
    columns: Sequence[Column]
    headline: Column
    subject: str = "method"


@dataclass(eq=False)
class Comparison(Mapping[str, list[Result]]):
    """Maps each method that finished to its results, one for each seed."""

    presentation: Presentation = field(repr=False)
    methods: dict[str, list[Result]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # why the others did not finish
    calibrators: Comparison | None = None  # of several confidences in the same predictions

    def __getitem__(self, name: str) -> list[Result]:
        return self.methods[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.methods)

    def __len__(self) -> int:
        return len(self.methods)

    def metrics(self) -> dict[str, dict[str, float]]:
        return {name: summarise(results) for name, results in self.items()}

    def as_dict(self) -> dict[str, dict[str, Any]]:
        """What `--json` prints: each method's metrics, or its `error`."""
        return {**self.metrics(), **{name: {"error": why} for name, why in self.failures.items()}}

    def tables(self) -> list[TextTable]:
        """What the command prints: the methods, any calibrators, and what did not finish."""
        tables, failed = [], []
        for part in [self] if self.calibrators is None else [self, self.calibrators]:
            presentation = part.presentation
            header = [presentation.subject, *(column.title for column in presentation.columns)]
            tables.append(
                TextTable(
                    presentation.title,
                    presentation.note,
                    header,
                    rows_of(part, presentation.columns),
                )
            )
            prefix = "" if part is self else f"{presentation.subject} "
            failed += [[prefix + name, why] for name, why in part.failures.items()]
        tables.append(TextTable("Not finished", "", ["method", "why"], failed))
        return [table for table in tables if table.rows]


def summarise(results: Sequence[Result]) -> dict[str, float]:
    """Each metric's mean over the seeds, and if several, its standard deviation as `NAME_sd`."""
    summary: dict[str, float] = {}
    for name, first in results[0].metrics.items():
        values = [result.metrics[name] for result in results if name in result.metrics]
        if isinstance(first, int) and len(set(values)) == 1:  # a count, such as of images
            summary[name] = first
            continue
        summary[name] = float(np.mean(values))
        if len(values) > 1:
            summary[f"{name}_sd"] = float(np.std(values, ddof=1))
    return summary


def rows_of(results: Mapping[str, Sequence[Result]], columns: Sequence[Column]) -> list[list[str]]:
    summaries = {name: summarise(found) for name, found in results.items()}
    return [[name, *(column.cell(s) for column in columns)] for name, s in summaries.items()]
