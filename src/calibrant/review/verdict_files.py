"""Read the verdicts in a table that people filled in, or in what Label Studio exports."""

from collections import defaultdict

from calibrant.errors import DataError, warn
from calibrant.files import StrPath
from calibrant.labels.formats.exports import unwrap
from calibrant.review.records import ModelCard, Record
from calibrant.review.sheets import KEY
from calibrant.review.store import Store
from calibrant.tables import Table, read_table
from calibrant.tables.names import read_names
from calibrant.tables.table import listed


def read_verdicts(
    path: StrPath, store: Store, card: ModelCard, encoding: str | None = None
) -> tuple[list[Record], int]:
    """Return them as `Store.answer` takes them, and how many items are not filled in."""
    table = unwrap(read_table(path, [KEY, "id", "labels", "right"], encoding=encoding))
    if table.find(KEY):
        ids = [key.removeprefix("id:") for key in table.texts(KEY)]
    else:
        ids = table.texts("id")
    if card.kind == "labels":
        verdicts = _labels(table, ids, card.details["labels"])
    elif table.find("labels"):
        verdicts = _ticked_triplets(table, ids, store)
    else:
        verdicts = _marked_triplets(table, ids, store)
    return verdicts, len(set(ids) - {verdict["id"] for verdict in verdicts})


def _labels(table: Table, ids: list[str], known: list[str]) -> list[Record]:
    names = read_names(table, [table.require("labels")], known, usual="|")
    filled = zip(ids, names.rows, names.null | names.blank, strict=True)
    verdicts: list[Record] = [{"id": id, "labels": row} for id, row, gap in filled if not gap]
    if new := {name for verdict in verdicts for name in verdict["labels"]} - set(known):
        warn(
            f"{table.path}: the model does not know {listed(sorted(new))}. They count as new "
            "labels. If they are slips, mend them and import again."
        )
    return verdicts


def _ticked_triplets(table: Table, ids: list[str], store: Store) -> list[Record]:
    """Each choice starts with its triplet's number. Half of the people's votes are enough."""
    verdicts, items = [], store.find(ids)
    for row, (id, votes) in enumerate(zip(ids, table.cells("labels"), strict=True)):
        if not isinstance(votes, dict | None):
            raise DataError(f"{table.place(row)}: export scene graphs from Label Studio as JSON.")
        if votes is not None:
            ticked = {name.partition(".")[0] for name, share in votes.items() if share >= 0.5}
            numbers = range(1, len(items[id].answer["relations"]) + 1)
            verdicts.append({"id": id, "right": [str(number) in ticked for number in numbers]})
    return verdicts


def _marked_triplets(table: Table, ids: list[str], store: Store) -> list[Record]:
    marks: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    first: dict[str, int] = {}
    lines = zip(ids, table.texts("triplet"), table.flags("right", blank=False), strict=True)
    for row, ((id, number, right), text) in enumerate(
        zip(lines, table.texts("right"), strict=True)
    ):
        if text:
            first.setdefault(id, row)
            if marks[id].setdefault(number, bool(right)) != right:
                raise DataError(f"{table.place(row)}: this triplet is both right and wrong.")
    verdicts = []
    for id, item in store.find(list(marks)).items():
        numbers = [str(at + 1) for at in range(len(item.answer["relations"]))]
        if marks[id].keys() != set(numbers):
            raise DataError(
                f"{table.place(first[id])}: {len(marks[id])} of this image's {len(numbers)} "
                "triplets are marked. Mark all of them, or none."
            )
        verdicts.append({"id": id, "right": [marks[id][number] for number in numbers]})
    return verdicts
