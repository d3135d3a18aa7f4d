"""`calibrant graphs convert`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli import graph_options as shared
from calibrant.cli.output import say
from calibrant.errors import SettingError, warn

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
    from calibrant.graphs import read_graphs, write_graphs
    from calibrant.graphs.data.checks import check_boxes
    from calibrant.graphs.formats import toolkit
    from calibrant.graphs.formats.reading import holds_predictions
    from calibrant.graphs.formats.writing import graph_format

    check_output(out, [file, truth, calibrator])
    # Of a dump that has both, --to takes the annotations.
    predicted = holds_predictions(file) and not (to and toolkit.holds_truth(file))
    if predicted and (not to or graph_format(out, to) != "psg"):
        if split or classes or predicates:
            raise SettingError(f"{file} holds predictions, so they cannot be split or filtered.")
        _convert_predictions(file, out, to, truth, calibrator, balance, top)
        return say(f"Wrote {out}.")
    if truth or calibrator or balance or top:
        raise SettingError("--truth, --calibrator, --balance and --top apply only to predictions.")
    kinds = {"jsonl": "list of scene graphs", "coco": "COCO file", "psg": "PSG file"}
    check_output(out, kind=f"converted {kinds[graph_format(out, to)]}")
    check_boxes(data := read_graphs(file, split, images))
    if predicted:
        warn(f"PSG has no place for the scores and confidences of {file}. --to coco keeps them.")
    if classes or predicates:
        data = data.commonest(classes, predicates)
    write_graphs(out, data, to)
    relations = sum(len(graph.relations) for graph in data)
    return say(f"Wrote {len(data):,} images and {relations:,} relations to {out}.")


def _convert_predictions(
    file: Path,
    out: Path,
    to: str | None,
    truth: Path | None,
    calibrator: Path | None,
    balance: float | None,
    top: int | None,
) -> None:
    from calibrant.files import check_output, plain_name
    from calibrant.graphs import read_graphs, read_predictions, write_predictions
    from calibrant.graphs.formats import sgbench
    from calibrant.graphs.short_lists import short_list

    if balance is not None and not calibrator:
        raise SettingError("--balance needs --calibrator, which holds the training counts.")
    as_coco = to == "coco"
    submission = not to and plain_name(out).suffix.lower() == ".json"
    if submission != bool(truth):
        raise SettingError(
            "An SGBench submission uses the ground truth's ids. Add --truth FILE, or --to coco."
            if submission
            else "--truth is for an SGBench submission, named .json and without --to. Leave it out."
        )
    kind = "COCO file of predictions" if as_coco else "file of predicted scene graphs"
    check_output(out, kind="submission to SGBench" if submission else kind)
    predictions = whole = read_predictions(file)
    if calibrator:
        predictions = whole = shared.load_calibrator(calibrator).apply(predictions, balance)
    if top:
        predictions = replace(whole, read=lambda: (short_list(item, top) for item in whole))
    if truth:
        sgbench.write(out, predictions, read_graphs(truth).part("test"))
    else:
        write_predictions(out, predictions, as_coco)
