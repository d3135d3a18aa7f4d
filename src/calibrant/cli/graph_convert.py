"""`calibrant graphs convert`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli import graph_options as shared
from calibrant.cli.options import refuse
from calibrant.cli.output import say

Most = Annotated[int | None, typer.Option(min=1, metavar="N", help="Keep only the N commonest.")]


def convert(
    file: Annotated[Path, typer.Argument(help="Annotations or predictions, in any known format.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="NAME.jsonl; NAME.json for COCO, or for SGBench from predictions; NAME.h5.",
        ),
    ],
    split: shared.Split = None,
    to: Annotated[
        str | None, typer.Option(help="The format, if not as the name says: jsonl, coco, psg.")
    ] = None,
    classes: Most = None,
    predicates: Most = None,
    images: shared.Images = None,
    truth: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For SGBench: the ground truth, whose ids are used."),
    ] = None,
    calibrator: shared.Calibrator = None,
    balance: shared.Balance = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Cut predictions to a short list.")
    ] = None,
) -> None:
    """Write annotations or predictions in another format. By default nothing is dropped."""
    from calibrant.files import check_output
    from calibrant.graphs import converting

    check_output(out, [file, truth, calibrator])
    if converting.converts_as_predictions(file, out, to):
        refuse("predictions", split=split, classes=classes, predicates=predicates)
        fitted = shared.load_calibrator(calibrator) if calibrator else None
        converting.convert_predictions(file, out, to, truth, fitted, balance, top)
        say(f"Wrote {out}.")
    else:
        refuse("annotations", truth=truth, calibrator=calibrator, balance=balance, top=top)
        data = converting.convert_annotations(file, out, to, split, images, classes, predicates)
        relations = sum(len(graph.relations) for graph in data)
        say(f"Wrote {len(data):,} images and {relations:,} relations to {out}.")
