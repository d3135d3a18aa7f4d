"""From photos, or a file of boxes, to a file of triplets and their drawings."""

from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Unpack

from calibrant.errors import DataError, warn
from calibrant.files import StrPath
from calibrant.graphs.data.checks import warn_of_oddities
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.decisions.rule import Rule
from calibrant.graphs.drawing import Drawer
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.formats.reading import read_graphs
from calibrant.graphs.formats.writing import prediction_format, write_predictions
from calibrant.graphs.predictor import GraphPredictor
from calibrant.graphs.short_lists import short_list
from calibrant.graphs.vision.detectors import is_detections_file
from calibrant.graphs.vision.features import OWN
from calibrant.graphs.vision.model_inputs import InputOptions, ModelInputs
from calibrant.graphs.vision.photo_sets import is_photo_or_folder, read_photos, with_readable_photos

# Takes an image's place and its short list, and says whether its triplets may still be accepted.
Keep = Callable[[int, GraphPrediction], bool]


class Written(NamedTuple):
    images: int
    skipped: int  # photos that could not be read


def predict_file(
    model: GraphPredictor,
    source: StrPath,
    out: StrPath,
    balance: float | None = None,
    *,
    top: int | None = None,
    draw: StrPath | None = None,
    split: str | None = None,
    images: StrPath | None = None,
    rel_nms: bool = False,
    queue: Callable[[ModelInputs, Rule], Keep] | None = None,
    **options: Unpack[InputOptions],
) -> Written:
    """Write short lists to a `.jsonl`, or every pair to an `.h5`, and `draw` into a folder.

    `source` is a photo, a folder of them, or a file of boxes. A bad photo is named and skipped.
    """
    every_pair, source = prediction_format(out) == "h5", Path(source)
    folder = None if draw is None else Path(draw)
    if is_photo_or_folder(source):
        options = model.options_for_photos(options)
        data, faults = read_photos(source, ignored=folder)
    else:
        data, faults = read_graphs(source, split, images), []
        if (needed := _needs_photos(model, data, options)) or folder:
            data, faults = with_readable_photos(data, needed)
    for fault in faults:
        warn(f"Skipped: {fault}")
    if not len(data):
        raise DataError(f"{source}: no photo could be read, so nothing is written.")
    drawer = folder and Drawer(folder, data)
    inputs = model.prepare(data, annotated=False, **options)
    warn_of_oddities(
        data, "Check that each box is x1, y1, x2, y2 in its image's pixels.", relations=False
    )
    rule = model.rule(inputs, balance, rel_nms)
    if missing := model.decider.what_is_missing(rule):
        warn(missing)
    keep = queue and queue(inputs, rule)

    def predictions() -> Iterator[GraphPrediction]:
        for index, decided in enumerate(map(rule, model.raw_predictions(inputs))):
            short = decided if every_pair and not (drawer or keep) else short_list(decided, top)
            if keep and not keep(index, short):
                for found in (decided, decided.triplets, short):
                    if found and found.accepted is not None:
                        found.accepted[:] = False
            if drawer:
                drawer.draw(index, short, inputs.objects)
            yield decided if every_pair else short

    names = inputs.objects.classes, model.predicates
    write_predictions(out, Predictions(predictions, *names, None, data.image_folder, inputs.task))
    return Written(len(data), len(faults))


def _needs_photos(model: GraphPredictor, data: GraphDataset, options: InputOptions) -> bool:
    _, detector = model.source_of_objects(data, False, options)
    detects = isinstance(detector, str | PathLike) and not is_detections_file(detector)
    return detects or bool(model.feature_spec and model.feature_spec.backbone != OWN)
