"""The synthetic files on which the demo and the manual's guides run."""

from functools import partial
from pathlib import Path
from typing import Any

from calibrant.datasets.rendered import render_scenes
from calibrant.datasets.scenes import make_scenes, true_scene_probabilities
from calibrant.datasets.tickets import make_tickets
from calibrant.graphs import Predictions, write_graphs, write_predictions
from calibrant.labels import Dataset, train
from calibrant.labels.targets import decode_names
from calibrant.tables import write_table


def write_examples(folder: Path) -> None:
    """Write tagged documents, photos, scene graphs, and other models' predictions."""
    _documents(folder)
    _photos(folder)
    _scenes(folder)


def _documents(folder: Path) -> None:
    training, test = make_tickets(6000, seed=0), make_tickets(3000, seed=1)
    for name, data in {"train": training, "test": test, "few": make_tickets(300, seed=2)}.items():
        texts = data.X.values["text"]
        _write(folder / f"documents-{name}.csv", id=data.ids, text=texts, labels=_labels(data))

    other = train(training, "br")
    sets, confidence = other.predict_with_confidence(test.X)
    predicted, truth = decode_names(sets, training.label_names), _labels(test)
    _write(folder / "other-model.csv", predicted=predicted, score=confidence.round(3), truth=truth)
    scores = dict(zip(training.label_names, other.predict_proba(test.X).round(4).T, strict=True))
    _write(folder / "other-scores.csv", labels=truth, **scores)


def _photos(folder: Path) -> None:
    """A photo's tags are the classes of its objects."""
    data = render_scenes(folder / "photos", 120, seed=0)
    render_scenes(folder / "new-photos", 30, seed=1)
    for seed, name in enumerate(["photos", "new-photos"]):
        (folder / name / f"scenes-{seed}.jsonl").replace(folder / name / "graphs.jsonl")
    _write(
        folder / "photos.csv",
        photo=[f"photos/{graph.image}" for graph in data],
        labels=[sorted({data.classes[label] for label in graph.labels}) for graph in data],
    )


def _scenes(folder: Path) -> None:
    parts = {"train": make_scenes(1000, 0), "test": make_scenes(500, 1), "val": make_scenes(500, 2)}
    for name, data in parts.items():
        write_graphs(folder / f"scenes-{name}.jsonl", data)
    for name in ("val", "test"):
        data = parts[name]
        found = partial(map, true_scene_probabilities, data)
        predictions = Predictions(found, data.classes, data.predicates)
        write_predictions(folder / f"other-{name}.h5", predictions)


def _labels(data: Dataset) -> list[list[str]]:
    return decode_names(data.Y, data.label_names)


def _write(path: Path, **columns: Any) -> None:
    with write_table(path, list(columns)) as write:
        write(columns)
