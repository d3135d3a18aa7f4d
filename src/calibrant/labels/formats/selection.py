"""Let one option name many columns."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.labels.formats.request import DatasetRequest
from calibrant.tables.table import Table, listed, loose


def select_columns(option: str | None, columns: Sequence[str], path: str) -> list[str]:
    """Return, in the file's order, the columns named by `a`, `a,b`, `tag_*` or `first..last`."""
    if not option:
        return []
    keys = [loose(name) for name in columns]
    chosen: set[int] = set()
    for part in [option] if loose(option) in keys else option.split(","):
        key = loose(part)
        first, _, last = key.partition("..")
        if key in keys:
            found = [columns.index(part) if part in columns else keys.index(key)]
        elif first in keys and last in keys:
            found = list(range(keys.index(first), keys.index(last) + 1))
        else:
            found = [position for position, name in enumerate(keys) if fnmatchcase(name, key)]
        if not found:
            raise DataError(
                f"{path}: there is no column {part!r}. It has {listed(columns)}. Name one of those."
            )
        chosen.update(found)
    return [columns[position] for position in sorted(chosen)]


def kept_columns(request: DatasetRequest, table: Table) -> dict[str, Array]:
    names = select_columns(request.keep, table.columns, table.path)
    return {name: np.fromiter(table.cells(name), object, len(table)) for name in names}
