"""ARFF, dense or sparse, from Mulan or MEKA. liac-arff splits the lines; we give them meaning."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import arff
import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats
from calibrant.errors import DataError, warn
from calibrant.labels.dataset import Dataset, Layout
from calibrant.labels.features import Columns
from calibrant.labels.features.roles import DATE, non_features
from calibrant.labels.formats.arff_labels import find_labels
from calibrant.labels.formats.blanks import Gaps, labelled_rows
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.selection import kept_columns, select_columns
from calibrant.labels.formats.table import with_groups_and_times
from calibrant.labels.sets import Sets, as_sets
from calibrant.labels.targets import rename_columns
from calibrant.tables.cells import FLAGS, clean_name
from calibrant.tables.table import Table, loose

_PROBLEMS = {
    arff.BadAttributeType: "the type must be numeric, string, date or a list such as {0,1}.",
    arff.BadDataFormat: "the values do not match the attributes. Was the file cut short?",
    arff.BadNominalValue: "a value is not among those that its @attribute line lists.",
    arff.BadNumericalValue: "a numeric attribute has a value that is no number.",
}
_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s++(?:'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|([^\s{]++))\s*+(.+)""",
    re.IGNORECASE,
)
_WEIGHT = re.compile(r"(?:,\s*+|(?<=\})\s++)\{\s*+[\d.eE+-]++\s*+\}\s*$")
_MALFORMED = (
    "this is not valid ARFF here. Mend the line, or copy the file again if it is cut short."
)


def read(request: DatasetRequest) -> Iterator[Dataset]:
    file = _File(request)
    like = request.like
    # Without the names of its features, a model needs to know which attributes are not.
    named = not request.labelled and like is not None and like.features is not None
    labels = [] if named else find_labels(request, file.relation, list(file.types))
    id_name = next((name for name in file.types if _is_id(file, name)), None)
    asked = [request.group, request.time, *((like.group_column, like.time_column) if like else ())]
    keys = {loose(name) for name in asked if name}
    beside = [name for name in file.types if loose(name) in keys]
    others = {*labels, id_name, *select_columns(request.ignore, list(file.types), request.path)}
    others.update(name for name in beside if not (like and name in (like.features or ())))
    features = [name for name in file.types if name not in others]
    declared = dict.fromkeys((name for name in features if name in file.dates), DATE)
    features = [name for name in features if name not in declared]
    kept = select_columns(request.keep, list(file.types), request.path)
    labels = labels if request.labelled else []
    tabular = like.numbers is not None if like else "STRING" in map(file.types.get, features)
    for numbers, rows in request.batches(file.rows()):
        batch = _Batch(file, rows)
        left_out = {} if like or file.sparse else _non_features(request, batch, features)
        left_out |= {} if like else declared
        features = [name for name in features if name not in left_out]
        if tabular:
            X: Any = Columns({name: batch.column(name) for name in features})
            names, numeric = features, [name for name in features if file.is_number(name)]
        else:
            (X, names), numeric = batch.matrix(features), None
            if like and like.features:
                X, names = _matched(request, X, names, like.features, file.sparse), like.features
            X = X.tocsr() if file.sparse else X.toarray()
        sets, unknown = batch.sets(labels)
        Y, label_names = rename_columns(sets, labels, request.known_labels)
        layout = Layout(label_names, len(names), names, numeric, left_out=left_out)
        ids = numbers if id_name is None else batch.ids(id_name)
        data = Dataset(
            X, Y, ids, layout, request.path, kept=kept_columns(request, batch.table(kept))
        )
        if labels:
            dates = [name for name, role in left_out.items() if role == DATE]
            table = batch.table([*beside, *dates])
            data = with_groups_and_times(request, table, data, dates)
            data = labelled_rows(request, data, Gaps(unknown, np.zeros_like(unknown)), table.place)
        yield data


def _non_features(request: DatasetRequest, batch: _Batch, names: list[str]) -> dict[str, str]:
    trusted = select_columns(request.use, names, request.path)
    plain = [name for name in names if not isinstance(batch.file.types[name], list)]
    columns = {name: batch.column(name) for name in plain if name not in trusted}
    found = non_features(Columns(columns))
    return found if len(found) < len(names) else {}


