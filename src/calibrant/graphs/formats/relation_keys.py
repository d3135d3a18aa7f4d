"""Relations may be left out of a file, so those under another key must not pass for none."""

import re
from collections.abc import Iterable
from typing import Any

from calibrant.errors import DataError

_SYNONYMS = re.compile(r"relation(ship)?s?|rels|(rel|relation(ship)?)_annotations|triplets", re.I)
_HINTS = re.compile(r"relat|(^|_)rels?($|_)|tripl|edges|predicates|graph", re.I)
_ENDS = re.compile(r"subj|predicate(?!s)", re.I)


def with_relations_under(key: str, record: Any, parts: Iterable[str] = ()) -> Any:
    """Return the record with its relations under `key`, or name where they seem to be.

    `parts` are the keys of lists whose entries might hold relations of their own.
    """
    if not isinstance(record, dict) or record.get(key):
        return record
    found = [name for name, value in record.items() if value and _SYNONYMS.fullmatch(name)]
    if len(found) > 1:
        raise DataError(f'both "{found[0]}" and "{found[1]}" hold relations. Keep one, as "{key}".')
    if found:
        return record | {key: record[found[0]]}
    if key not in record:
        _refuse_strays(record, f'If so, rename it "{key}". If not, add "{key}": [].')
        for part in parts:
            for entry in record[part] if isinstance(record.get(part), list) else ():
                if isinstance(entry, dict):
                    fix = f'If so, move them to "{key}", beside "{part}". If not, add "{key}": [].'
                    _refuse_strays(entry, fix)
    return record


def _refuse_strays(record: dict[str, Any], fix: str) -> None:
    for name, value in record.items():
        if isinstance(value, list | dict) and value and _seems_relations(name, value):
            raise DataError(f'"{name:.60}" seems to hold relations. {fix}')


def _seems_relations(name: str, value: list[Any] | dict[str, Any]) -> bool:
    first = value[0] if isinstance(value, list) else next(iter(value.values()))
    if isinstance(first, dict) and any(map(_ENDS.match, first)):
        return True
    return isinstance(first, list | dict) and "categor" not in name and bool(_HINTS.search(name))
