"""Find what is wrong or odd in a data set, before any work is spent on it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from calibrant.errors import DataError, warn
from calibrant.graphs.data.dataset import GraphDataset

MAX_CLASSES = 20_000
MAX_PREDICATES = 2_000


def count_oddities(data: GraphDataset) -> dict[str, int]:
    """Count what evaluation keeps as it is, and training must make safe."""
    counts: Counter[str] = Counter()
    for graph in data:
        low, high, relations = graph.boxes[:, :2], graph.boxes[:, 2:], graph.relations
        counts["boxes out of frame"] += int(((low < 0) | (high > graph.size)).any(axis=1).sum())
        counts["boxes of no size"] += int((high <= low).any(axis=1).sum())
        counts["self relations"] += int((relations[:, 0] == relations[:, 1]).sum())
        counts["repeated relations"] += len(relations) - len(set(map(tuple, relations.tolist())))
    return dict(+counts)


def warn_of_oddities(data: GraphDataset, outcome: str, relations: bool = True) -> None:
    counts = count_oddities(data).items()
    if oddities := {what: n for what, n in counts if relations or what.startswith("boxes")}:
        listed = ", ".join(f"{count:,} {what}" for what, count in oddities.items())
        warn(f"{_name(data)} has {listed}. {outcome}")


def check_training_data(data: GraphDataset) -> None:
    """Refuse data that nothing can be learned from, and sum up its oddities in one warning."""
    if not any((graph.relations[:, 0] != graph.relations[:, 1]).any() for graph in data):
        raise DataError(
            f'{_name(data)} has no relation between two objects. Give each image its "relations".'
        )
    for what, names, most in (
        ("classes", data.classes, MAX_CLASSES),
        ("predicates", data.predicates, MAX_PREDICATES),
    ):
        if len(names) > most:
            raise DataError(
                f"{_name(data)} has {len(names):,} {what}, and training takes {most:,} at most. "
                f"Keep the commonest with `calibrant graphs convert --{what} N`."
            )
    for index, graph in enumerate(data):
        for what, ids, names in (
            ("class", graph.labels, data.classes),
            ("predicate", graph.relations[:, 2], data.predicates),
        ):
            if ids.max(initial=-1) >= len(names):
                raise DataError(
                    f"{data.place(index)}: {what} {ids.max()} is past the {len(names)} names."
                )
    check_boxes(data)
    warn_of_oddities(data, "Training makes them safe.")


def check_boxes(data: GraphDataset) -> None:
    """Refuse boxes that are evidently not corners in pixels."""
    if not (boxed := [index for index, graph in enumerate(data) if len(graph.boxes)]):
        return
    boxes = np.vstack([data[index].boxes for index in boxed])
    starts = np.cumsum([0, *(len(data[index].boxes) for index in boxed[:-1])])
    small = np.maximum.reduceat(boxes.max(axis=1), starts) <= 1.5
    small &= np.array([min(data[index].size) > 1.5 for index in boxed])
    # Among good images, one with a box such as 0, 0, 0, 0 is only an oddity.
    shares = small & np.logical_or.reduceat((boxes % 1).any(axis=1), starts)
    if small.all() or shares.any():
        place = data.place(boxed[shares.argmax()])
        raise DataError(f"{place} has boxes from 0 to 1. Give x1, y1, x2, y2 in pixels.")
    if (boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean() > 0.25:
        raise DataError(
            f"{_name(data)} has many boxes that end before they start, as x, y, width, height "
            "would. Give x1, y1, x2, y2."
        )


def check_annotated(data: GraphDataset) -> None:
    if not any(len(graph.relations) for graph in data):
        raise DataError(f"{_name(data)}: no image has a relation. Give annotated images.")


def check_known_classes(data: GraphDataset, classes: Sequence[str]) -> None:
    """Warn of objects whose class a model has never seen. Refuse data that has no other kind."""
    known = np.isin(data.classes, classes)
    unknown = [graph.labels[~known[graph.labels]] for graph in data]
    if not (count := sum(map(len, unknown))):
        return
    first = next(index for index, labels in enumerate(unknown) if len(labels))
    found = f"{data.place(first)}: the model has no class {data.classes[unknown[first][0]]!r}"
    if count == sum(len(graph.labels) for graph in data):
        raise DataError(f"{found}, nor any other of this data. It has: {', '.join(classes)}.")
    warn(f"{found}. {count:,} objects have such a class, and are judged by their boxes alone.")


def _name(data: GraphDataset) -> str:
    return str(data.path or "The data")
