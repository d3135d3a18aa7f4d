"""Another model's scores as probabilities. Their scale is declared, and never guessed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from calibrant.arrays import Floats
from calibrant.errors import choose
from calibrant.tables.cells import as_text
from calibrant.tables.table import Table

SCALES: dict[str, Callable[[Floats], Floats]] = {
    "probabilities": lambda scores: scores,
    "logits": lambda scores: np.exp(-np.logaddexp(0, -scores)),
    "log-probabilities": np.exp,
}
_ROUNDING = 1e-3  # Half precision overshoots 1 by about this.
_ENDLESS = {"inf": "1e9", "infinity": "1e9", "-inf": "-1e9", "-infinity": "-1e9"}


def read_scores(table: Table, column: str, scale: str) -> Floats:
    """Like `Table.numbers`, but a logit or a logarithm may be infinite."""
    if scale != "probabilities":
        cells = [_ENDLESS.get(as_text(c).strip().lower(), c) for c in table.cells(column)]
        table = replace(table, data={table.require(column): cells})
    return table.numbers(column)


def as_chances(scores: Floats, scale: str) -> Floats:
    """Convert scores, and undo rounding past 0 or 1. What lies further out is left to refuse."""
    with np.errstate(over="ignore", invalid="ignore"):
        chances = choose(SCALES, scale, "kind of scores")(scores)
    return np.where(abs(chances - 0.5) <= 0.5 + _ROUNDING, chances.clip(0, 1), chances)
