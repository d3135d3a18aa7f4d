"""Options of the label commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from calibrant.cli.output import progress_bar

if TYPE_CHECKING:
    from calibrant.labels import Dataset


def _column(help: str) -> Any:
    return typer.Option(metavar="COL", help=help)


Text = Annotated[str | None, _column("The column with the text, if not `text`.")]
Labels = Annotated[
    str | None,
    _column("The column with the labels, or one 0/1 column each: a,b or tag_* or first..last."),
]
Photos = Annotated[str | None, _column("The column with the photos' paths, if it is not found.")]
Backbone = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The network that looks at photos, if not DINOv2-small."),
]
Id = Annotated[str | None, _column("The column that names the rows, if not `id`.")]
Ignore = Annotated[str | None, _column("Columns not to learn from: a,b or tmp_*.")]
Use = Annotated[
    str | None, _column("Columns to learn from, though they look like row numbers or a giveaway.")
]
Group = Annotated[
    str | None, _column("The column that says which rows belong together, such as a customer.")
]
Time = Annotated[str | None, _column("The column of dates, or none. It is found if not given.")]
Blank = Annotated[
    str | None,
    typer.Option(metavar="none|skip", help="A blank cell means no labels, or not yet labelled."),
]
Keep = Annotated[str | None, _column("Columns to copy beside the predictions: a,b or '*'.")]
Separator = Annotated[str | None, typer.Option(help="What joins the labels in a cell.")]
ColumnNames = Annotated[
    str | None, typer.Option(metavar="A,B", help="The columns of a table that has no header.")
]
Decode = Annotated[
    str | None,
    typer.Option(metavar="set|f1", help="Aim at exactly right sets (default), or at the best F1."),
]
MinLabels = Annotated[int | None, typer.Option(min=0, help="The fewest labels to predict.")]
MaxLabels = Annotated[int | None, typer.Option(min=0, help="The most labels to predict.")]
Accuracy = Annotated[
    float | None,
    typer.Option(help="Promise that this share of accepted rows is exactly right, such as 0.8."),
]
Precision = Annotated[
    float | None, typer.Option(help="Promise that this share of the sure_labels is right.")
]
Recall = Annotated[
    float | None,
    typer.Option(help="Promise that the possible_labels hold this share of all true tags."),
]
ForLabel = Annotated[
    str | None,
    typer.Option("--for", metavar="LABEL", help="Promise precision or recall of this label alone."),
]
Encoder = Annotated[
    str | None, typer.Option(metavar="NAME", help="Add a Hugging Face sentence encoder.")
]
Finetune = Annotated[
    bool | None,
    typer.Option("--finetune", help="Train the encoder on the rows. Default: all-MiniLM-L6-v2."),
]
Jobs = Annotated[int, typer.Option(help="The number of threads; -1 for all cores.")]


def reading(context: typer.Context) -> dict[str, Any]:
    """Return those of a command's options that `read_dataset` takes."""
    names = ["text", "labels", "id", "ignore", "use", "group", "time", "blank"]
    names += ["separator", "columns", "encoding", "image", "backbone", "scores", "keep"]
    options = {name: context.params[name] for name in names if context.params.get(name)}
    if "columns" in options:
        options["columns"] = options["columns"].split(",")
    if context.params.get("method") == "scores":
        options.setdefault("scores", "probabilities")
    return options


def read_labelled(context: typer.Context, file: Path, like: Any = None) -> Dataset:
    from calibrant.labels import read_dataset

    with progress_bar("Reading"):
        return read_dataset(file, like=like, **reading(context))
