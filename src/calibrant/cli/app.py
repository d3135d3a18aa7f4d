"""The `calibrant` command, and how it reports mistakes."""

import io
import logging
import sys
import warnings
from typing import Any

import typer

from calibrant.cli import audit, cache, data, demo, graphs, labels, review, serve
from calibrant.cli.output import say
from calibrant.errors import CalibrantError
from calibrant.startup import spare_modules_from_collection

app = typer.Typer(
    help="Label sets and scene graphs with confidences that you can act on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(audit.audit)
app.command()(serve.serve)
app.add_typer(labels.app, name="labels")
app.add_typer(graphs.app, name="graphs")
app.add_typer(review.app, name="review")
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake exits with status 2 and no traceback."""
    if arguments is None:
        spare_modules_from_collection()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some of users' letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    notices = logging.getLogger("calibrant")
    notices.handlers, notices.propagate = [_Notices()], False
    notices.setLevel(logging.INFO)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="calibrant")
        except CalibrantError as error:
            say(f"Error: {error}")
            raise SystemExit(2) from None
        except SystemError as error:
            if not _was_interrupted(error):
                raise
            say("Stopped.")
            raise SystemExit(130) from None


def _was_interrupted(error: BaseException | None) -> bool:
    """Ctrl-C in a compiled kernel comes out wrapped in other errors."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"Warning: {message}")
