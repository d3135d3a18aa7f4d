"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.errors import SettingError

Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object of fractions.")]
Report = Annotated[Path | None, typer.Option(metavar="PAGE", help="Also write an HTML report.")]
Encoding = Annotated[
    str | None, typer.Option(help="The file's encoding, if not UTF-8, UTF-16 or cp1252.")
]
Scores = Annotated[
    str | None,
    typer.Option(
        metavar="KIND",
        help="Another model's scores are probabilities, logits or log-probabilities.",
    ),
]
Level = Annotated[float, typer.Option(help="The chance with which the promise must hold.")]


def refuse(source: str, **options: object) -> None:
    """Name the first of these options that was given, since none applies to this `source`."""
    for name, value in options.items():
        if value is not None:
            raise SettingError(f"--{name} does not apply to {source}. Leave it out.")
