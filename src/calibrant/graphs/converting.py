"""Write a file of annotations or predictions again, in another format."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from calibrant.errors import SettingError, warn
from calibrant.files import check_output, plain_name
from calibrant.graphs.data.checks import check_boxes
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats import sgbench, toolkit
from calibrant.graphs.formats.reading import holds_predictions, read_graphs, read_predictions
from calibrant.graphs.formats.writing import graph_format, write_graphs, write_predictions
from calibrant.graphs.short_lists import short_list

if TYPE_CHECKING:
    from calibrant.graphs.decisions.system_calibrator import SystemCalibrator

_KINDS = {"jsonl": "list of scene graphs", "coco": "COCO file", "psg": "PSG file"}


def converts_as_predictions(file: Path, out: Path, to: str | None) -> bool:
    """PSG has no place for predictions, and of a dump that has both, `to` takes the annotations."""
    if not holds_predictions(file):
        return False
    return not to or not (graph_format(out, to) == "psg" or toolkit.holds_truth(file))


def convert_annotations(
    file: Path,
    out: Path,
    to: str | None = None,
    split: str | None = None,
    images: Path | None = None,
    classes: int | None = None,
    predicates: int | None = None,
) -> GraphDataset:
    """Return what was written. `classes` and `predicates` keep so many of the commonest."""
    check_output(out, kind=f"converted {_KINDS[graph_format(out, to)]}")
    check_boxes(data := read_graphs(file, split, images))
    if data.predicted or (file.suffix.lower() not in toolkit.SUFFIXES and holds_predictions(file)):
        warn(
            f"The scores and confidences of {file} are left out. To keep them, convert the "
            ".jsonl or .h5 that `graphs predict` wrote to .jsonl, or with --to coco."
        )
    if classes or predicates:
        data = data.commonest(classes, predicates)
    write_graphs(out, data, to)
    return data


def convert_predictions(
    file: Path,
    out: Path,
    to: str | None = None,
    truth: Path | None = None,
    calibrator: SystemCalibrator | None = None,
    balance: float | None = None,
    top: int | None = None,
) -> None:
    """A name in .json, with no `to`, asks for a submission to SGBench in the ids of `truth`."""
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
        predictions = whole = calibrator.apply(predictions, balance)
    if top:
        predictions = replace(whole, read=lambda: (short_list(item, top) for item in whole))
    if truth:
        sgbench.write(out, predictions, read_graphs(truth).part("test"))
    else:
        write_predictions(out, predictions, as_coco)
