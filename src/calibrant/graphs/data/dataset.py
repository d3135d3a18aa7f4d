"""Scene graphs with the names behind their ids."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from calibrant.arrays import Bools, Ints
from calibrant.graphs.data.containers import SceneGraph
from calibrant.tables.cells import clean_name


class Vocabulary:
    """Ids for names, which grows as new names are met."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self._ids: dict[str, int] = {}
        self.ids(names)

    def id(self, name: str) -> int:
        if name not in self._ids:
            clean = clean_name(name)
            self._ids[name] = self._ids.setdefault(clean, len(self.names))
            if self._ids[name] == len(self.names):
                self.names.append(clean)
        return self._ids[name]

    def ids(self, names: Iterable[str]) -> Ints:
        return np.array([self.id(name) for name in names], np.int64)


@dataclass(eq=False)
class GraphDataset:
    """A sequence of `SceneGraph`, whose ids point into `classes` and `predicates`."""

    graphs: list[SceneGraph] = field(repr=False)
    classes: list[str] = field(repr=False)
    predicates: list[str] = field(repr=False)
    path: Path | None = None  # the file that it was read from
    image_folder: Path | None = None  # what image names are relative to
    splits: dict[str, list[int]] = field(default_factory=dict, repr=False)  # the file's own
    predicted: bool = False  # whether a model wrote some of its relations
    category_ids: dict[str, int] = field(default_factory=dict, repr=False)  # a COCO file's own

    def __len__(self) -> int:
        return len(self.graphs)

    def __iter__(self) -> Iterator[SceneGraph]:
        return iter(self.graphs)

    def __getitem__(self, index: int) -> SceneGraph:
        return self.graphs[index]

    def take(self, indices: Iterable[int]) -> Self:
        """Return the given images, with the whole vocabulary."""
        return replace(self, graphs=[self.graphs[index] for index in indices], splits={})

    def part(self, name: str) -> Self:
        """Return the file's own "train", "val" or "test" images, or all if it has no such split."""
        return self.take(self.splits[name]) if name in self.splits else self

    def split(self, share: float, seed: int = 0) -> tuple[Self, Self]:
        """Return the rest, and a random `share` of the images."""
        order = np.random.default_rng(seed).permutation(len(self))
        cut = min(max(round(share * len(self)), 1), len(self) - 1)
        return self.take(sorted(order[cut:])), self.take(sorted(order[:cut]))

    def with_vocabulary(self, classes: Sequence[str], predicates: Sequence[str]) -> Self:
        """Renumber by name. Names that the given lists lack follow them, if they are used."""
        new_classes, class_ids = _renumber(self.classes, classes, [g.labels for g in self])
        new_predicates, predicate_ids = _renumber(
            self.predicates, predicates, [graph.relations[:, 2] for graph in self]
        )
        graphs = [copy(graph) for graph in self]
        for graph in graphs:
            graph.labels, graph.relations = class_ids[graph.labels], graph.relations.copy()
            graph.relations[:, 2] = predicate_ids[graph.relations[:, 2]]
        return replace(self, graphs=graphs, classes=new_classes, predicates=new_predicates)

    def commonest(self, classes: int | None = None, predicates: int | None = None) -> Self:
        """Keep so many classes and predicates, and drop the objects and relations of others."""
        common = _commonest(self.classes, [graph.labels for graph in self], classes)
        graphs = [graph.with_objects(common[graph.labels]) for graph in self]
        frequent = _commonest(self.predicates, [g.relations[:, 2] for g in graphs], predicates)
        for graph in graphs:
            graph.relations = graph.relations[frequent[graph.relations[:, 2]]]
        return replace(self, graphs=graphs).with_vocabulary(
            list(compress(self.classes, common)), list(compress(self.predicates, frequent))
        )

    def image_path(self, graph: SceneGraph) -> Path | None:
        """Return where the graph's photo should be. It need not exist."""
        return None if graph.image is None else (self.image_folder or Path()) / graph.image

    def place(self, index: int) -> str:
        """Name the file and the image, for a message."""
        name = self.graphs[index].image or f"number {index + 1}"
        return f"{self.path}: image {name}" if self.path else f"image {name}"


def _commonest(names: list[str], uses: list[Ints], limit: int | None) -> Bools:
    counts = np.bincount(np.concatenate([np.empty(0, np.int64), *uses]), minlength=len(names))
    return np.isin(np.arange(len(names)), np.argsort(-counts, kind="stable")[:limit])


def _renumber(old: list[str], wanted: Sequence[str], uses: list[Ints]) -> tuple[list[str], Ints]:
    vocabulary = Vocabulary(wanted)
    used = np.unique(np.concatenate([np.empty(0, np.int64), *uses]))
    ids = np.zeros(len(old), np.int64)
    ids[used] = vocabulary.ids(old[index] for index in used)
    return vocabulary.names, ids
