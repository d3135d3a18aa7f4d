"""`calibrant graphs`."""

import typer

app = typer.Typer(help="Predict graphs.", no_args_is_help=True)
