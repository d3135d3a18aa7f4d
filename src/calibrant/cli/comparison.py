"""What both `compare` commands print."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calibrant.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from calibrant.comparison import Comparison

Table = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write NAME.csv, or NAME.tex for LaTeX.")
]


def check_outputs(report: Path | None, table: Path | None, inputs: list[Path | str | None]) -> None:
    from calibrant.files import check_output

    if report:
        check_output(report, inputs, "report")
    if table:
        from calibrant.report.comparison_tables import check_name

        check_name(table)
        check_output(table, inputs, "table of a comparison")


def show_comparison(
    comparison: Comparison,
    train: Path,
    test: Path,
    as_json: bool,
    report: Path | None,
    table: Path | None,
) -> None:
    if as_json:
        print_json(comparison.as_dict())
    else:
        for listing in comparison.tables():
            print(f"{listing.title}. {listing.note}")
            print_table(listing.header, listing.rows)
            print()
    if table:
        from calibrant.report.comparison_tables import write_comparison_table

        write_comparison_table(table, comparison)
        say(f"Wrote {table}.")
    if report:
        from calibrant.report.comparison import write_comparison

        write_comparison(report, comparison, f"Trained on {train.name}, tested on {test.name}")
        say(f"Wrote {report}.")
