"""`calibrant audit`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.label_options import Blank
from calibrant.cli.options import AsJson, Encoding, Level, Report, Scores
from calibrant.cli.output import format_metric, print_json, print_table, say


def audit(
    file: Annotated[Path, typer.Argument(help="A table of predictions, and which were right.")],
    confidence: Annotated[
        str, typer.Option(metavar="COL", help="The column of confidences, from 0 to 1.")
    ] = "confidence",
    correct: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of 1/0, true/false or yes/no.")
    ] = None,
    truth: Annotated[
        str | None, typer.Option(metavar="COL", help="The true labels, in place of --correct.")
    ] = None,
    predicted: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="The model's labels. Without, it gives the chance of a 1."
        ),
    ] = None,
    scores: Scores = None,
    blank: Blank = None,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="The true class, for MECE and breakdowns.")
    ] = None,
    accuracy: Annotated[
        float | None, typer.Option(help="Certify a threshold for this accuracy, such as 0.8.")
    ] = None,
    level: Level = 0.9,
    group: Annotated[
        str | None,
        typer.Option(metavar="COL", help="What dependent rows share, such as their image."),
    ] = None,
    bins: Annotated[int, typer.Option(help="The number of bins.")] = 10,
    binning: Annotated[str, typer.Option(help="Bins of equal 'width' or equal 'mass'.")] = "width",
    header: Annotated[
        bool, typer.Option(help="Without a header, the columns are named 1, 2, 3, ...")
    ] = True,
    encoding: Encoding = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Check any model's confidences, and find which rows are safe to accept."""
    from calibrant.files import check_output
    from calibrant.report import read_audit, write_report

    if report:
        check_output(report, [file], "report")
    found = read_audit(
        file,
        confidence,
        correct,
        by,
        group,
        truth=truth,
        predicted=predicted,
        scores=scores or "probabilities",
        blank=blank,
        with_mistakes=report is not None,
        header=header,
        encoding=encoding,
        level=level,
        bins=bins,
        binning=binning,
    )
    metrics = dict(found.metrics)
    if accuracy is not None:
        found.accuracy = accuracy
        metrics |= found.decisions
    if report:
        write_report(report, found, f"Audit of {file.name}", metrics)
        say(f"Wrote {report}")
    if as_json:
        print_json(metrics)
        if accuracy is not None:
            say(found.promise.describe())
        return
    ranges = {name: "{:.2%} to {:.2%}".format(*ends) for name, ends in found.intervals.items()}
    rows = [
        (name, format_metric(value), ranges.get(name, ""))
        for name, value in metrics.items()
        if name != "threshold"
    ]
    print_table(("metric", "value", "95% range"), rows)
    print(f"\n{found.calibration_finding()}")
    if accuracy is not None:
        print(f"\n{found.verdict()} {found.promise_finding()}")
