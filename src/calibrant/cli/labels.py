"""`calibrant labels`."""

import typer

app = typer.Typer(help="Predict labels.", no_args_is_help=True)
