"""How a label command ends when some photos could not be read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from calibrant.cli.output import say


@contextmanager
def failing_for_unreadable_photos() -> Iterator[None]:
    """Let the work finish, and then exit with status 1 if a photo was reported."""
    from calibrant.labels.features.photo_cells import UnreadablePhotoWarning

    show, faults = warnings.showwarning, 0

    def count(message: Warning | str, *details: Any) -> None:
        nonlocal faults
        faults += isinstance(message, UnreadablePhotoWarning)
        show(message, *details)

    with warnings.catch_warnings(action="always", category=UnreadablePhotoWarning):
        warnings.showwarning = count  # type: ignore[assignment]
        yield
    if faults:
        say(f"{faults:,} of the photos could not be read. Their rows have a confidence of 0.")
        raise typer.Exit(1)
