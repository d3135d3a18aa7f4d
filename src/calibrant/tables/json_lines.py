"""JSON Lines, one object a line, and JSON files that hold one list of objects."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from calibrant.errors import DataError
from calibrant.files import plain_name
from calibrant.tables.request import TableRequest
from calibrant.tables.table import Table, loose
from calibrant.text_files import read_lines

# Each row gets a cell for every key of any row, so a small file could fill the memory.
MAX_CELLS = 1 << 28

_SURROGATES = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)


def read(request: TableRequest) -> Iterator[Table]:
    numbered = enumerate(read_lines(request.path, request.encoding), 1)
    lines = (line for line in numbered if not line[1].isspace())
    head = list(islice(lines, 2))
    if head and _is_one_value(head, request):
        whole = _parse("".join(line for _, line in chain(head, lines)), head[0][0], request)
        yield from _batches(enumerate(_records(whole, request.expected), 1), request, "record")
    else:
        records = ((at, _parse(line, at, request)) for at, line in chain(head, lines))
        yield from _batches(records, request, "line")


def _is_one_value(head: list[tuple[int, str]], request: TableRequest) -> bool:
    first = head[0][1].strip()
    if len(head) > 1 and first[0] + first[-1] in ("{}", "[]"):
        return False
    return first == "{" or first[0] == "[" or plain_name(request.path).suffix.lower() == ".json"


def _records(whole: Any, expected: frozenset[str]) -> Any:
    """Find the rows of a file that is one value: a list, or what pandas and others make of it."""
    if not isinstance(whole, dict) or not whole:
        return whole if isinstance(whole, list) else [whole]
    parts = list(whole.values())
    if expected.isdisjoint(map(loose, whole)):  # Its keys are no columns.
        match whole:
            case {"columns": list(names), "data": [list(), *_] as rows}:
                return [_zipped(names, row) for row in rows]
        if tables := [p for p in parts if isinstance(p, list) and p and isinstance(p[0], dict)]:
            return max(tables, key=len)
        if isinstance(parts[0], dict) and not expected.isdisjoint(map(loose, parts[0])):
            return [
                {"id": key, **row} if isinstance(row, dict) else row for key, row in whole.items()
            ]
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [_zipped(list(whole), list(row)) for row in zip(*parts, strict=True)]
    alike = all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts)
    if alike and (len(parts) > 1 or all(map(str.isdecimal, parts[0]))):
        return [{name: column[row] for name, column in whole.items()} for row in parts[0]]
    return [whole]


def _zipped(names: list[Any], row: Any) -> Any:
    fits = isinstance(row, list) and len(row) == len(names)
    return dict(zip(map(str, names), row, strict=True)) if fits else row


def _as_record(row: Any, place: str) -> dict[str, Any]:
    match row:
        case [str(text), dict(annotations)]:  # As spaCy's users write them.
            return {"text": text, **annotations}
    raise DataError(
        f'{place}: this is not an object. Write each row like {{"id": 1, "text": "..."}}.'
    )


def table_of(records: Sequence[Any], name: str) -> Table:
    """Read one or more records that are already parsed, as if a file `name` listed them."""
    request = TableRequest(name, (), False, True, None, len(records))
    return next(_batches(enumerate(records, 1), request, "record"))


def _parse(text: str, line: int, request: TableRequest) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        # Joined files have a byte-order mark each, and JavaScript cuts texts inside an emoji.
        with suppress(ValueError):
            return from_json(_SURROGATES.sub(lambda m: m[1] or "\ufffd", text.lstrip("\ufeff")))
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
                record = _as_record(record, f"{request.path}, {unit} {position}")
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
