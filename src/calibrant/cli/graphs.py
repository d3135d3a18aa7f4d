"""`calibrant graphs`."""

import typer

from calibrant.cli import graph_convert, graph_evaluate, graph_predict, graph_train

app = typer.Typer(help="Predict scene graphs.", no_args_is_help=True)
app.command()(graph_train.train)
app.command()(graph_predict.predict)
app.command()(graph_evaluate.evaluate)
app.command()(graph_evaluate.calibrate)
app.command()(graph_evaluate.certify)
app.command()(graph_train.compare)
app.command()(graph_convert.convert)
