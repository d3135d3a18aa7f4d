"""JSON Lines, one object a line, and JSON files that hold one list of objects."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from calibrant.errors import DataError
from calibrant.files import plain_name, read_lines
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table

# Each row gets a cell for every key of any row, so a small file could fill the memory.
MAX_CELLS = 1 << 28


def read(request: TableRequest) -> Iterator[Table]:
    numbered = enumerate(read_lines(request.path, request.encoding), 1)
    lines = (line for line in numbered if not line[1].isspace())
    head = list(islice(lines, 1))
    if head and (head[0][1].lstrip().startswith("[") or head[0][1].strip() == "{"):
        whole = _parse("".join(line for _, line in chain(head, lines)), head[0][0], request)
        yield from _batches(enumerate(_records(whole), 1), request, "record")
    else:
        records = ((at, _parse(line, at, request)) for at, line in chain(head, lines))
        first = list(islice(records, 2))
        if len(first) == 1 and plain_name(request.path).suffix.lower() == ".json":
            yield from _batches(enumerate(_records(first[0][1]), 1), request, "record")
        else:
            yield from _batches(chain(first, records), request, "line")


def _records(whole: Any) -> Any:
    """Find the rows of a file that is one value: a list, or what pandas and others wrap it in."""
    match whole:
        case [[str(), dict()], *_]:  # spaCy's pairs of a text and its annotations.
            return [_as_record(pair) for pair in whole]
        case {"data": [dict(), *_] as rows}:
            return rows
        case dict() if whole and all(isinstance(column, dict) for column in whole.values()):
            first, *others = whole.values()
            numbered = all(map(str.isdecimal, first))
            if (others or numbered) and all(column.keys() == first.keys() for column in others):
                return [{name: column[row] for name, column in whole.items()} for row in first]
    return whole if isinstance(whole, list) else [whole]


def _as_record(pair: Any) -> Any:
    match pair:
        case [str(text), dict(annotations)]:
            return {"text": text, **annotations}
    return pair


def table_of(records: Sequence[Any], name: str) -> Table:
    """Read one or more records that are already parsed, as if a file `name` listed them."""
    request = TableRequest(name, (), False, True, None, len(records))
    return next(_batches(enumerate(records, 1), request, "record"))


def _parse(text: str, line: int, request: TableRequest) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise DataError(
            f"{request.path}, line {line}: this is not valid JSON ({error}, counted from there). "
            "Write one whole object a line, and check that the file was saved in full."
        ) from error


def _batches(
    records: Iterator[tuple[int, Any]], request: TableRequest, unit: str
) -> Iterator[Table]:
    # Keys stay known from batch to batch, since a record may leave out what it has no value for.
    keys: dict[str, Any] = {}
    while True:
        positions, rows = [], []
        for position, record in islice(records, request.batch_rows):
            if not isinstance(record, dict):
                raise DataError(
                    f"{request.path}, {unit} {position}: this is not an object. "
                    'Write each row like {"id": 1, "text": "..."}.'
                )
            keys.update(record)
            positions.append(position)
            rows.append(record)
        if not rows:
            return
        names = request.choose_columns(list(keys))
        if len(names) * len(rows) > MAX_CELLS:
            raise DataError(
                f"{request.path}: {len(rows):,} rows with {len(names):,} different keys make over "
                f"{MAX_CELLS:,} cells. Use the same keys in all rows, or save as LIBSVM."
            )
        data = {name: [row.get(name) for row in rows] for name in names}
        yield Table(request.path, data, positions, unit)
