"""Methods and models that other installed packages register, by an entry point."""

from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from calibrant.errors import SettingError, choose, warn

LABEL_METHODS = "calibrant.label_methods"
GRAPH_METHODS = "calibrant.graph_methods"
GRAPH_MODELS = "calibrant.graph_models"


def names_in(table: Mapping[str, object], group: str) -> list[str]:
    """Return our own names, and then those of the plug-ins."""
    return [*table, *sorted(entry_points(group=group).names - table.keys())]


def find[T](table: Mapping[str, T], group: str, name: str, what: str) -> T:
    """Return `table[name]`, or else import the plug-in of that name."""
    if name in table:
        return table[name]
    choose(dict.fromkeys(names_in(table, group)), name, what)
    found: T = _load(entry_points(group=group)[name])
    return found


def import_all() -> None:
    """Let the plug-ins register the classes that they store."""
    for group in (LABEL_METHODS, GRAPH_METHODS, GRAPH_MODELS):
        for entry in entry_points(group=group):
            try:
                _load(entry)
            except SettingError as error:  # It may not be the one that is needed.
                warn(str(error))


def _load(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except Exception as error:  # Importing other people's code may raise anything.
        raise SettingError(
            f"The plug-in {entry.name!r} cannot be imported from {entry.value} ({error!r:.200}). "
            "Mend its package, or uninstall it."
        ) from error