def _is_id(file: _File, name: str) -> bool:
    # In a bag of words, a numeric attribute called id counts that word.
    wanted = file.request.id or "id"
    return name.lower() == wanted.lower() and not (file.sparse and file.is_number(name))


class _File:
    """The header, and the rows that follow it with nominal values as their positions."""

    def __init__(self, request: DatasetRequest) -> None:
        self.request, self.line, self.relation = request, 0, ""
        self.names: list[str] = []
        self.dates: set[str] = set()
        self._weighted = False
        starts = (line.lstrip()[:1] for _, line in request.lines())
        self.sparse = next((start for start in starts if start not in ("", "%", "@")), "") == "{"
        try:
            self._decoded = arff.load(
                self._lines(), True, arff.LOD_GEN if self.sparse else arff.DENSE_GEN
            )
        except (arff.ArffException, ValueError, IndexError, csv.Error) as error:
            raise self._explained(error) from error
        self.types = {self.names[int(at)]: kind for at, kind in self._decoded["attributes"]}
        self.positions = {name: position for position, name in enumerate(self.types)}
        if len(self.types) < len(self._decoded["attributes"]):
            twice = Counter(self.names).most_common(1)[0][0]
            raise DataError(f"{request.path}: two attributes are named {twice!r}. Rename one.")
        if empty := [name for name, kind in self.types.items() if not kind]:
            raise DataError(
                f"{request.path}: the attribute {empty[0]!r} lists no values. Add some."
            )

    def rows(self) -> Iterator[tuple[int, Any]]:
        try:
            for row in self._decoded["data"]:
                yield self.line, row
        except (arff.ArffException, ValueError, IndexError, OverflowError, csv.Error) as error:
            raise self._explained(error) from error

    def is_number(self, name: str) -> bool:
        return self.types[name] in ("NUMERIC", "REAL", "INTEGER") or self.flags(name) is not None

    def flags(self, name: str) -> list[bool] | None:
        """What the two values of a yes-or-no attribute mean."""
        kind = self.types[name]
        meanings = [FLAGS.get(str(value).lower()) for value in kind] if len(kind) == 2 else []
        return [bool(flag) for flag in meanings] if set(meanings) == {False, True} else None

    def _lines(self) -> Iterator[str]:
        for self.line, text in self.request.lines():  # noqa: B020
            if text.lstrip()[:9].lower() == "@relation":
                self.relation, text = text, "@relation r"  # MEKA's options are often unquoted.
            elif text.lstrip()[:10].lower() == "@attribute":
                text = self._numbered(text)
            elif weight := _WEIGHT.search(text[-40:]) if text.rstrip().endswith("}") else None:
                text = text[: -len(weight[0])]
                if not self._weighted:
                    warn(f"{self.request.path}, line {self.line}: the rows' weights are not used.")
                self._weighted = True
            yield text.replace("\t", " ") if text.lstrip().startswith("@") else text

    def _numbered(self, text: str) -> str:
        """liac-arff knows neither escapes in names nor dates, so it gets a number and a string."""
        if not (found := _ATTRIBUTE.match(text)):
            raise self.request.error(self.line, _MALFORMED)
        # Outside quotes a backslash is part of the name.
        name = clean_name(found[3] or re.sub(r"\\(['\"\\%])", r"\1", found[1] or found[2] or ""))
        self.names.append(name)
        if is_date := found[4][:4].lower() == "date":
            self.dates.add(name)
        return f"@attribute {len(self.names) - 1} {'string' if is_date else found[4]}"

    def _explained(self, error: Exception) -> DataError:
        if isinstance(error, DataError):
            return error
        return self.request.error(self.line, _PROBLEMS.get(type(error), _MALFORMED))


