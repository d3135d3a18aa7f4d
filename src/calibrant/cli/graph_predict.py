"""`calibrant graphs predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calibrant.cli import graph_options as shared
from calibrant.cli.output import say
from calibrant.errors import DataError, SettingError

if TYPE_CHECKING:
    from calibrant.graphs import GraphDataset
    from calibrant.graphs.predictor import GraphPredictor
    from calibrant.graphs.vision.model_inputs import Run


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
) -> None:
    """Predict triplets. A bad photo is reported and skipped, and the exit status is then 1."""
    from calibrant.files import check_output
    from calibrant.graphs import GraphPrediction, Predictions, write_predictions
    from calibrant.graphs.drawing import Drawer
    from calibrant.graphs.formats.writing import prediction_format
    from calibrant.graphs.short_lists import short_list
    from calibrant.graphs.vision.model_inputs import prepare_run
    from calibrant.graphs.vision.photo_sets import is_photo_or_folder

    check_output(out, [source, inputs, detector])
    every_pair, mapping = prediction_format(out) == "h5", shared.parse_class_map(class_map)
    model = shared.load_model(source)
    model.decider.rel_nms |= rel_nms
    if is_photo_or_folder(inputs) and not (detector := detector or model.settings.detector):
        raise SettingError("Photos need a detector. Add --detector facebook/detr-resnet-50.")
    usual = model.settings.detector if (task or model.task) == "sgdet" else None
    data, faults = _read_inputs(model, inputs, split, images, detector or usual, draw)
    for fault in faults:
        say(f"Skipped: {fault}")
    if not len(data):
        raise DataError(f"{inputs}: no photo could be read, so nothing is written.")
    if not (detector or task) and any(graph.label_scores is not None for graph in data):
        detector = str(inputs)  # Objects with scores are some detector's.
    drawer = draw and Drawer(draw, data)

    with shared.stage_bars() as stages:
        run = prepare_run(model, data, task, detector, features, mapping, stages)
        _explain(run, source, detector or usual, balance)

        def predictions() -> Iterator[GraphPrediction]:
            for index, decided in enumerate(run.decided(balance)):
                short = decided if every_pair and not drawer else short_list(decided, top)
                if drawer:
                    drawer.draw(index, short, run.scenes)
                yield decided if every_pair else short

        names = run.scenes.classes, model.predicates
        write_predictions(out, Predictions(predictions, *names, None, data.image_folder, run.task))
    say(f"Wrote {len(data):,} images to {out}" + (f", and drew them in {draw}." if draw else "."))
    if faults:
        say(f"{len(faults):,} could not be read.")
        raise typer.Exit(1)


def _read_inputs(
    model: "GraphPredictor",
    inputs: Path,
    split: str | None,
    images: Path | None,
    detector: str | None,
    draw: Path | None,
) -> tuple["GraphDataset", list[str]]:
    from calibrant.graphs import read_graphs
    from calibrant.graphs.vision.detectors import is_detections_file
    from calibrant.graphs.vision.features import OWN
    from calibrant.graphs.vision.photo_sets import (
        is_photo_or_folder,
        read_photos,
        with_readable_photos,
    )

    if is_photo_or_folder(inputs):
        return read_photos(inputs, ignored=draw)
    data = read_graphs(inputs, split, images)
    needed = bool(model.feature_spec and model.feature_spec.backbone != OWN)
    needed |= bool(detector and not is_detections_file(detector))
    return with_readable_photos(data, needed) if needed or draw else (data, [])


def _explain(run: "Run", source: Path, detector: str | None, balance: float | None) -> None:
    decider = run.model.decider
    own = decider.calibrator(run.task, run.detector)
    if own is None and decider.calibrators:
        option = f"--detector {detector}" if run.detector else f"--task {run.task}"
        say(
            "match_probability and decision are left out, since they were fitted for another task "
            f"or detector. Fit them with: calibrant graphs calibrate {source} ANNOTATED {option}"
        )
    elif own and own.certificate and not decider.certificate(run.task, run.detector, balance):
        say(
            f"decision is left out, since it was certified at --balance {own.certified_balance:g} "
            "and without RelNms. Predict that way, or certify again."
        )
    if decider.calibrators and balance == 1:
        say(shared.BALANCED_CONFIDENCE)
