"""`calibrant graphs`."""

import typer

from calibrant.cli import graph_train

app = typer.Typer(help="Predict scene graphs.", no_args_is_help=True)
app.command()(graph_train.train)
app.command()(graph_train.compare)
