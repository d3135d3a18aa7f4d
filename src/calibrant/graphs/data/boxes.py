"""Geometry of pixel `x1, y1, x2, y2` boxes. Both corners are inside, as in the standard toolkit."""

import numpy as np

from calibrant.arrays import Bools, Floats, Ints, light_kernel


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


@light_kernel
def overlap(first: Floats, second: Floats) -> float:
    """`box_iou` of two boxes, for kernels."""
    # In float32 like the standard evaluator, so that an overlap of just 0.5 falls the same way.
    zero, one = np.float32(0), np.float32(1)
    width = max(min(first[2], second[2]) - max(first[0], second[0]) + one, zero)
    height = max(min(first[3], second[3]) - max(first[1], second[1]) + one, zero)
    area = (first[2] - first[0] + one) * (first[3] - first[1] + one)
    other = (second[2] - second[0] + one) * (second[3] - second[1] + one)
    return float(width * height / (area + other - width * height))


def same_objects(boxes: Floats, labels: Ints) -> Bools:
    """Return which boxes recall could not tell apart, as a square matrix."""
    alike: Bools = (box_iou(boxes, boxes) >= 0.5) & (labels[:, None] == labels)
    return alike | np.eye(len(boxes), dtype=bool)


@light_kernel
def identities(boxes: Floats, labels: Ints) -> Ints:
    """Return for each box the first of its `same_objects`."""
    identity = np.arange(len(boxes))
    for box in range(len(boxes)):
        for earlier in range(box):
            if labels[earlier] == labels[box] and overlap(boxes[earlier], boxes[box]) >= 0.5:
                identity[box] = earlier
                break
    return identity


def safe_boxes(boxes: Floats, size: tuple[int, int]) -> Floats:
    """Return boxes that are upright, in frame, and at least a pixel wide and high."""
    frame = np.array(size, np.float32)
    low = np.clip(np.minimum(boxes[:, :2], boxes[:, 2:]), 0, frame - 1)
    high = np.clip(np.maximum(boxes[:, :2], boxes[:, 2:]), low + 1, frame)
    return np.hstack([low, high])