@dataclass
class _Batch:
    file: _File
    rows: list[tuple[int, Any]]
    numbers: sparse.csc_array = field(init=False)

    def __post_init__(self) -> None:
        rows, width = [row for _, row in self.rows], len(self.file.types)
        if self.file.sparse:
            columns = np.fromiter(chain.from_iterable(rows), np.int32)
            values = np.fromiter(chain.from_iterable(map(dict.values, rows)), object)
        else:
            columns = np.tile(np.arange(width, dtype=np.int32), len(rows))
            values = np.fromiter(chain.from_iterable(rows), object)
        values[np.array([kind == "STRING" for kind in self.file.types.values()])[columns]] = 0
        offsets, numbers = np.cumsum([0, *map(len, rows)], dtype=np.int32), values.astype(float)
        if (huge := np.abs(numbers) > 1e30).any():
            line = self.rows[np.searchsorted(offsets, huge.argmax(), side="right") - 1][0]
            raise self.file.request.error(line, "a value is over 1e30. Write ? if it is missing.")
        self.numbers = sparse.csr_array((numbers, columns, offsets), (len(rows), width)).tocsc()

    def matrix(self, names: list[str]) -> tuple[sparse.csc_array, list[str]]:
        """Return attributes as numbers. A nominal one becomes a column `name=value` per value."""
        types = self.file.types
        plain = [name for name in names if self.file.is_number(name)]
        block = self.numbers[:, [self.file.positions[name] for name in plain]]
        # What a sparse row omits is the first listed value, which for {1,0} is 1.
        flipped = [at for at, name in enumerate(plain) if self.file.flags(name) == [True, False]]
        if flipped:
            block = block.tolil()
            block[:, flipped] = 1 - block[:, flipped].toarray()
        blocks, columns = [block], list(plain)
        for name in names:
            if isinstance(types[name], list) and not self.file.is_number(name):
                blocks.append(
                    sparse.csc_array(self._codes(name)[:, None] == range(len(types[name])))
                )
                columns += [f"{name}={value}" for value in types[name]]
        matrix = sparse.hstack(blocks, format="csc", dtype=float)
        matrix.eliminate_zeros()
        return sparse.csc_array(matrix), columns

    def column(self, name: str) -> Array:
        kind, position = self.file.types[name], self.file.positions[name]
        if self.file.is_number(name):
            codes = self._codes(name)
            return 1 - codes if self.file.flags(name) == [True, False] else codes
        if kind == "STRING":
            cells = [
                row.get(position) if self.file.sparse else row[position] for _, row in self.rows
            ]
        else:
            cells = [kind[int(code)] if code == code else None for code in self._codes(name)]
        return np.array([cell or "" for cell in cells], object)

    def ids(self, name: str) -> Array:
        values = self.column(name).tolist()
        return np.array([v if isinstance(v, str) else f"{v:.17g}" for v in values], object)

    def table(self, names: list[str]) -> Table:
        cells = {name: self.column(name).tolist() for name in names}
        return Table(self.file.request.path, cells, [line for line, _ in self.rows])

    def sets(self, labels: list[str]) -> tuple[Sets, Bools]:
        """Return the sets, and the rows in which a label is unknown."""
        request = self.file.request
        for name in labels:
            if not self.file.is_number(name):
                raise DataError(
                    f"{request.path}: the label {name!r} can be {self.file.types[name]}, so this "
                    "is multi-target data. Give each value a 0/1 attribute of its own."
                )
        matrix = self.matrix(labels)[0].tocsr().tocoo()
        unknown = np.isin(np.arange(len(self.rows)), matrix.row[np.isnan(matrix.data)])
        matrix.data[np.isnan(matrix.data)] = 1
        if (wrong := matrix.data != 1).any():
            at = wrong.argmax()
            problem = f"the label {labels[matrix.col[at]]!r} is {matrix.data[at]:g}."
            raise request.error(
                self.rows[matrix.row[at]][0], f"{problem} Write 0 or 1, or ? if it is unknown."
            )
        return as_sets(matrix), unknown

    def _codes(self, name: str) -> Floats:
        return np.asarray(self.numbers[:, [self.file.positions[name]]].toarray().ravel())


def _matched(
    request: DatasetRequest,
    X: sparse.csc_array,
    names: list[str],
    wanted: list[str],
    is_sparse: bool,
) -> sparse.csc_array:
    """Put the columns in the training file's order."""
    position = {name: at for at, name in enumerate(names)}
    attributes = {name.partition("=")[0] for name in names}
    absent = [name for name in wanted if name.partition("=")[0] not in attributes]
    if absent:
        lack = (
            f"{request.path}: it lacks {len(absent)} of the model's features, such as {absent[0]!r}"
        )
        if not is_sparse or len(absent) > len(wanted) / 2:
            raise DataError(f"{lack}. Give a file with the attributes of the training file.")
        warn(f"{lack}. They count as 0.")
    padded = sparse.hstack([X, sparse.csc_array((X.shape[0], 1))], format="csc")
    return padded[:, [position.get(name, len(names)) for name in wanted]]
