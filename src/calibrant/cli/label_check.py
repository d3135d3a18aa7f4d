"""`calibrant labels check`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.label_options import (
    Backbone,
    Blank,
    ColumnNames,
    Encoder,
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
from calibrant.cli.options import Encoding, Scores, Seed
from calibrant.cli.output import say, stage_bars


def check(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Labelled rows, as for `labels train`.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .jsonl to write.")],
    top: Annotated[int | None, typer.Option(min=1, metavar="N", help="List only N rows.")] = None,
    text: Text = None,
    image: Photos = None,
    backbone: Backbone = None,
    labels: Labels = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="rerank; or scores, on another model's.")
    ] = "rerank",
    encoder: Encoder = None,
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
    """List the rows whose labels are most likely wrong, each with a likelier set."""
    from calibrant.files import check_output
    from calibrant.labels import check_labels
    from calibrant.labels.formats.summary import describe
    from calibrant.tables.writing import separator_for, write_table

    separator_for(out)
    check_output(out, [file], "list of doubtful rows")
    data = read_labelled(context, file)
    say(describe(data))
    with stage_bars() as stages:
        found = check_labels(data, method, seed, stages=stages, encoder=encoder, n_jobs=jobs)
    found = {name: column[:top] for name, column in found.items()}
    with write_table(out, list(found)) as write:
        write(found)
    say(
        f"Wrote {len(found['id']):,} rows to {out}, the most doubtful first. Further down, "
        "most are only hard: stop reading when mistakes become rare."
    )
