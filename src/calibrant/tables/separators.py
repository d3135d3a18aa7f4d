"""Find what joins the names in a column's cells, and stop where the names still look joined."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from calibrant.errors import DataError
from calibrant.tables.grammar import NUMBER, split

# Between names that also occur apart, the first kind joins them, and the second may be in a name.
_SURE, _DOUBTFUL = "|\n;,#、，；\t", "/+&"
_INNERMOST = re.compile(r"\([^()]*\)|\[[^][]*\]|\{[^{}]*\}")
_FEWEST_ROWS = 3


class Unclear(DataError):
    """A question about the first cell that holds `text`."""

    def __init__(self, text: str, message: str) -> None:
        super().__init__(message)
        self.text = text


def main_separator(
    cells: Mapping[str, int], known: Collection[str], usual: str | None, ask: bool
) -> str | None:
    """`cells` counts the rows of each text. `usual` is the separator of the training file."""
    in_names = {mark for mark in ";," if any(mark in name for name in known)}
    found = [
        mark
        for mark in dict.fromkeys((usual or "|", "|", "\n", ";", ","))
        if (mark == usual or mark not in in_names) and any(mark in cell for cell in cells)
    ]
    if not found:
        spaced = [cell for cell in cells if " " in cell]
        return (
            " " if spaced and all(all(map(NUMBER.fullmatch, c.split())) for c in spaced) else None
        )
    if ask and found[0] != usual:
        joined = {cell: split(cell, found[0]) for cell in cells if found[0] in cell}
        names = {name for cell in cells for name in joined.get(cell, [cell])}
        if found == [";", ","] and not further_separator(names, known, False):
            raise _question(min(joined), ";", ",")
        if found == [","] and not known and _never_apart(joined, cells):
            raise _question(min(joined), ",", "|")
    return found[0]


def further_separator(names: Collection[str], known: Collection[str], ask: bool) -> str | None:
    """Return a separator that is still inside the names, going by the names that lack it."""
    every = {name.casefold() for name in (*names, *known)}
    for mark in _SURE + _DOUBTFUL * ask:
        joined = {n: parts for n in names if mark in n and len(parts := split(n, mark)) > 1}
        alone = [n for n, parts in joined.items() if all(p.casefold() in every for p in parts)]
        if mark in _SURE and alone and len(alone) >= len(joined) / 2:
            return mark
        if len(alone) > max(1, len(joined) / 2):
            raise _question(min(alone), mark, "|")
    return None


def check_names(names: Collection[str], separator: str | None) -> None:
    """Refuse names that look like several, or like pieces of a list that could not be read."""
    # "haze primary" is two labels and "machine learning" is one. Only counting can tell.
    spaced = [name for name in names if " " in name]
    if spaced and not separator and len({w for name in names for w in name.split()}) < len(names):
        raise _question(min(spaced), " ", "|")
    for name in sorted(names):
        rest = _INNERMOST.sub("", _INNERMOST.sub("", name))
        if re.search(r"^[][({]|[]}]$|['\"]\)$", rest):
            raise Unclear(
                name,
                f"the label {name[:60]!r} has an unmatched bracket. Mend the cell, or give "
                "--separator '|' if the bracket is part of the name.",
            )


def _never_apart(joined: Mapping[str, list[str]], cells: Mapping[str, int]) -> bool:
    """Whether the parts of joined cells keep their places, and no cell has one of them alone."""
    places = Counter(
        part for part, _ in {(p, at) for ps in joined.values() for at, p in enumerate(ps)}
    )
    return (
        sum(cells[cell] for cell, parts in joined.items() if len(parts) > 1) >= _FEWEST_ROWS
        and len(joined) < len(cells)
        and max(places.values()) == 1
        and not any(part in cells or NUMBER.fullmatch(part) for part in places)
    )


def _question(example: str, mark: str, other: str) -> Unclear:
    return Unclear(
        example,
        f"it is unclear what separates the labels in {example[:60]!r}. Say so with "
        f"--separator {mark!r}, or --separator {other!r} if {mark!r} is part of their names.",
    )
