"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
