"""Predictions on disk, whatever their format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from calibrant.errors import DataError
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.dataset import Vocabulary

FORMAT = 2

_NAMES = {"confidence": "confidence", "predicate_confidence": "predicate_confidence"}
_NAMES_IN_FORMAT_1 = {"confidence": "match_probability", "predicate_confidence": "confidence"}


def confidence_names(format: int) -> dict[str, str]:
    """Return what a file of this format calls each of a prediction's two confidences."""
    if format > FORMAT:
        raise DataError("a newer Calibrant wrote it. Upgrade Calibrant.")
    return _NAMES if format == FORMAT else _NAMES_IN_FORMAT_1


@dataclass
class Predictions:
    """Predictions with the names behind their ids. Each pass reads them anew, one at a time."""

    read: Callable[[], Iterator[GraphPrediction]]
    classes: list[str]
    predicates: list[str]
    path: Path | None = None
    image_folder: Path | None = None
    task: str | None = None
    # A short list names only the predicates that it uses, not all that its model knows.
    whole_vocabulary: bool = True
    # For boxes in a frame that the file does not state: that frame, from the photo's size.
    frame: Callable[[tuple[int, int]], tuple[int, int]] | None = None

    def __post_init__(self) -> None:
        for names in (self.classes, self.predicates):
            if len(Vocabulary(names).names) < len(names):
                raise DataError(f"{self.path}: two of its ids have one name. Give each its own.")

    def __iter__(self) -> Iterator[GraphPrediction]:
        return self.read()
