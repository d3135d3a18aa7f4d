"""Recognise a file of annotations or of predictions, and read it."""

from pathlib import Path
from typing import Any

from calibrant.errors import DataError, SettingError
from calibrant.files import StrPath, open_bytes, plain_name, reading_whole
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats import (
    coco,
    gqa,
    hdf5,
    jsonl,
    prediction_hdf5,
    prediction_jsonl,
    psg,
    toolkit,
    vg150,
    visual_genome,
    vocabularies,
    vrd,
)
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.formats.records import read_json

# The formats that are one JSON document: how to know it, and how to read it.
_DOCUMENTS = (
    (coco.recognises, coco.read),
    (psg.recognises, psg.read),
    (gqa.recognises_200, gqa.read_200),
    (gqa.recognises_raw, gqa.read_raw),
    (visual_genome.recognises, visual_genome.read),
    (vrd.recognises, vrd.read),
    (jsonl.recognises, jsonl.read_list),
)

# Where the public data sets unpack their photos, beside the annotations.
_PHOTO_FOLDERS = ["images", "VG_100K", "VG_100K_2", "coco", "sg_train_images", "sg_test_images"]
_PHOTO_FOLDERS += ["sg_dataset/sg_train_images", "sg_dataset/sg_test_images"]


@reading_whole()
def read_graphs(
    path: StrPath, split: str | None = None, images: StrPath | None = None
) -> GraphDataset:
    """Read annotated scene graphs, in a format that is recognised from the file.

    `split` takes "train", "val" or "test" from a file that has them; by default every image is
    kept. Photos are looked for beside the file, or in the folder `images`.
    """
    path = Path(path)
    data = _read_annotations(path)
    if not len(data):
        raise DataError(f"{path}: it has no images. Check that it was saved in full.")
    if split is not None:
        if split not in data.splits:
            own = f"Choose from {', '.join(data.splits)}." if data.splits else "Leave out --split."
            raise SettingError(f"{path}: it has no split {split!r}. {own}")
        data = data.part(split)
    if images is not None:
        if not Path(images).is_dir():
            raise DataError(f"{images}: there is no such folder of photos. Check the path.")
        data.image_folder = Path(images)
    _find_photos(data)
    return data


def read_predictions(path: StrPath) -> Predictions:
    """Open predictions: our JSON Lines or HDF5, or a dump of the standard toolkit."""
    path = Path(path)
    suffix = _suffix(path)
    if suffix in jsonl.SUFFIXES:
        return prediction_jsonl.read(path)
    if suffix in hdf5.SUFFIXES:
        return prediction_hdf5.read(path)
    if suffix in toolkit.SUFFIXES:
        return toolkit.read_predictions(path)
    if suffix == ".json" and toolkit.recognises_custom(document := read_json(path)):
        return toolkit.read_custom(path, document)
    raise DataError(
        f"{path}: this is neither a model nor predictions. Give a file that `graphs train` or "
        "`graphs predict` wrote, or the toolkit's eval_results.pytorch or custom_prediction.json."
    )


def holds_predictions(path: StrPath) -> bool:
    path = Path(path)
    suffix = _suffix(path)
    if suffix in jsonl.SUFFIXES:
        return prediction_jsonl.holds_predictions(path)
    if suffix in hdf5.SUFFIXES:
        return prediction_hdf5.holds_predictions(path)
    return suffix in toolkit.SUFFIXES or toolkit.starts_as_custom(path)


def is_model_file(path: StrPath) -> bool:
    """Whether a file is meant as a model: it starts as a zip, but not as one of torch's."""
    with open_bytes(path) as file:
        start = file.read(200)
    return start.startswith(b"PK") and b"data.pkl" not in start


def _suffix(path: Path) -> str:
    return plain_name(path).suffix.lower()


def _read_annotations(path: Path) -> GraphDataset:
    suffix = _suffix(path)
    if suffix in jsonl.SUFFIXES:
        return jsonl.read(path)
    if suffix in toolkit.SUFFIXES:
        return toolkit.read_truth(path)
    if suffix in hdf5.SUFFIXES:
        if prediction_hdf5.holds_predictions(path):
            raise _not_annotations(path, "it holds predictions")
        return vg150.read(path)
    if is_model_file(path):
        raise _not_annotations(path, "it is a model, or an archive that is not unpacked")
    document = read_json(path)
    for recognises, read in _DOCUMENTS:
        if recognises(document):
            return read(path, document)
    raise _not_annotations(path, _describe(document))


def _describe(document: Any) -> str:
    if vocabularies.recognises(document):
        return "it holds only the names of classes and predicates"
    if toolkit.recognises_custom(document):
        return "it holds predictions"
    return "its layout is not one that Calibrant knows"


def _not_annotations(path: Path, reason: str) -> DataError:
    return DataError(
        f"{path}: {reason}. Give annotated scene graphs: JSON Lines (named .jsonl), VRD, VG150's "
        "HDF5, GQA-200, raw Visual Genome or GQA, PSG, or COCO with relations."
    )


def _find_photos(data: GraphDataset) -> None:
    """Lengthen the names of photos that lie in one of the usual folders."""
    base = data.image_folder or Path()
    folders = [name for name in _PHOTO_FOLDERS if (base / name).is_dir()]
    for graph in data if folders else ():
        if graph.image:
            names = [graph.image, *(f"{folder}/{graph.image}" for folder in folders)]
            graph.image = next((name for name in names if (base / name).is_file()), graph.image)
