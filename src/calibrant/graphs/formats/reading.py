"""Recognise a file of scene graphs, and read it."""

from pathlib import Path

from calibrant.errors import DataError
from calibrant.files import StrPath, plain_name
from calibrant.graphs.dataset import GraphDataset
from calibrant.graphs.formats import jsonl, vrd
from calibrant.graphs.formats.records import read_json


def read_graphs(
    path: StrPath, split: str | None = None, images: StrPath | None = None
) -> GraphDataset:
    """Read annotated scene graphs, in a format that is recognised from the file."""
    path = Path(path)
    if plain_name(path).suffix.lower() == ".jsonl":
        return jsonl.read(path)
    document = read_json(path)
    if not vrd.recognises(document):
        raise DataError(f"{path}: this is no scene-graph format that Calibrant knows.")
    return vrd.read(path, document, split)


def write_graphs(path: StrPath, data: GraphDataset) -> None:
    """Write scene graphs."""
    jsonl.write(Path(path), data)
