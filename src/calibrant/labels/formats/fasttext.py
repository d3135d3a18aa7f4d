"""fastText: one text a line, among whose words `__label__x` names a label."""

import re
from collections.abc import Iterator

import numpy as np

from calibrant.errors import DataError, located
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.features import Columns
from calibrant.labels.formats.blanks import Gaps, labelled_rows
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.selection import kept_columns
from calibrant.labels.sets import sizes
from calibrant.labels.targets import encode_names
from calibrant.tables import Table

LABEL = re.compile(r'(?<![^\s"])__label__(\S+)\s*')


def read(request: DatasetRequest) -> Iterator[Dataset]:
    request.refuse_columns("fastText")
    features = request.like.features if request.like else ["text"]
    if features is None or len(features) > 1:
        raise DataError(
            f"{request.path}: this is plain text, but the model was trained on other features. "
            "Give a file like its training file."
        )
    for ids, rows in request.batches(_lines(request)):
        numbers, lines = zip(*rows, strict=True)
        Y, names = encode_names(map(LABEL.findall, lines), request.known_labels)
        if request.labelled and not Y.nnz:
            raise DataError(f"{request.path}: no line has a label. Write each as __label__name.")
        # doccano puts its comments at the end.
        texts = np.array(
            [LABEL.sub("", x).partition(" __comment__")[0].strip() for x in lines], object
        )
        X = Columns({features[0]: texts}, texts=frozenset(features))
        data = Dataset(X, Y, ids, Layout(names, 1, features, numbers=[]), request.path)
        table = Table(request.path, {features[0]: texts.tolist()}, numbers)
        data.kept = kept_columns(request, table)
        if request.labelled:
            gaps = Gaps(np.zeros(len(data), bool), sizes(Y) == 0)
            data = labelled_rows(request, data, gaps, table.place)
        yield data


def _lines(request: DatasetRequest) -> Iterator[tuple[int, str]]:
    """To predict, a blank line among the texts is a row too, so that ids are lines' numbers."""
    last = 0
    for number, line in (lines := request.lines()):
        if line.startswith('"__label__'):
            with located(f"{request.path}, line {number}"):
                line = _unquoted(line, lines)
        if line.strip():
            if not request.labelled:
                yield from ((blank, "") for blank in range(last + 1, number))
            yield number, line
            last = number


def _unquoted(line: str, lines: Iterator[tuple[int, str]]) -> str:
    """doccano and pandas write the lines as cells of CSV, which may go on over further lines."""
    parts, quotes = [line], line.count('"')
    while quotes % 2:
        if not (further := next(lines, None)) or further[1].lstrip('"').startswith("__label__"):
            raise DataError("a quote opens the line and is not closed. Close it, or remove it.")
        parts.append(further[1])
        quotes += further[1].count('"')
    return " ".join(parts).rstrip()[1:].removesuffix('"').replace('""', '"')
