"""The picture that goes with an exported item: its photo, or its drawn graph."""

import numpy as np

from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.drawing import draw_graph
from calibrant.review.graphs.items import shown_graphs
from calibrant.review.photos import as_jpeg, shown_photo
from calibrant.review.records import Item
from calibrant.review.store import Store


def picture_of(store: Store, item: Item) -> bytes | None:
    photo = next(map(shown_photo, store.photos(item).values()), None)
    if "relations" not in item.answer:
        return as_jpeg(photo) if photo else None
    (graph,) = data = shown_graphs([item])
    pairs, predicates = graph.relations[:, :2], graph.relations[:, 2]
    sure, scores = np.ones(len(graph.boxes)), np.ones(len(pairs))
    drawn = GraphPrediction(graph.boxes, graph.labels, sure, pairs, None, predicates, scores)
    drawn.size = graph.size
    return as_jpeg(draw_graph(drawn, data.classes, data.predicates, photo))
