"""Find the column that names a table's rows, so that predictions come back under those names."""

from collections.abc import Collection, Sequence

from calibrant.labels.features.roles import ID, words_of
from calibrant.labels.formats.request import DatasetRequest
from calibrant.tables import Table
from calibrant.tables.table import loose

_ID_WORDS = {"id", "uuid", "guid", "uid"}


def named_id(request: DatasetRequest, table: Table) -> str | None:
    """Return the column that the user or the model names, or else `id`."""
    if request.id:
        return table.require(request.id, "--id")
    usual = request.like.id_column if request.like else None
    return table.find(usual or "id") or table.find("id")


def evident_id(request: DatasetRequest, table: Table, left_out: dict[str, str]) -> str | None:
    """Return a column such as `ticket_id` that differs in every row and is no feature."""
    for name in _candidates(request, table.columns, left_out):
        if len(set(table.texts(name)) - {""}) == len(table):
            return name
    return None


def may_have_ids(request: DatasetRequest, columns: Sequence[str]) -> bool:
    named = request.id or (request.like.id_column if request.like else None) or "id"
    return loose(named) in map(loose, columns) or bool(_candidates(request, columns, {}))


def _candidates(
    request: DatasetRequest, columns: Collection[str], left_out: dict[str, str]
) -> list[str]:
    like = request.like
    roles = {loose(name): role for name, role in (like.left_out if like else left_out).items()}
    features = set(map(loose, like.features or ())) if like else set()
    found = [name for name in columns if roles.get(loose(name)) == ID]
    named = [
        name
        for name in (columns if like else found)
        if _ID_WORDS.intersection(words_of(name)) and loose(name) not in features
    ]
    return named + found
