"""Recognise a file's format, and read it whole or in batches."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from calibrant.errors import DataError
from calibrant.files import StrPath, plain_name, reading_whole
from calibrant.labels.dataset import Dataset
from calibrant.labels.formats import arff, fasttext, libsvm, photos, table
from calibrant.labels.formats.request import DatasetRequest
from calibrant.tables import is_table
from calibrant.tables.frames import table_in

Reader = Callable[[DatasetRequest], Iterator[Dataset]]

_BY_SUFFIX: dict[str, Reader] = {".arff": arff.read, ".libsvm": libsvm.read, ".svm": libsvm.read}
_SAMPLE_LINES = 50


@reading_whole()
def read_dataset(
    path: StrPath | Any,
    *,
    like: Any = None,
    text: str | None = None,
    labels: str | None = None,
    id: str | None = None,
    ignore: str | None = None,
    separator: str | None = None,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    group: str | None = None,
    time: str | None = None,
    blank: str | None = None,
    use: str | None = None,
    image: str | None = None,
    backbone: str | None = None,
    scores: str | None = None,
) -> Dataset:
    """Read ARFF, LIBSVM, fastText or a table, plain or compressed.

    In place of a path, a DataFrame or a list of dicts is read by the rules for a file.

    Parameters
    ----------
    like : The training data, or a model. Features and labels then come in its order, followed by
        labels that it lacks. Always give it for a test file.
    text, id : The columns with the text and the ids, if they have other names than these.
    labels : The column with the labels, or one column a label, as `a,b`, `tag_*` or `first..last`.
        For ARFF it may also be Mulan's XML file.
    ignore : Columns that are no features, written in the same way.
    separator : What joins the labels in one cell, if not `|`, `;` or `,`.
    columns : The names of the columns of a table that has no header.
    encoding : Needed unless it is UTF-8, UTF-16 or cp1252.
    group : A column whose value is shared by rows that belong together, such as a thread's.
    time : The column that says when a row arrived, or "none". Dates are found without it.
    blank : What blank labels mean: "none" if no label applies, "skip" if not labelled yet.
    use : Columns to learn from, although they look like row numbers or give the labels away.
    image : Columns of photos' paths, relative to the table. Usually they are found without it.
    backbone : The network that is to look at the photos.
    scores : For the method `scores`: "probabilities", "logits" or "log-probabilities".
    """
    options = (text, labels, id, ignore, separator, columns, encoding, group, time, blank, use)
    (data,) = _read(path, sys.maxsize, like, True, *options, image, backbone, scores)
    return data


def read_batches(
    path: StrPath | Any, like: Any, *, labelled: bool = False, rows: int = 8192, **options: Any
) -> Iterator[Dataset]:
    """Yield a file in batches that match a model.

    The options are those of `read_dataset`, and `keep`, which names the columns for `Dataset.kept`.
    """
    return _read(path, rows, like, labelled, **options)


def _read(source: Any, rows: int, model: Any, *options: Any, **named: Any) -> Iterator[Dataset]:
    is_path = isinstance(source, str | os.PathLike)
    layout = None if model is None else model.layout
    request = DatasetRequest(
        str(source) if is_path else "The data", rows, layout, *options, **named
    )
    if is_path:
        batches = _reader(request)(request)
    else:
        # Dicts may come from a request, which must not be able to name a file to read.
        folder = Path() if hasattr(source, "columns") else None
        batches = table.datasets_of(request, table_in(source, request.path).batches(rows), folder)
    for data in batches:
        like = request.like
        if like and like.numbers is None and data.X.shape[1] != like.width:
            raise DataError(
                f"{request.path}: it has {data.X.shape[1]:,} features, but the model takes "
                f"{like.width:,}. Give a file like its training file."
            )
        yield data


def _reader(request: DatasetRequest) -> Reader:
    if photos.is_photo_or_folder(request):
        return photos.read
    if (suffix := plain_name(request.path).suffix.lower()) == ".spacy":
        raise DataError(
            f"{request.path}: only spaCy can read its own binary files. Write `doc.to_json()` of "
            "each of its documents as a line of a .jsonl file."
        )
    if request.columns or is_table(request.path):
        return table.read
    if reader := _BY_SUFFIX.get(suffix):
        return reader
    filled = (line.strip() for _, line in request.lines() if line.strip())
    sample = list(islice(filled, _SAMPLE_LINES))
    if any(line.lower().startswith(("@relation", "@attribute")) for line in sample):
        return arff.read
    if any(fasttext.LABEL.search(line) for line in sample):
        return fasttext.read
    rows = [libsvm.ROW.fullmatch(line.partition("#")[0]) for line in sample]
    if any(row and row["features"] for row in rows[:5]):
        return libsvm.read
    features = request.like.features if request.like else None
    # Lines of text to predict, unless the first is a header that names a column.
    if features and len(features) == 1 and sample:
        cells = sample[0].translate(str.maketrans(";\t|", ",,,", '"')).casefold().split(",")
        names = (features[0], request.text or features[0], request.id or "id")
        if not {name.casefold() for name in names}.intersection(map(str.strip, cells)):
            return fasttext.read
    return table.read
