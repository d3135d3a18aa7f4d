"""Synthetic scene graphs with long-tailed predicates, whose true probabilities are known."""

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.graphs import GraphDataset, GraphPrediction, SceneGraph, all_pairs
from calibrant.graphs.data.boxes import areas, intersections

_SIZE = (640, 480)

# Each class's weight among objects, then its usual width and height in pixels.
_CLASSES = {
    "person": (8, 90, 220),
    "tree": (4, 160, 260),
    "table": (3, 220, 120),
    "car": (3, 240, 130),
    "dog": (3, 110, 80),
    "hat": (3, 45, 30),
    "cup": (3, 30, 35),
    "bench": (2, 200, 90),
    "horse": (2, 220, 180),
    "bicycle": (2, 150, 100),
    "ball": (2, 35, 35),
    "bird": (1, 45, 35),
}

# Each predicate's log-odds against no relation, the layout that favours it, and the subjects and
# objects that it allows. An empty list allows all.
_PREDICATES = {
    "near": (-0.6, "close", "", ""),
    "on": (2.6, "atop", "person dog hat cup ball bird", "person table bench horse bicycle car"),
    "behind": (0.2, "higher", "person tree car horse bench", "person table car dog bench bicycle"),
    "left of": (-1.6, "left", "", ""),
    "right of": (-1.8, "right", "", ""),
    "wearing": (4.0, "around", "person", "hat"),
    "holding": (2.6, "around", "person", "cup ball bird"),
    "under": (0.4, "lower", "person dog bench ball bicycle", "tree table"),
    "riding": (2.4, "atop", "person", "horse bicycle"),
    "sitting on": (1.9, "atop", "person bird", "bench table"),
    "chasing": (0.3, "close", "dog", "ball bird car bicycle"),
    "feeding": (-0.6, "close", "person", "dog horse bird"),
}


def make_scenes(images: int = 1000, seed: int = 0) -> GraphDataset:
    """Draw scenes of 4 to 10 objects. Every seed draws from the same world.

    Each ordered pair gets at most one predicate, with the chances of `true_scene_probabilities`.
    """
    random = np.random.default_rng(seed)
    graphs = []
    for index in range(images):
        boxes, labels = _draw_objects(random)
        pairs = all_pairs(len(labels))
        cumulative = _probabilities(boxes, labels, pairs).cumsum(axis=1)
        drawn = (cumulative < random.random((len(pairs), 1))).sum(axis=1)
        relations = np.column_stack([pairs, drawn])[drawn < len(_PREDICATES)]
        graphs.append(SceneGraph(boxes, labels, relations, _SIZE, f"scene-{seed}-{index}.png"))
    return GraphDataset(graphs, list(_CLASSES), list(_PREDICATES))


def true_scene_probabilities(graph: SceneGraph) -> GraphPrediction:
    """Return the best possible prediction for a graph from `make_scenes`, in its ids."""
    pairs = all_pairs(len(graph.labels))
    probs = _probabilities(graph.boxes, graph.labels, pairs)
    scores = np.ones(len(graph.labels))
    return GraphPrediction(
        graph.boxes, graph.labels, scores, pairs, probs, image=graph.image, size=graph.size
    )


def _draw_objects(random: np.random.Generator) -> tuple[Floats, Ints]:
    table = np.array(list(_CLASSES.values()), float)
    count = random.integers(4, 11)
    labels = random.choice(len(table), count, p=table[:, 0] / table[:, 0].sum())
    extents = table[labels, 1:] * random.lognormal(0, 0.2, (count, 2))
    # Objects gather around a few spots, so that many of them touch.
    spots = random.uniform(0.2, 0.8, (3, 2)) * _SIZE
    centres = spots[random.integers(3, size=count)] + random.normal(0, 40, (count, 2))
    centres = centres.clip(10, np.subtract(_SIZE, 10))
    boxes = np.hstack([centres - extents / 2, centres + extents / 2])
    return boxes.clip(0, _SIZE * 2).round().astype(np.float32), labels


def _probabilities(boxes: Floats, labels: Ints, pairs: Ints) -> Floats:
    layouts = _layouts(boxes[pairs[:, 0]], boxes[pairs[:, 1]])
    odds = np.column_stack(
        [np.exp(base + layouts[layout]) for base, layout, _, _ in _PREDICATES.values()]
    )
    odds *= _SUBJECTS[labels[pairs[:, 0]]] & _OBJECTS[labels[pairs[:, 1]]]
    probs: Floats = odds / (1 + odds.sum(axis=1, keepdims=True))
    return probs


def _layouts(subjects: Floats, objects: Floats) -> dict[str, Floats]:
    """Return a penalty for how far each pair is from each layout."""
    offset = (subjects - objects).reshape(-1, 2, 2).mean(axis=1) / 100
    right, down = offset.T
    shared = intersections(subjects, objects)

    def around(x: float, y: float) -> Floats:
        penalty: Floats = -1.5 * ((right - x) ** 2 + (down - y) ** 2)
        return penalty

    return {
        "close": around(0, 0) / 2,
        "atop": around(0, -0.5) - 3 * (shared == 0),
        "higher": around(0, -0.8),
        "lower": around(0, 0.7),
        "left": around(-1.5, 0),
        "right": around(1.5, 0),
        "around": 5 * (shared / areas(objects) - 1),
    }


def _allowed(lists: list[str]) -> Bools:
    return np.array([[not names or name in names.split() for names in lists] for name in _CLASSES])


_SUBJECTS = _allowed([subjects for _, _, subjects, _ in _PREDICATES.values()])
_OBJECTS = _allowed([objects for _, _, _, objects in _PREDICATES.values()])
