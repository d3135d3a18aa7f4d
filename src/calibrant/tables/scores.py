"""Another model's scores as probabilities. Their scale is declared, and never guessed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import DataError, choose
from calibrant.tables.table import Table

SCALES: dict[str, Callable[[Floats], Floats]] = {
    "probabilities": lambda scores: scores,
    "logits": lambda scores: np.exp(-np.logaddexp(0, -scores)),
    "log-probabilities": np.exp,
}
_ROUNDING = 1e-3  # Half precision overshoots 1 by about this.
_ENDLESS = {"inf": np.inf, "infinity": np.inf, "-inf": -np.inf, "-infinity": -np.inf}


def read_scores(table: Table, column: str) -> Floats:
    """Like `Table.numbers`, but a logit or a logarithm may be infinite."""
    with suppress(DataError):
        return table.numbers(column)
    endless = np.array([_ENDLESS.get(text.lower(), 0) for text in table.texts(column)])
    cells = ["" if end else cell for cell, end in zip(table.cells(column), endless, strict=True)]
    finite = replace(table, data={table.require(column): cells}).numbers(column)
    return np.where(endless, endless, finite)


def as_chances(scores: Floats, scale: str) -> Floats:
    """Convert scores, and undo rounding past 0 or 1. What lies further out is left to refuse."""
    with np.errstate(over="ignore", invalid="ignore"):
        chances = choose(SCALES, scale, "kind of scores")(scores)
    return np.where(abs(chances - 0.5) <= 0.5 + _ROUNDING, chances.clip(0, 1), chances)
