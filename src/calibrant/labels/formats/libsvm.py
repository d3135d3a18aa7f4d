"""LIBSVM's multi-label lines, `3,17 1:0.5 9:2`, maybe under an Extreme Classification header."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.errors import DataError
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.formats.blanks import Gaps, labelled_rows
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.sets import sizes
from calibrant.labels.targets import encode_names

MAX_FEATURES = 20_000_000

HEADER = re.compile(r"\s*(\d{1,12})\s+(\d{1,12})\s+(\d{1,12})\s*", re.ASCII)
_NUMBER = r"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+"
ROW = re.compile(
    rf"\s*+(?P<labels>[^\s:,]++(?:,\s*+[^\s:,]++)*+(?!:))?\s*+(?:qid:\d++)?"
    rf"(?P<features>(?:\s*+\d++:{_NUMBER}(?!\S))*+)\s*+",
    re.ASCII,
)


@dataclass
class _Row:
    line: int
    labels: list[str]
    features: str


def read(request: DatasetRequest) -> Iterator[Dataset]:
    request.refuse_columns("LIBSVM")
    if request.keep:
        raise DataError(f"{request.path}: LIBSVM has no columns to keep. Leave out --keep.")
    like = request.like
    if like and like.numbers is not None:
        raise DataError(
            f"{request.path}: this is LIBSVM, but the model was trained on a table or on text. "
            "Give a file like its training file."
        )
    header = HEADER.fullmatch(next(request.lines())[1])
    promised, width = (int(header[1]), int(header[2])) if header else (None, 0)
    if width > MAX_FEATURES:
        raise request.error(1, f"it counts over {MAX_FEATURES:,} features. Use fewer.")
    first_index = like.first_index if like else None
    if first_index is None and (header or like):
        first_index = 0 if header else int(not _uses_index_zero(request))
    for ids, rows in request.batches(_rows(request, promised)):
        offsets, indices, values = _entries(request, rows)
        if first_index is None:
            first_index = int(indices.min(initial=1) > 0)
        if indices.min(initial=1) < first_index:
            problem = "it has feature 0, but the training file counted from 1. Number both alike."
            raise request.error(_line_of(rows, offsets, indices.argmin()), problem)
        indices -= first_index
        width = max(width, indices.max(initial=0) + 1)
        X = sparse.csr_array((values, indices, offsets.copy()), shape=(len(rows), width))
        X.sum_duplicates()
        if X.nnz < len(values):
            row = np.flatnonzero(X.indptr != offsets)[0] - 1
            raise request.error(rows[row].line, "a feature is given twice. Keep one value for it.")
        if like:
            X.resize(len(rows), like.width)  # Features that training never saw have no weight.
        Y, names = encode_names((row.labels for row in rows), request.known_labels)
        layout = Layout(names, X.shape[1], first_index=first_index)
        data = Dataset(X, Y, ids, layout, request.path)
        # A row without labels is how this format spells the empty set, so nobody is asked.
        if request.labelled and request.blank_answer:
            gaps = Gaps(np.zeros(len(data), bool), sizes(Y) == 0)
            data = labelled_rows(request, data, gaps, str)
        yield data


def _uses_index_zero(request: DatasetRequest) -> bool:
    return any(re.search(r"(?<!\S)0:", line) for _, line in request.lines())


def _rows(request: DatasetRequest, promised: int | None) -> Iterator[_Row]:
    found = 0
    for number, line in request.lines():
        # One space is how writers spell a row with neither labels nor features.
        blank = line != " " and not line.partition("#")[0].strip()
        if blank or (number == 1 and promised is not None):
            continue
        match = ROW.fullmatch(line.partition("#")[0])
        if match is None:
            raise request.error(
                number,
                "this is not a LIBSVM row such as `3,17 1:0.5 9:2`. "
                "Mend the line, or copy the file again if it was cut short.",
            )
        found += 1
        yield _Row(number, match["labels"].split(",") if match["labels"] else [], match["features"])
    if promised not in (None, found):
        problem = f"the header counts {promised:,} rows, but {found:,} follow."
        raise request.error(1, f"{problem} Copy the file again, or correct the header.")


def _entries(request: DatasetRequest, rows: list[_Row]) -> tuple[Any, Any, Any]:
    offsets = np.cumsum([0, *(row.features.count(":") for row in rows)])
    text = " ".join(row.features for row in rows).replace(":", " ").strip()
    indices, values = np.fromstring(text, sep=" ").reshape(-1, 2).T
    for wrong, problem in [
        (indices > MAX_FEATURES, f"a feature's index is over {MAX_FEATURES:,}. Renumber them."),
        (np.abs(values) > 1e30, "a value is over 1e30. Scale it down."),
    ]:
        if wrong.any():
            raise request.error(_line_of(rows, offsets, wrong.argmax()), problem)
    return offsets.astype(np.int32), indices.astype(np.int32), values.copy()


def _line_of(rows: list[_Row], offsets: Any, entry: Any) -> int:
    return rows[int(np.searchsorted(offsets, entry, side="right")) - 1].line
