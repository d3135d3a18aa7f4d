"""`calibrant serve`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli import graph_options
from calibrant.cli.review import SpotCheck, StoreOption, open_store
from calibrant.errors import needs_extra


def serve(
    model: Annotated[Path, typer.Argument(help="A model of either kind. Replace it at any time.")],
    store: StoreOption = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    spot_check: SpotCheck = 0.05,
    token: Annotated[
        str | None,
        typer.Option(envvar="CALIBRANT_TOKEN", help="Answer only requests that bear this."),
    ] = None,
    detector: graph_options.Detector = None,
    class_map: graph_options.ClassMap = None,
    task: graph_options.Task = None,
    balance: graph_options.Balance = None,
) -> None:
    """Answer requests over HTTP, and show people what needs review."""
    with needs_extra("serve"):
        from calibrant.review.desk import Desk
        from calibrant.serve import running

    options = {"task": task, "detector": detector, "balance": balance}
    names = graph_options.read_class_map(class_map) or None
    with (
        running.listen(host, port, token) as listening,
        open_store(store, spot_check) if store else nullcontext() as opened,
    ):
        desk = Desk(model, opened, **options, class_map=names)
        running.serve(desk, listening, token)
