"""`calibrant graphs predict`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli import graph_options as shared
from calibrant.cli.output import say
from calibrant.cli.review import SpotCheck, StoreOption, graph_queue


def predict(
    source: Annotated[Path, typer.Argument(metavar="MODEL", help="A scene-graph model.")],
    inputs: Annotated[
        Path,
        typer.Argument(metavar="GRAPHS_OR_IMAGES", help="A file of boxes, a photo, or a folder."),
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="NAME.jsonl for short lists, NAME.h5 for every pair."),
    ],
    detector: shared.Detector = None,
    balance: shared.Balance = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw each image's graph here.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="K", help="Triplets an image. By default up to 10 likely ones."
        ),
    ] = None,
    class_map: shared.ClassMap = None,
    task: shared.Task = None,
    split: shared.Split = None,
    images: shared.Images = None,
    features: shared.Features = None,
    rel_nms: shared.RelNms = False,
    store: StoreOption = None,
    spot_check: SpotCheck = 0.05,
) -> None:
    """Predict triplets. A bad photo is reported and skipped, and the exit status is then 1."""
    from calibrant.files import check_output

    check_output(out, [source, inputs, detector], "file of predicted scene graphs")
    model = shared.load_model(source)
    from calibrant.graphs.predicting import predict_file

    with (
        graph_queue(store, spot_check, model, source.name, out) as queue,
        shared.input_options(task, detector, class_map, features) as options,
    ):
        written = predict_file(
            model,
            inputs,
            out,
            balance,
            top=top,
            draw=draw,
            split=split,
            images=images,
            rel_nms=rel_nms,
            queue=queue,
            **options,
        )
    say(
        f"Wrote {written.images:,} images to {out}"
        + (f", and drew them in {draw}." if draw else ".")
    )
    if written.skipped:
        say(f"{written.skipped:,} could not be read.")
        raise typer.Exit(1)
