"""What a caller knows about a table before it is read, and the limits on any table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from calibrant.errors import DataError
from calibrant.tables.table import loose

MAX_COLUMNS = 200_000


@dataclass(frozen=True)
class TableRequest:
    path: str
    expect: Sequence[str]
    only: bool
    header: bool | Sequence[str]
    encoding: str | None
    batch_rows: int
    blank_rows: Callable[[list[str]], bool] | None = None

    @cached_property
    def expected(self) -> frozenset[str]:
        return frozenset(map(loose, self.expect))

    def choose_columns(self, names: Sequence[str]) -> list[str]:
        """Return the columns to keep. If an expected one is absent, all are, to be listed."""
        if len(names) > MAX_COLUMNS:
            raise DataError(
                f"{self.path}: it has over {MAX_COLUMNS:,} columns. Keep fewer, or save sparse "
                "features as LIBSVM."
            )
        if self.only and self.expected <= set(map(loose, names)):
            return [name for name in names if loose(name) in self.expected]
        return list(names)
