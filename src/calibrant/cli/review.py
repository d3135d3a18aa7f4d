"""`calibrant review`, and the options of the commands that feed the queue."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from calibrant.cli.label_options import ColumnNames
from calibrant.cli.options import AsJson, Encoding, Seed
from calibrant.cli.output import (
    format_metric,
    print_json,
    print_table,
    printable,
    progress_bar,
    say,
)
from calibrant.errors import needs_extra

if TYPE_CHECKING:
    from calibrant.review.store import Store

app = typer.Typer(help="Work with the queue, and learn from its verdicts.", no_args_is_help=True)

_STORE_HELP = "a SQLite file, or postgresql://USER@HOST/DATABASE"
StoreArgument = Annotated[str, typer.Argument(help=f"The queue: {_STORE_HELP}.")]
StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="STORE", help=f"Keep a queue in {_STORE_HELP}.")
]
SpotCheck = Annotated[
    float,
    typer.Option(min=0, max=1, help="The share of all rows that --store sends to a person."),
]


def open_store(address: str, spot_check: float | None = None) -> Store:
    """Only a command that draws spot checks may make a store."""
    with needs_extra("serve"):
        from calibrant.review.store import Store

        return Store(address, spot_check or 0, create=spot_check is not None)


@contextmanager
def label_queue(
    address: str | None, spot_check: float, model: Any, name: str, out: Path
) -> Iterator[Any]:
    """Yield the `queue` of `labels.predict_file`."""
    with _feeding(address, spot_check, out) as store:
        if store:
            from calibrant.review.labels.predictor import ServedLabelModel
        yield store and ServedLabelModel(model, name).queue_in(store)


@contextmanager
def graph_queue(
    address: str | None, spot_check: float, model: Any, name: str, out: Path
) -> Iterator[Any]:
    """Yield the `queue` of `graphs.predicting.predict_file`."""
    with _feeding(address, spot_check, out) as store:
        if store:
            from calibrant.review.graphs.predictor import queue_images
        yield store and partial(queue_images, store, model, name)


@contextmanager
def _feeding(address: str | None, spot_check: float, out: Path) -> Iterator[Store | None]:
    if address is None:
        yield None
        return
    with open_store(address, spot_check) as store:
        from calibrant.files import check_output
        from calibrant.review.status import status_of

        check_output(out, [address])
        yield store
        found = status_of(store)
    say(f"{store.name}: {found.headline} {found.summary()}")


@app.command()
def status(store: StoreArgument, as_json: AsJson = False) -> None:
    """Say how the promise and the queue stand. The exit status is 1 if the promise is broken."""
    with open_store(store) as opened:
        from calibrant.review.status import status_of

        found = status_of(opened)
    if as_json:
        print_json(found.as_json())
    else:
        lines = [f"{found.card.name}: {found.headline}", *found.findings(), found.summary()]
        print(printable("\n".join(lines)))
    raise typer.Exit(int(found.promise == "broken"))


@app.command()
def export(
    store: StoreArgument,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="A .csv, .tsv or .jsonl; or a .json for Label Studio."),
    ],
    limit: Annotated[int | None, typer.Option(min=1, help="Take only so many items.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also take items that are with other people.")
    ] = False,
    answered: Annotated[
        bool, typer.Option("--answered", help="Write the verdicts so far, not the waiting items.")
    ] = False,
) -> None:
    """Write waiting items for people to fill in. Nobody else gets them for a week."""
    with open_store(store) as opened:
        from calibrant.review.exchange import export_items

        say(export_items(opened, out, limit, everything, answered))


@app.command(name="import")
def import_(
    store: StoreArgument,
    file: Annotated[Path, typer.Argument(help="A filled-in table, or Label Studio's JSON.")],
    encoding: Encoding = None,
) -> None:
    """Keep the verdicts in a file: all of them, or if one is faulty, none."""
    with open_store(store) as opened:
        from calibrant.review.exchange import import_verdicts

        with progress_bar("Importing"):
            outcome = import_verdicts(opened, file, encoding)
    say(outcome)


@app.command()
def update(
    store: StoreArgument,
    model: Annotated[Path, typer.Argument(help="The model in use.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="It may be MODEL itself.")],
    train: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The rows that a label model learned from.")
    ] = None,
    accuracy: Annotated[
        float | None, typer.Option(help="What to promise, if not what MODEL promises.")
    ] = None,
    columns: ColumnNames = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn from the verdicts, and certify on spot checks. Exit with 1 if MODEL is better."""
    with open_store(store) as opened, progress_bar("Updating"):
        from calibrant.review.updating import update_file

        names = columns.split(",") if columns else None
        result = update_file(
            opened, model, out, train, accuracy, seed, columns=names, encoding=encoding
        )
    if as_json:
        print_json(result.as_json())
    else:
        rows = [
            (
                name,
                *(
                    format_metric(m[name], "per_row" in name) if name in m else ""
                    for m in (result.old, result.new)
                ),
            )
            for name in result.old | result.new
        ]
        print(printable("\n".join(result.notes)))
        print_table((f"on {result.compared:,} spot checks", "old", "new"), rows)
    say(f"Saved {out}." if result.better else f"{result.why_not} Nothing was saved.")
    raise typer.Exit(int(not result.better))
