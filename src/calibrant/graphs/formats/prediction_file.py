"""Predictions on disk, whatever their format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from calibrant.errors import DataError
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.dataset import Vocabulary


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
