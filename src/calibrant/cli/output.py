"""What commands print: results on stdout, progress on stderr, and users' text only as text."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from calibrant.progress import Progress, Stages, showing_side_jobs

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(message: str) -> None:
    """Tell the user about progress or trouble."""
    print(printable(message), file=sys.stderr)


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column names the rows."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        table.add_column(printable(name), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 10_000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_metrics(
    metrics: Mapping[str, float], as_json: bool, plain: Collection[str] = ("nll",)
) -> None:
    """Print JSON, or a table with fractions as percentages. Counts and `plain` stay numbers."""
    if as_json:
        print_json(metrics)
    else:
        rows = [(name, format_metric(value, name in plain)) for name, value in metrics.items()]
        print_table(("metric", "value"), rows)


def format_metric(value: float, plain: bool = False) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3f}" if plain else f"{value:.2%}"


@cache
def _console() -> Any:
    """Bars that share it are drawn one under the other."""
    from rich.console import Console

    return Console(stderr=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Yield a function of (done, total) that moves a bar, drawn only on a terminal."""
    import rich.progress

    console = _console()
    hidden = not console.is_terminal
    with (
        rich.progress.Progress(console=console, transient=True, disable=hidden) as bar,
        showing_side_jobs(progress_bar),
    ):
        task = bar.add_task(title, total=None)
        # Where the total is not known, the count says how far it is.
        yield lambda done, total: bar.update(
            task,
            completed=done,
            total=total or None,
            description=title + f": {done:,}" * (not total),
        )


@contextmanager
def stage_bars() -> Iterator[Stages]:
    """Yield a function that starts a stage's progress bar, in place of the one before."""
    with showing_side_jobs(progress_bar), ExitStack() as stack:

        def start(title: str) -> Progress:
            stack.close()
            return stack.enter_context(progress_bar(title))

        yield start
