"""The standard toolkits' lists of names, in which id 0 is background."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from calibrant.errors import DataError, located
from calibrant.graphs.formats.records import Name, checked, read_companion

VG_NAMES = "*dicts*.json"
GQA_NAMES = "*ID_Info.json"


@dataclass
class _Lists:
    ind_to_classes: list[Name]
    ind_to_predicates: list[Name]


@dataclass
class _Dictionaries:
    idx_to_label: dict[int, Name]
    idx_to_predicate: dict[int, Name]


def recognises(document: object) -> bool:
    return isinstance(document, dict) and bool({"idx_to_label", "ind_to_classes"} & set(document))


def read_names(path: Path, patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the classes and predicates in a file beside `path`, each led by background."""
    document = read_companion(path, patterns, dict[str, object])
    with located(f"{path}: the names beside it"):
        if "ind_to_classes" in document:
            lists = checked(_Lists, document)
            return lists.ind_to_classes, lists.ind_to_predicates
        names = checked(_Dictionaries, document)
        return _as_list(names.idx_to_label), _as_list(names.idx_to_predicate)


def _as_list(names: dict[int, str]) -> list[str]:
    ids = sorted(names.keys() - {0})
    if ids != list(range(1, len(ids) + 1)):
        raise DataError("the ids must run from 1 without gaps.")
    return ["__background__", *(names[index] for index in ids)]
