"""`calibrant labels compare`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.comparison import Table, check_outputs, show_comparison
from calibrant.cli.label_options import (
    Backbone,
    Blank,
    ColumnNames,
    Encoder,
    Finetune,
    Group,
    Id,
    Ignore,
    Jobs,
    Labels,
    Photos,
    Separator,
    Text,
    Time,
    Use,
    read_labelled,
)
from calibrant.cli.options import AsJson, Encoding, Report, Scores, Seed
from calibrant.cli.output import say


def compare(
    context: typer.Context,
    train: Annotated[Path, typer.Argument(help="Labelled rows to train and tune on.")],
    test: Annotated[Path, typer.Argument(help="Labelled rows to measure on.")],
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="The methods to compare. Default: all.")
    ] = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="Give up on a method after this long.")
    ] = 600,
    encoder: Encoder = None,
    finetune: Finetune = None,
    report: Report = None,
    table: Table = None,
    as_json: AsJson = False,
    text: Text = None,
    image: Photos = None,
    backbone: Backbone = None,
    labels: Labels = None,
    id: Id = None,
    ignore: Ignore = None,
    use: Use = None,
    scores: Scores = None,
    group: Group = None,
    time: Time = None,
    blank: Blank = None,
    separator: Separator = None,
    columns: ColumnNames = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> None:
    """Train several methods, and compare their accuracy, calibration and speed."""
    from calibrant.labels import comparison

    names = comparison.check_methods(methods.replace(",", " ").split() if methods else None)
    check_outputs(report, table, [train, test])
    known = read_labelled(context, train)
    unseen = read_labelled(context, test, like=known)
    result = comparison.compare(
        known, unseen, names, time_limit, seed, jobs, say, encoder=encoder, finetune=bool(finetune)
    )
    show_comparison(result, train, test, as_json, report, table)
    if not result:
        raise typer.Exit(1)
