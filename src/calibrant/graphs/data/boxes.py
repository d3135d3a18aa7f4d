"""Geometry of pixel `x1, y1, x2, y2` boxes. Both corners are inside, as in the standard toolkit."""

import numpy as np

from calibrant.arrays import Bools, Floats, Ints


def intersections(first: Floats, second: Floats) -> Floats:
    """Return the area that boxes share. Their leading dimensions broadcast."""
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., 2:], second[..., 2:])
    extent = np.maximum(high - low + 1, 0)
    return np.asarray(extent[..., 0] * extent[..., 1])


def areas(boxes: Floats) -> Floats:
    return intersections(boxes, boxes)


def box_iou(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union of each box of `first` with each of `second`."""
    shared = intersections(first[:, None], second[None])
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)


def same_objects(boxes: Floats, labels: Ints) -> Bools:
    """Return which boxes recall could not tell apart, as a square matrix."""
    alike: Bools = (box_iou(boxes, boxes) >= 0.5) & (labels[:, None] == labels)
    return alike | np.eye(len(boxes), dtype=bool)


def safe_boxes(boxes: Floats, size: tuple[int, int]) -> Floats:
    """Return boxes that are upright, in frame, and at least a pixel wide and high."""
    frame = np.array(size, np.float32)
    low = np.clip(np.minimum(boxes[:, :2], boxes[:, 2:]), 0, frame - 1)
    high = np.clip(np.maximum(boxes[:, :2], boxes[:, 2:]), low + 1, frame)
    return np.hstack([low, high])
