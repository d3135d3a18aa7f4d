"""What both `compare` commands print."""

from pathlib import Path
from typing import TYPE_CHECKING

from calibrant.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from calibrant.comparison import Comparison


def show_comparison(
    comparison: "Comparison", train: Path, test: Path, as_json: bool, report: Path | None
) -> None:
    if as_json:
        print_json(comparison.as_dict())
    else:
        for table in comparison.tables():
            print(f"{table.title}. {table.note}")
            print_table(table.header, table.rows)
            print()
    if report:
        from calibrant.report.comparison import write_comparison

        write_comparison(report, comparison, f"Trained on {train.name}, tested on {test.name}")
        say(f"Wrote {report}.")
