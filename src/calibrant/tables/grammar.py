"""What one cell of labels or scores says, whoever wrote it.

    cell     = sequence | mapping | text
    sequence = items in [], (), {} or <>, with or without quotes; or each in its own: <a><b>
    mapping  = {name: number}, pairs of a name and a number, or objects with a label and a score

Quotes around a cell or a name do not count, nor does a type before a bracket, as in `set([1])`.
Text may still be joined names. Only the whole column can tell, in `separators.py`.
"""

import ast
import csv
import re
import warnings
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from calibrant.errors import DataError
from calibrant.tables.cells import MARKS, as_text

# In a mapping, None is a label that nobody was asked about.
type Cell = str | list[str] | dict[str, float | None] | None

NUMBER = re.compile(r"[-+]?(\d++\.?+\d*+|\.\d++)([eE][-+]?\d++)?", re.ASCII)
_CLOSING = {"[": "]", "(": ")", "{": "}", "<": ">"}
_TYPE = re.compile(r"(c|character|tensor|array|ARRAY|[Ll]ist|(frozen)?set|\w+(Array|Dict))(?=[([])")
_IN_QUOTES = re.compile(r"""\\?["'“‘]([^"“”]*?)\\?["'”’]""")
_ELLIPSIS = re.compile(r"[\s,]\.\.\.[\s,\])}]")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?""")
_PAIR = re.compile(r"(.+?)\s?[:=]\s*+([^\s:=]++)")
_WRAPPERS = ("choices", "taxonomy", "cats", "labels")
_NAME_KEYS = ("label", "name", "value", "tag", "title", "text")
_SCORE_KEYS = ("score", "confidence", "probability", "prob")
_LONGEST = 1 << 22


def parse(cell: Any, separator: str | None = None) -> Cell:
    """Read a cell that came as text or with a type. `separator` joins names in brackets."""
    if isinstance(cell, str):
        cell = _structure(cell.strip(), separator)
    match cell:
        case str() | None:
            return cell
        case dict():
            return _mapping(cell)
        case list() | tuple():
            return _sequence(cell)
    return as_text(cell) or None


def split(text: str, separator: str | None) -> list[str]:
    """Split joined names, but not inside the parentheses of a name."""
    if separator in (",", ";") and "(" in text:
        parts = re.findall(rf"(?:\([^()]*\)|[^{separator}])+", text)
    else:
        parts = text.split(separator) if separator else [text]
    return list(filter(None, map(_unquoted, parts)))


def _unquoted(text: str) -> str:
    found = _IN_QUOTES.fullmatch(text := text.strip())
    return found[1].strip() if found else text


def pairs_in(items: list[str]) -> dict[str, float | None] | None:
    """Read items such as `a: 0.9` or `b=true`, if all are such."""
    found = [pair for item in items if len(item) < 500 and (pair := _PAIR.fullmatch(item))]
    with suppress(DataError):
        if found and len(found) == len(items):
            return {pair[1].strip(): _share(pair[2]) for pair in found}
    return None


def _structure(text: str, separator: str | None) -> Any:
    body = text[kind.end() :] if (kind := _TYPE.match(text)) else text
    bracketed = len(body) > 1 and _CLOSING.get(body[0]) == body[-1]
    if not bracketed and not (text.startswith(("'", '"')) and text.endswith(text[0])):
        return text
    if len(text) > _LONGEST:
        raise DataError(f"it has over {_LONGEST:,} characters. List only the labels that apply.")
    if bracketed and "..." in text and _ELLIPSIS.search(_QUOTED.sub("", text)):
        raise DataError("it was shortened with '...' when it was printed. Write it out in full.")
    literal = kind or any(mark in text for mark in ('"', "'", "np.", "null", "None", "nan"))
    if not literal or (value := _loaded(text)) is None:
        return _bare(body, separator) if bracketed else text
    if isinstance(value, str) and not bracketed:
        return _structure(value.strip(), separator)
    return value if isinstance(value, list | dict) else [value]


def _loaded(text: str) -> Any:
    """Read JSON, or what Python, NumPy, PyTorch or R print, or return None. Nothing is run."""
    with suppress(ValueError):
        return from_json(text)
    if text == "character(0)":
        return []
    # NumPy prints its arrays without commas, and Python would join the names into one.
    spelled = _QUOTED.sub(lambda found: found[1] + ("," if found[2] else ""), text)
    with (
        suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return _literal(ast.parse(spelled, mode="eval").body)
    return None


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(args=[only]):
            return _literal(only)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Call(args=items):
            return list(map(_literal, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case ast.Name("nan"):
            return None
    return ast.literal_eval(node or "")


def _bare(text: str, separator: str | None) -> Any:
    opening, inner, closing = text[0], text[1:-1].strip(), text[-1]
    if inner.startswith(opening) and inner.find(closing) == len(inner) - 1:
        return _bare(inner, separator)  # A batch of one row.
    groups = re.split(rf"\{closing}[\s,;|]*+\{opening}", inner)
    if any(closing in group for group in groups):
        return text  # As in "(a) and (b)".
    if len(groups) > 1:
        return groups
    separator = separator or next((mark for mark in "|;," if mark in inner), None)
    if separator == "," and '"' in inner:  # PostgreSQL quotes only the names that need it.
        with suppress(csv.Error):
            items = next(csv.reader([inner], skipinitialspace=True, escapechar="\\"))
            return list(map(_unquoted, items))
    if separator:
        items = split(inner, separator)
    elif all(NUMBER.fullmatch(word) or word in ("True", "False") for word in inner.split()):
        items = inner.split()
    else:
        items = split(inner, "\n")
    return (opening == "{" and pairs_in(items)) or items


def _mapping(cell: dict[Any, Any]) -> Cell:
    match cell:
        case {"labels": list(names), "scores": list(scores)} if len(names) == len(scores):
            return dict(zip(map(_name, names), map(_share, scores), strict=True))
    for key in _WRAPPERS:
        if isinstance(inner := cell.get(key), list | dict):
            return parse(inner)
    score = next((key for key in _SCORE_KEYS if key in cell), None)
    for key in _NAME_KEYS:
        if key in cell and (isinstance(cell[key], str) or (score and key == "label")):
            return {_name(cell[key]): _share(cell[score]) if score else 1.0}
    return {_name(name): _share(value) for name, value in cell.items()}


def _sequence(items: list[Any] | tuple[Any, ...]) -> Cell:
    if not any(isinstance(item, list | tuple | dict) for item in items):
        return [name for item in items if (name := as_text(item).strip())]
    shares: dict[str, float | None] = {}
    for item in items:
        match item:
            case [str(name), int() | float() as share]:
                shares[name] = _share(share)
            case [int(), int(), str(), *_] | {"start": int(), "end": int()}:
                raise DataError("it marks a span of the text. Give labels of the whole text.")
            case [str(), *_]:  # A path in a taxonomy.
                shares[" > ".join(map(_name, item))] = 1.0
            case dict() | [dict(), *_] if isinstance(inner := parse(item), list | dict):
                shares |= inner if isinstance(inner, dict) else dict.fromkeys(inner, 1.0)
            case [*_] if len(items) == 1:
                return _sequence(item)
            case _:
                shares[_name(item)] = 1.0
    return shares


def _name(item: Any) -> str:
    if isinstance(item, list | tuple | dict) or not (name := as_text(item).strip()):
        raise DataError(f'{str(item)[:40]!r} is no name. Write the labels as ["a", "b"].')
    return name


def _share(value: Any) -> float | None:
    if type(value) is float:
        return value if value == value else None
    if not (text := as_text(value).strip().lower()) and not isinstance(value, list):
        return None
    if text in MARKS:
        return float(MARKS[text])
    if isinstance(value, list) or not NUMBER.fullmatch(text):
        raise DataError(f'{text[:40]!r} is no number or flag. Write the labels as ["a", "b"].')
    return float(text)
