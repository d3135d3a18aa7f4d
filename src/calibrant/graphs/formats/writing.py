"""Write annotations or predictions, in the format that a name or a suffix asks for."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path

from calibrant.errors import SettingError, choose
from calibrant.files import StrPath, plain_name
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats import coco, jsonl, prediction_hdf5, prediction_jsonl, psg
from calibrant.graphs.formats.image_index import relative_name
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.formats.records import frame_around

_GRAPH_WRITERS = {"jsonl": jsonl.write, "coco": coco.write, "psg": psg.write}
_GRAPH_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "coco"}
_PREDICTION_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".h5": "h5", ".hdf5": "h5"}


def graph_format(path: StrPath, format: str | None = None) -> str:
    """Return the format that is asked for, or else the one that the name says."""
    format = format or _by_suffix(Path(path), _GRAPH_SUFFIXES)
    choose(_GRAPH_WRITERS, format, "format")
    return format


def write_graphs(path: StrPath, data: GraphDataset, format: str | None = None) -> None:
    """Write "jsonl", "coco" or "psg". By default `.jsonl` is ours and `.json` is COCO."""
    path = Path(path)
    write = _GRAPH_WRITERS[graph_format(path, format)]
    graphs = [copy(graph) for graph in data]
    for graph in graphs:
        graph.image = relative_name(graph.image, data.image_folder, path)
    write(path, replace(data, graphs=graphs))


def prediction_format(path: StrPath) -> str:
    """Return "jsonl" or "h5", or refuse a name that says neither."""
    format = _by_suffix(Path(path), _PREDICTION_SUFFIXES)
    if format == "h5" and plain_name(path) != Path(path):
        raise SettingError(f"{path}: HDF5 cannot be compressed whole. End the name in .h5.")
    return format


def write_predictions(path: StrPath, predictions: Predictions, as_coco: bool = False) -> None:
    """Write each pair's chosen triplet to `.jsonl`, or all its probabilities to `.h5`."""
    path = Path(path)

    def renamed() -> Iterator[GraphPrediction]:
        for prediction in map(copy, predictions):
            prediction.image = relative_name(prediction.image, predictions.image_folder, path)
            if prediction.size is None:
                prediction.size = frame_around(prediction.boxes.tolist())
            yield prediction

    writers = {"h5": prediction_hdf5.write, "jsonl": prediction_jsonl.write}
    write = coco.write_predictions if as_coco else writers[prediction_format(path)]
    write(path, replace(predictions, read=renamed))


def _by_suffix(path: Path, formats: dict[str, str]) -> str:
    suffix = plain_name(path).suffix.lower()
    if suffix not in formats:
        raise SettingError(f"{path}: the name must end in one of {', '.join(formats)}.")
    return formats[suffix]
