"""Items as a table to fill in: a line for each row, or for each triplet."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from calibrant.files import make_folder, plain_name, replacing
from calibrant.review.pictures import picture_of
from calibrant.review.records import Item, ModelCard, Record, kind_named
from calibrant.review.store import Store
from calibrant.tables import write_table

KEY = "calibrant_item"
ADVICE = {
    "labels": "Fill in the column `labels` like `suggested`, with [] if no label applies.",
    "graphs": "Fill in the column `right` with yes or no, for all triplets of an image.",
}

_TRIPLET = ["triplet", "subject", "predicate", "object"]
_AT_ONCE = 1000


def key_of(item: Item) -> str:
    """Spreadsheets would turn an id such as 007, 1e5 or 3-4 into something else."""
    return f"id:{item.id}"


def cells_of(card: ModelCard, item: Item) -> Record:
    """Return a label row's columns. Of a matrix, only the entries that are not zero are listed."""
    form = card.details["form"]
    if form["matrix"]:
        listed = (name if value == 1 else f"{name}={value}" for name, value in item.row.items())
        return {"features": " ".join(listed)}
    return {name: item.row.get(name) for name in form["columns"] if name not in form["photos"]}


def triplets_of(item: Item) -> list[Record]:
    scene = kind_named("graphs").question(item)
    names = [found["name"] for found in scene["objects"]]
    return [
        dict(
            zip(
                _TRIPLET, (at, names[r["subject"]], r["predicate"], names[r["object"]]), strict=True
            )
        )
        for at, r in enumerate(scene["relations"], 1)
    ]


def write(out: Path, store: Store, card: ModelCard, items: Sequence[Item]) -> str:
    """The answer's column is left blank, so that what nobody looked at is never a verdict."""
    folder = out.with_name(f"{plain_name(out).stem}-pictures")
    pictured = card.kind == "graphs" or any(item.photo_names for item in items)

    def lines(item: Item) -> Iterator[Record]:
        first: Record = {KEY: key_of(item), "id": item.id}
        if pictured:
            first["picture"] = _saved(picture_of(store, item), folder, item.number)
        if card.kind == "graphs":
            yield from (first | triplet | {"right": None} for triplet in triplets_of(item))
        else:
            suggested = kind_named(card.kind).question(item)["labels"] or "[]"
            yield _around(first, cells_of(card, item), {"suggested": suggested, "labels": None})

    _write_lines(out, (line for item in items for line in lines(item)))
    return ADVICE[card.kind]


def write_verdicts(out: Path, card: ModelCard, items: Iterable[Item]) -> int:
    """Write what people said, and return for how many items."""
    count = 0

    def lines() -> Iterator[Record]:
        nonlocal count
        for item in items:
            count, verdict = count + 1, item.verdict or []
            if card.kind == "graphs":
                for triplet, right in zip(triplets_of(item), verdict, strict=True):
                    yield {"id": item.id} | triplet | {"right": right}
            else:
                empty = [] if "json" in plain_name(out).suffix.lower() else "[]"
                yield _around({"id": item.id}, cells_of(card, item), {"labels": verdict or empty})

    _write_lines(out, lines())
    return count


def _around(first: Record, cells: Record, last: Record) -> Record:
    taken = first.keys() | last.keys()
    return first | {f"{n} (input)" if n in taken else n: c for n, c in cells.items()} | last


def _write_lines(out: Path, lines: Iterator[Record]) -> None:
    some = list(islice(lines, _AT_ONCE))
    with write_table(out, columns := list(some[0]) if some else ["id"]) as add:
        while some:
            add({name: [line[name] for line in some] for name in columns})
            some = list(islice(lines, _AT_ONCE))


def _saved(picture: bytes | None, folder: Path, number: int) -> str | None:
    if picture is None:
        return None
    make_folder(folder)
    with replacing(folder / f"{number}.jpg") as partial:
        partial.write_bytes(picture)
    return f"{folder.name}/{number}.jpg"
