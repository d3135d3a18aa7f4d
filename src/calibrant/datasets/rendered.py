"""Synthetic scenes with pictures, in which the classes and some predicates show only in pixels."""

import numpy as np
from PIL import Image, ImageDraw

from calibrant.files import StrPath, make_folder, replacing
from calibrant.graphs import GraphDataset, SceneGraph, write_graphs

_SIDE = 224
_CELL = _SIDE // 2

# All classes draw their boxes alike, so only the picture tells them apart.
_CLASSES = {
    "red block": ("rectangle", (220, 40, 40)),
    "blue ball": ("ellipse", (40, 70, 220)),
    "green block": ("rectangle", (30, 150, 50)),
    "black ball": ("ellipse", (25, 25, 25)),
    "brown block": ("rectangle", (140, 100, 40)),
}
_CLASS_SHARES = (0.3, 0.25, 0.2, 0.15, 0.1)

# These join two objects across the same gap, and differ only in the colour of the band.
_BANDS = {"tied to": (250, 220, 30), "wired to": (230, 50, 230), "piped to": (30, 220, 230)}
PIXEL_PREDICATES = tuple(_BANDS)
_PREDICATE_SHARES = {"on": 0.42, "beside": 0.22, "tied to": 0.14, "wired to": 0.1}
_PREDICATE_SHARES |= {"piped to": 0.08, "inside": 0.04}


def render_scenes(folder: StrPath, images: int = 200, seed: int = 0) -> GraphDataset:
    """Draw scenes into `folder`, write them to `scenes-SEED.jsonl` there, and return them.

    Each scene has two to four related pairs of shapes. Layout gives away every predicate but the
    `PIXEL_PREDICATES`.
    """
    folder = make_folder(folder)
    random = np.random.default_rng(seed)
    graphs = []
    for index in range(images):
        graph = _draw_graph(random, f"scene-{seed}-{index}.png")
        with replacing(folder / str(graph.image)) as partial:
            _paint(graph).save(partial, "PNG", compress_level=1)
        graphs.append(graph)
    path = folder / f"scenes-{seed}.jsonl"
    data = GraphDataset(graphs, list(_CLASSES), list(_PREDICATE_SHARES), path, folder)
    write_graphs(path, data)
    return data


def _draw_graph(random: np.random.Generator, name: str) -> SceneGraph:
    cells = random.permutation(4)[: random.integers(2, 5)]
    names = list(_PREDICATE_SHARES)
    predicates = random.choice(len(names), len(cells), p=list(_PREDICATE_SHARES.values()))
    boxes = []
    for cell, predicate in zip(cells, predicates, strict=True):
        centre = (np.array(divmod(cell, 2)) + 0.5) * _CELL + random.uniform(-4, 4, 2)
        halves = random.uniform(13, 17, (2, 2))
        if names[predicate] == "inside":
            offsets, halves = np.zeros((2, 2)), halves * [[0.9], [2.4]]
        elif names[predicate] == "on":
            offsets = halves * [[0, -1], [0, 1]]
        else:
            gap = 16 if names[predicate] in _BANDS else 0
            offsets = (halves + gap) * [[-1, 0], [1, 0]]
        boxes.append(np.hstack([centre + offsets - halves, centre + offsets + halves]))
    subjects = 2 * np.arange(len(cells))
    labels = random.choice(len(_CLASSES), 2 * len(cells), p=_CLASS_SHARES)
    relations = np.column_stack([subjects, subjects + 1, predicates])
    return SceneGraph(np.vstack(boxes).round(), labels, relations, (_SIDE, _SIDE), name)


def _paint(graph: SceneGraph) -> Image.Image:
    picture = Image.new("RGB", graph.size, (235, 235, 235))
    pen = ImageDraw.Draw(picture)
    boxes, looks = graph.boxes.tolist(), list(_CLASSES.values())
    for subject, target, predicate in graph.relations:
        if colour := _BANDS.get(list(_PREDICATE_SHARES)[predicate]):
            middle = (boxes[subject][1] + boxes[subject][3]) / 2
            pen.rectangle((boxes[subject][2], middle - 9, boxes[target][0], middle + 9), colour)
        for end in (target, subject):
            shape, colour = looks[graph.labels[end]]
            getattr(pen, shape)(boxes[end], colour, outline="white")
    return picture
