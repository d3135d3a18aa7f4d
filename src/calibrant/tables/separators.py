"""Find what joins the names in a column's cells, and stop where the names still look joined."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from calibrant.errors import DataError
from calibrant.tables.grammar import NUMBER, split

# These join names that also occur apart. Any other mark may be part of a name.
_SURE = "|\n;,#、，；،•\t"
_MARK = re.compile(r" (?:and|-) |<br ?/?>|\\n|[^\w\s.'’()[\]{}-]+")
_INNERMOST = re.compile(r"\([^()]*\)|\[[^][]*\]|\{[^{}]*\}")
_FEWEST_ROWS = 3
_MARKS_TRIED = 5
_MANY = 100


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
        for mark in dict.fromkeys((usual or "|", "|", "\n", ";#", ";", ","))
        if mark == usual or mark not in in_names
        if any(mark in cell and split(cell, mark) != [cell] for cell in cells)
    ]
    if not found:
        spaced = [cell for cell in cells if " " in cell]
        return (
            " " if spaced and all(all(map(NUMBER.fullmatch, c.split())) for c in spaced) else None
        )
    if ask and found[0] != usual:
        joined = {cell: split(cell, found[0]) for cell in cells if found[0] in cell}
        names = {name for cell in cells for name in joined.get(cell, [cell])}
        if found == [";", ","] and not further_separator(names, known):
            raise _question(min(joined), ";", ",")
        if found == [","] and not known and _never_apart(joined, cells):
            raise _question(min(joined), ",", "|")
    return found[0]


def further_separator(names: Collection[str], known: Collection[str]) -> str | None:
    """Return a separator that is still inside the names, going by the names that lack it."""
    every = {name.casefold() for name in (*names, *known)}
    for mark in _SURE:
        joined = _joined(names, mark).values()
        alone = sum(all(part.casefold() in every for part in parts) for parts in joined)
        if alone and alone >= len(joined) / 2:
            return mark
    return None


def check_unjoined(names: Collection[str], known: Collection[str], rows: int) -> None:
    """Ask about a mark that would leave fewer names, or that most rows have in a name of their own.

    "haze primary" is two labels and "machine learning" is one. Only counting can tell.
    """
    found = Counter(mark for name in names for mark in _MARK.findall(name))
    marks = [mark for mark, count in found.most_common(_MARKS_TRIED) if count > 1]
    marks = [*sorted(marks, key=len, reverse=True), " "]
    left = {mark: len(set(known).union(*(split(name, mark) for name in names))) for mark in marks}
    for mark in sorted(marks, key=left.__getitem__):
        joined = _joined(names, mark)
        if joined and (left[mark] < len({*known, *names}) or len(joined) > max(_MANY, rows / 2)):
            raise _question(min(joined), mark, "|")


def _joined(names: Collection[str], mark: str) -> dict[str, list[str]]:
    return {name: parts for name in names if mark in name and len(parts := split(name, mark)) > 1}


def check_brackets(names: Collection[str]) -> None:
    """Refuse names that look like pieces of a list that could not be read."""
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
        f"--separator '{mark}', or --separator '{other}' if '{mark}' is part of their names.",
    )
