"""Many images' objects and relations as flat arrays, from which a batch is cut with no loop."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.graphs.data.boxes import safe_boxes
from calibrant.graphs.data.containers import SceneGraph

IGNORED = -1  # the predicate of a pair that is neither a relation nor background


class Maps(Protocol):
    """A backbone's (height, width, channels) map of each whole image."""

    @property
    def channels(self) -> int: ...

    @property
    def key(self) -> str: ...

    @property
    def present(self) -> Bools:
        """Which images have a photo. The others' maps are all zero."""

    def __getitem__(self, index: int) -> Array: ...


@dataclass(frozen=True, eq=False)
class Scenes:
    """As in `nn`, predicates count from 1, and the label `classes` stands for no class."""

    classes: int
    starts: Ints  # (images + 1,): where each image's objects begin
    boxes: Floats  # (objects, 4), as fractions of the image's sides
    labels: Ints  # (objects,)
    hints: Ints  # (objects,): a detector's labels
    hint_scores: Floats  # (objects,)
    relations: Ints  # (relations, 3), in order of image: two rows of `boxes`, and a predicate
    map_rows: Ints  # (images,): where each image is in `maps`
    maps: Maps | None = None

    @classmethod
    def of(
        cls,
        graphs: Sequence[SceneGraph],
        classes: int,
        maps: Maps | None = None,
        detected: bool = False,
    ) -> Self:
        """Flatten graphs, without their self relations. Labels that were `detected` are hints."""
        starts = np.cumsum([0, *(len(graph.boxes) for graph in graphs)])
        boxes = np.vstack([safe_boxes(g.boxes, g.size) / np.tile(g.size, 2) for g in graphs])
        labels = np.concatenate([graph.labels for graph in graphs]).clip(max=classes)
        scores = np.concatenate([label_scores(graph) for graph in graphs])
        relations = np.vstack(
            [g.relations + np.array([at, at, 1]) for g, at in zip(graphs, starts, strict=False)]
        )
        unknown = np.full_like(labels, classes)
        return cls(
            classes,
            starts,
            with_some_size(boxes.astype(np.float32)),
            labels=unknown if detected else labels,
            hints=labels if detected else unknown,
            hint_scores=scores if detected else np.zeros_like(scores),
            relations=relations[relations[:, 0] != relations[:, 1]],
            map_rows=np.arange(len(graphs)),
            maps=maps,
        )

    def __len__(self) -> int:
        return len(self.map_rows)

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def relation_images(self) -> Ints:
        return self.images_of(self.relations[:, 0])

    @cached_property
    def relation_starts(self) -> Ints:
        return np.searchsorted(self.relation_images, np.arange(len(self) + 1))

    @property
    def triplets(self) -> Ints:
        """The subject class, object class and predicate of each relation."""
        return np.column_stack([self.labels[self.relations[:, :2]], self.relations[:, 2]])

    def images_of(self, objects: Ints) -> Ints:
        return np.searchsorted(self.starts, objects, side="right") - 1

    def take(self, images: Ints) -> Self:
        """Return the given images, which may repeat."""
        objects, _ = spans(self.starts, images)
        rows, owners = spans(self.relation_starts, images)
        starts = np.concatenate([[0], np.cumsum(self.sizes[images])])
        relations = self.relations[rows]
        relations[:, :2] += (starts[:-1] - self.starts[images])[owners, None]
        return replace(
            self,
            starts=starts,
            boxes=self.boxes[objects],
            labels=self.labels[objects],
            hints=self.hints[objects],
            hint_scores=self.hint_scores[objects],
            relations=relations,
            map_rows=self.map_rows[images],
        )

    def with_relations(self, relations: Ints) -> Self:
        return replace(self, relations=relations[np.argsort(relations[:, 0], kind="stable")])

    def with_predicates(self, predicates: Ints) -> Self:
        return replace(self, relations=np.column_stack([self.relations[:, :2], predicates]))

    def all_pairs(self) -> Ints:
        """Every ordered pair of distinct objects in the same image."""
        seconds, firsts = spans(self.starts, self.images_of(np.arange(len(self.boxes))))
        return np.column_stack([firsts, seconds]).compress(firsts != seconds, axis=0)

    def unannotated_pairs(self) -> Ints:
        pairs, key = self.all_pairs(), (len(self.boxes), 1)
        return np.asarray(pairs[~np.isin(pairs @ key, self.relations[:, :2] @ key)])

    def touching(self, pairs: Ints) -> Bools:
        first, second = self.boxes[pairs[:, 0]], self.boxes[pairs[:, 1]]
        return np.asarray(
            ((first[:, :2] <= second[:, 2:]) & (second[:, :2] <= first[:, 2:])).all(1)
        )

    def fingerprint(self) -> str:
        """A digest that changes with anything that a network would see."""
        digest = hashlib.sha256(f"{self.classes} {self.maps.key if self.maps else ''}".encode())
        for array in vars(replace(self)).values():
            if isinstance(array, np.ndarray):
                digest.update(str(array.shape).encode() + array.tobytes())
        return digest.hexdigest()


def label_scores(graph: SceneGraph) -> Floats:
    given = graph.label_scores
    return np.ones(len(graph.boxes), np.float32) if given is None else given


def spans(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Join the ranges `starts[i]:starts[i + 1]` of the chosen i, and say whose each row is."""
    lengths = starts[chosen + 1] - starts[chosen]
    owners = np.repeat(np.arange(len(chosen)), lengths)
    return np.arange(len(owners)) + (starts[chosen + 1] - np.cumsum(lengths))[owners], owners


def with_some_size(boxes: Floats) -> Floats:
    """In a huge image, one pixel can round to no width at all."""
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1e-5)
    return boxes
