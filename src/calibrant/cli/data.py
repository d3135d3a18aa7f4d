"""`calibrant data`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.output import printable, progress_bar, say

app = typer.Typer(help="Fetch public data sets.", no_args_is_help=True)


@app.command()
def get(
    name: Annotated[
        str,
        typer.Argument(help="bibtex, delicious, emotions, enron, medical, yeast, vrd, vrd-photos."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the files go. By default ./NAME.")
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="CALIBRANT_MIRROR", help="A server with NAME/FILE."),
    ] = None,
) -> None:
    """Download a data set, check it, and print its files."""
    from calibrant.datasets.downloads import SOURCES, download

    with progress_bar("Downloading") as progress:
        paths = download(name, out or name, mirror, progress)
    for path in paths:
        print(printable(str(path)))
    say(f"The data is the work of its authors: {SOURCES[name].credit}. Their terms apply.")
