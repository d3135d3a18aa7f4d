"""Mistakes that a user can mend. Each message names the file, the place and the fix."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class CalibrantError(Exception):
    """The base of all our errors. The command line prints it and exits with status 2."""


class DataError(CalibrantError, ValueError):
    """An input file or array cannot be used."""


class SettingError(CalibrantError, ValueError):
    """An option has a value that cannot be used."""


class ModelFileError(CalibrantError):
    """A model file is damaged, too new, or of the wrong kind."""


class OutputError(CalibrantError):
    """A result cannot be written where it was asked for."""


class MissingExtraError(CalibrantError, ImportError):
    """An optional dependency is not installed."""


class CalibrantWarning(UserWarning):
    """The work goes on, but the user should know. The command line prints it as one line."""


def warn(message: str, kind: type[CalibrantWarning] = CalibrantWarning) -> None:
    warnings.warn(message, kind, stacklevel=3)


def note(message: str) -> None:
    """Say what was done. The command line prints it, and a program finds it in its log."""
    logging.getLogger("calibrant").info(message)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the place in front of any `DataError` raised inside."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{place}: {error}") from error


def choose[T](table: Mapping[str, T], name: str, what: str) -> T:
    """Return `table[name]`, or list the known names."""
    if name not in table:
        raise SettingError(f"Unknown {what}: {name!r}. Choose from {', '.join(table)}.")
    return table[name]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap imports of optional packages, so that a missing one names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed. Run: pip install "calibrant[{extra}]"'
        ) from error
