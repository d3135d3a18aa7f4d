"""`calibrant labels`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

from calibrant.cli.label_check import check
from calibrant.cli.label_compare import compare
from calibrant.cli.label_options import (
    Accuracy,
    Backbone,
    Blank,
    ColumnNames,
    Decode,
    Encoder,
    Finetune,
    ForLabel,
    Group,
    Id,
    Ignore,
    Jobs,
    Keep,
    Labels,
    MaxLabels,
    MinLabels,
    Photos,
    Precision,
    Recall,
    Separator,
    Text,
    Time,
    Use,
    read_labelled,
    reading,
)
from calibrant.cli.label_photos import failing_for_unreadable_photos
from calibrant.cli.options import AsJson, Encoding, Level, Report, Scores, Seed
from calibrant.cli.output import print_metrics, printable, progress_bar, say, stage_bars
from calibrant.cli.review import SpotCheck, StoreOption, label_queue
from calibrant.progress import watching_batches

app = typer.Typer(help="Predict label sets for texts, tables or features.", no_args_is_help=True)

Data = Annotated[Path, typer.Argument(help="A table, or an ARFF, LIBSVM or fastText file.")]
Model = Annotated[Path, typer.Argument(help="A file that `labels train` wrote.")]


@app.command()
def train(
    context: typer.Context,
    file: Data,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the model.")],
    text: Text = None,
    image: Photos = None,
    backbone: Backbone = None,
    labels: Labels = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="rerank; scores, on another model's probabilities; poster; or a rival.",
        ),
    ] = "rerank",
    accuracy: Accuracy = None,
    precision: Precision = None,
    recall: Recall = None,
    label: ForLabel = None,
    level: Level = 0.9,
    encoder: Encoder = None,
    finetune: Finetune = None,
    decode: Decode = None,
    min_labels: MinLabels = None,
    max_labels: MaxLabels = None,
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
    """Train a model on labelled rows. A promise sets a fifth of them aside."""
    from calibrant.files import check_output
    from calibrant.labels import workflow
    from calibrant.labels.formats.summary import describe
    from calibrant.labels.methods import make_method
    from calibrant.promises.certifying import Goals

    settings = {"encoder": encoder, "finetune": finetune, **_decoding(context)}
    make_method(method, **settings)
    Goals(accuracy, precision, recall, label, level)
    settings |= _tags(context)
    check_output(out, [file], "model")
    data, started = read_labelled(context, file), perf_counter()
    say(describe(data))
    with stage_bars() as stages:
        model = workflow.train(
            data, method, accuracy, level, seed, stages=stages, n_jobs=jobs, **settings
        )
    model.save(out)
    say(f"Saved {out} after {perf_counter() - started:.1f} s.")
    if model.promises:
        print("\n\n".join(printable(promise.certificate.describe()) for promise in model.promises))


@app.command()
@failing_for_unreadable_photos()
def predict(
    context: typer.Context,
    model: Model,
    file: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .jsonl to write.")],
    top: Annotated[int, typer.Option(min=1, max=20, metavar="K", help="List K sets a row.")] = 1,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each label's calibrated probability.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the words or columns behind each label.")
    ] = False,
    decode: Decode = None,
    min_labels: MinLabels = None,
    max_labels: MaxLabels = None,
    text: Text = None,
    id: Id = None,
    keep: Keep = None,
    columns: ColumnNames = None,
    encoding: Encoding = None,
    jobs: Jobs = -1,
    store: StoreOption = None,
    spot_check: SpotCheck = 0.05,
) -> None:
    """Write each row's label set and confidence, and for a certified model the decision."""
    from calibrant.files import check_output
    from calibrant.labels import predict_file

    check_output(out, [model, file], "table of predictions")
    loaded = _load(context)
    with (
        label_queue(store, spot_check, loaded, model.name, out) as queue,
        progress_bar("Rows predicted") as progress,
    ):
        rows, accepted = predict_file(
            loaded, file, out, top, probabilities, explain, queue, progress, **reading(context)
        )
    decided = "" if accepted is None else f": accept {accepted:,}, review {rows - accepted:,}"
    say(f"Wrote {rows:,} rows to {out}{decided}.")


@app.command()
def evaluate(
    context: typer.Context,
    model: Model,
    file: Data,
    report: Report = None,
    by_label: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each label's figures, worst first.")
    ] = None,
    as_json: AsJson = False,
    decode: Decode = None,
    min_labels: MinLabels = None,
    max_labels: MaxLabels = None,
    text: Text = None,
    labels: Labels = None,
    id: Id = None,
    group: Group = None,
    blank: Blank = None,
    separator: Separator = None,
    columns: ColumnNames = None,
    encoding: Encoding = None,
    jobs: Jobs = -1,
) -> None:
    """Measure accuracy and calibration on labelled rows."""
    from calibrant.files import check_output

    if report:
        check_output(report, [model, file], "report")
    if by_label:
        from calibrant.tables.writing import separator_for

        separator_for(by_label)
        check_output(by_label, [model, file, *([report] if report else [])], "table of labels")
    loaded = _load(context)
    data = read_labelled(context, file, like=loaded)
    with progress_bar("Predicting") as progress, watching_batches(progress):
        result = loaded.evaluate(data)
    print_metrics(result.metrics, as_json, plain=("nll", "possible_per_row"))
    for broken in (found for found in result.checks if found.broken):
        say(f"{broken.verdict()} Run `labels certify` on this file to withdraw it.")
    if by_label:
        from calibrant.labels.by_label import write_label_figures

        write_label_figures(by_label, data, result)
        say(f"Wrote {by_label}.")
    if report:
        from calibrant.report.label_sets import write_label_report

        write_label_report(report, loaded, data, result, f"{model.name} on {file.name}")
        say(f"Wrote {report}.")


@app.command()
def certify(
    context: typer.Context,
    model: Model,
    file: Data,
    accuracy: Accuracy = None,
    precision: Precision = None,
    recall: Recall = None,
    label: ForLabel = None,
    level: Level = 0.9,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save here, and leave MODEL as it is.")
    ] = None,
    text: Text = None,
    labels: Labels = None,
    group: Group = None,
    time: Time = None,
    blank: Blank = None,
    separator: Separator = None,
    columns: ColumnNames = None,
    encoding: Encoding = None,
) -> None:
    """Find, on new labelled rows, which rows and which tags can be taken unchecked."""
    from calibrant.files import check_output

    loaded = _load(context)
    check_output(out or model, [file], "model")
    data = read_labelled(context, file, like=loaded)
    with progress_bar("Predicting") as progress, watching_batches(progress):
        attempt = loaded.certify(data, accuracy, level, **_tags(context))
    print(printable(attempt.describe()))
    if attempt.changed or out:
        loaded.save(out or model)
        say(f"Saved {out or model}.")


app.command()(check)
app.command()(compare)


def _decoding(context: typer.Context) -> dict[str, Any]:
    return {name: context.params.get(name) for name in ("decode", "min_labels", "max_labels")}


def _tags(context: typer.Context) -> dict[str, Any]:
    return {name: context.params[name] for name in ("precision", "recall", "label")}


def _load(context: typer.Context) -> Any:
    from calibrant import load

    model = load(context.params["model"], kind="labels")
    return model.with_settings(n_jobs=context.params.get("jobs", -1), **_decoding(context))
