"""Several data sets as one."""

from collections.abc import Sequence

from calibrant.graphs.data.dataset import GraphDataset, Vocabulary


def join(parts: Sequence[GraphDataset]) -> GraphDataset:
    """Match classes and predicates by name. Each image is named with its folder."""
    if len(parts) == 1:
        return parts[0]
    classes = Vocabulary(name for part in parts for name in part.classes).names
    predicates = Vocabulary(name for part in parts for name in part.predicates).names
    graphs = []
    for part in parts:
        for graph in part.with_vocabulary(classes, predicates):
            if graph.image is not None:
                graph.image = str(part.image_path(graph))
            graphs.append(graph)
    return GraphDataset(graphs, classes, predicates)
