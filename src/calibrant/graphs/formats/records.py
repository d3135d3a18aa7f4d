"""What the readers share: checked JSON, places for errors, and graphs built from names."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from calibrant.arrays import Ints
from calibrant.errors import DataError, located, warn
from calibrant.files import files_beside
from calibrant.graphs.data.containers import MAX_COORDINATE, SceneGraph
from calibrant.graphs.data.dataset import GraphDataset, Vocabulary
from calibrant.tables.cells import clean_name, folded
from calibrant.text_files import open_text

MAX_JSON_CHARACTERS = 2 << 30  # Visual Genome's largest file has 0.7 G.

type Box = tuple[float, float, float, float]
type Name = Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]


_PLAINER = {
    "dataclass_type": "Input should be an object",
    "string_pattern_mismatch": "Input should be a name that is not blank and has no NUL",
}


@dataclass
class Size:
    width: Annotated[float, Field(ge=1, le=MAX_COORDINATE)]
    height: Annotated[float, Field(ge=1, le=MAX_COORDINATE)]


def warn_of_dangling(path: Path, relations: int) -> None:
    if relations:
        warn(f"{path}: {relations:,} relations lack a predicate or an object, and are left out.")


def read_json(path: Path) -> Any:
    with open_text(path, option=False) as file:
        text = file.read(MAX_JSON_CHARACTERS)
        if file.read(1):
            raise DataError(f"{path}: this is over 2 GB of JSON. Split it, or use JSON Lines.")
    with located(path):
        return parse_json(text)


def parse_json(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if str(error).startswith("trailing characters"):
            fix = "If it has one image a line, name the file .jsonl."
        else:
            fix = "Check that this is the right file, and that it was saved in full."
        reason = str(error).replace("line 1 column", "column")
        raise DataError(f"this is not valid JSON ({reason}). {fix}") from error


def checked[T](layout: type[T], value: Any) -> T:
    """Return `value` as an instance of `layout`, or name the first field that does not fit."""
    try:
        result: T = _adapter(layout).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        problem = error.errors(include_url=False)[0]
        field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        field = field.lstrip(".") or "the record"
        if problem["type"] == "missing":
            raise DataError(f"{field} is missing. Add it.") from error
        expected = _PLAINER.get(problem["type"], problem["msg"])
        raise DataError(f"{field} is {problem['input']!r:.60}. {expected}.") from error
    return result


@cache
def _adapter(layout: type) -> TypeAdapter[Any]:
    return TypeAdapter(layout)


def find_companion(path: Path, patterns: Iterable[str]) -> Path | None:
    """Return the first file beside `path` that a pattern matches, plain or compressed."""
    for pattern in patterns:
        for suffix in ("", ".gz"):
            if found := files_beside(path, pattern + suffix):
                return found[0]
    return None


def read_companion[T](path: Path, patterns: Sequence[str], layout: type[T]) -> T:
    companion = find_companion(path, patterns)
    if companion is None:
        raise DataError(f"{path}: its names are in {patterns[-1]}. Put that file beside it.")
    document = read_json(companion)
    with located(companion):
        return checked(layout, document)


def corners(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def pick[T](names: Sequence[T], index: int, what: str, first: int = 0) -> T:
    """Look up an id that a file gave. Ids below `first` are not real."""
    if not first <= index < len(names):
        raise DataError(
            f"{what} {index} is unknown: the list runs from {first} to {len(names) - 1}. "
            "Check that the names belong to this file."
        )
    return names[index]


def look_up[T](table: Mapping[Any, T], key: object, what: str) -> T:
    if key not in table:
        raise DataError(f"{what} {key!r} is used, but is not listed. Add it, or remove its uses.")
    return table[key]


class DatasetBuilder:
    """Gathers images whose classes and predicates are names.

    Names that a format lists keep their order. Any others follow in sorted order, so that ids do
    not depend on the order of the images.
    """

    def __init__(self, classes: Iterable[str] = (), predicates: Iterable[str] = ()) -> None:
        self._classes, self._predicates = Vocabulary(classes), Vocabulary(predicates)
        self._listed = len(self._classes.names), len(self._predicates.names)
        self._graphs: list[SceneGraph] = []
        self._unsized = 0

    def add(
        self,
        image: str | None,
        size: tuple[float, float] | None,
        objects: Sequence[tuple[str, Box]],
        relations: Iterable[tuple[int, int, str]],
        label_scores: Sequence[float] | None = None,
        image_id: int | str | None = None,
    ) -> None:
        """Add an image. With no `size`, the frame is the smallest that holds the boxes."""
        boxes = [box for _, box in objects]
        fields: dict[str, Any] = {
            "boxes": boxes,
            "labels": self._classes.ids(label for label, _ in objects),
            "relations": [
                (first, second, self._predicates.id(p)) for first, second, p in relations
            ],
            "size": size or frame_around(boxes),
            "label_scores": label_scores,
        }
        self._graphs.append(SceneGraph(**fields, image=image, image_id=image_id))
        self._unsized += size is None and bool(boxes)

    def build(self, path: Path, sizes_from: str = "") -> GraphDataset:
        if self._unsized:
            warn(
                f"{path}: {self._unsized:,} images have no size, so each gets the smallest frame "
                f"around its boxes. Sizes are read from {sizes_from}, if it lies beside the file."
            )
        classes, class_ids = _sorted(self._classes.names, self._listed[0])
        predicates, predicate_ids = _sorted(self._predicates.names, self._listed[1])
        for names in (classes, predicates):
            _warn_of_twins(path, names)
        for graph in self._graphs:
            graph.labels = class_ids[graph.labels]
            graph.relations[:, 2] = predicate_ids[graph.relations[:, 2]]
        return GraphDataset(self._graphs, classes, predicates, path, path.parent)


def _warn_of_twins(path: Path, names: list[str]) -> None:
    """They are not merged, since the standard evaluator and stored models tell them apart."""
    first: dict[str, str] = {}
    for name in names:
        if (twin := first.setdefault(folded(name), name)) != name:
            warn(f"{path}: {twin!r} and {name!r} count as two names. If one, spell them alike.")
            return


def frame_around(boxes: Iterable[Sequence[float]]) -> tuple[int, int]:
    width = height = 1
    for box in boxes:
        if math.isfinite(box[2] + box[3]):
            width, height = max(width, math.ceil(box[2])), max(height, math.ceil(box[3]))
    return width, height


def tidy_phrase(text: str) -> str:
    """Make free text such as "ON  top of " comparable."""
    return clean_name(text).lower()


def _sorted(names: list[str], listed: int) -> tuple[list[str], Ints]:
    order = [*range(listed), *sorted(range(listed, len(names)), key=names.__getitem__)]
    return [names[index] for index in order], np.argsort(order)
