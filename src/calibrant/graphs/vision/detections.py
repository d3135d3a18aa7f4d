"""What every detector gives: rows of x1, y1, x2, y2 as shares of the image, score and class."""

import numpy as np

from calibrant.arrays import Floats
from calibrant.graphs.data.boxes import safe_boxes
from calibrant.graphs.data.containers import SceneGraph


def detected_graph(table: Floats, image: SceneGraph) -> SceneGraph:
    """Return the image with these objects in place of its own, and no relations."""
    size, relations = image.size, np.empty((0, 3), np.int64)
    boxes = safe_boxes((table[:, :4] * (size * 2)).round(1).astype(np.float32), size)
    return SceneGraph(
        boxes, table[:, 5].astype(np.int64), relations, size, image.image, table[:, 4]
    )
