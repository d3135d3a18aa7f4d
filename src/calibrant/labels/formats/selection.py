"""Let one option name many columns."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from calibrant.arrays import Array
from calibrant.errors import DataError
from calibrant.labels.formats.request import DatasetRequest
from calibrant.tables.table import Table, loose


def select_columns(option: str, columns: Sequence[str], path: str) -> list[str]:
    """Return, in the file's order, the columns named by `a`, `a,b`, `tag_*` or `first..last`."""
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
            shown = ", ".join(repr(name[:40]) for name in columns[:12])
            raise DataError(
                f"{path}: there is no column {part!r}. It has {shown}"
                f"{' and more' if len(columns) > 12 else ''}. Name one of those."
            )
        chosen.update(found)
    return [columns[position] for position in sorted(chosen)]


def kept_columns(request: DatasetRequest, table: Table) -> dict[str, Array]:
    names = select_columns(request.keep, table.columns, table.path) if request.keep else []
    return {name: np.fromiter(table.cells(name), object, len(table)) for name in names}


def ignored(request: DatasetRequest, columns: Sequence[str]) -> list[str]:
    return select_columns(request.ignore, columns, request.path) if request.ignore else []
