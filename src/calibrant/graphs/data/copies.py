"""Know an image again by its boxes: renamed, resized, mirrored, cropped or annotated anew."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints, kernel
from calibrant.graphs.data.containers import SceneGraph
from calibrant.promises.copies import connected
from calibrant.store import fields, storable

_FRAME = 255  # Boxes are kept in a byte a side.
_SAME_BOX = 6.5  # the most that any side may move, in that frame
_SHARED_BOXES = 0.7  # of the fuller image's, for a near copy
_FEWEST_TO_CROP = 4  # Fewer boxes are too often alike once the frame is drawn around them.
_NEIGHBOURS, _CANDIDATES = 8, 4  # of a box, and of an image


@storable("seen-images")
@dataclass(frozen=True, eq=False)
class SeenImages:
    """Enough of some images to recognise their copies, in any format.

    An exact copy is known in any vocabulary, and a near one in the same ids.
    """

    digests: Ints  # (images,)
    boxes: Array  # (objects, 4), in 255ths of their image
    labels: Ints  # (objects,)
    owners: Ints  # (objects,), ascending: the image of each box

    stored = fields.declare(
        digests=fields.array("int64", "images"),
        boxes=fields.array("uint8", "objects", 4),
        labels=fields.array("int32", "objects", low=0),
        owners=fields.indices("objects", into="images", dtype="int64", ascending=True),
    )

    @classmethod
    def of(cls, graphs: Iterable[SceneGraph]) -> Self:
        graphs = list(graphs)
        owners = np.repeat(np.arange(len(graphs)), [len(graph.boxes) for graph in graphs])
        frames = np.reshape([graph.size * 2 for graph in graphs], (-1, 4))[owners]
        boxes = np.vstack([np.empty((0, 4)), *(graph.boxes for graph in graphs)]) / frames
        labels = np.concatenate([[], *(graph.labels for graph in graphs)]).astype(np.int32)
        return cls(
            _digests(graphs), (boxes.clip(0, 1) * _FRAME).round().astype(np.uint8), labels, owners
        )

    def knows(self, graphs: Iterable[SceneGraph]) -> Bools:
        """Mark the graphs that are one of these images, or a near copy of one."""
        asked = self.of(graphs)
        known = np.isin(asked.digests, self.digests)
        known[_near_copies(asked, self)[:, 0]] = True
        return known & (np.bincount(asked.owners, minlength=len(known)) > 0)


def copy_groups(graphs: Sequence[SceneGraph]) -> Ints:
    """Give each image a number, which its copies, its near copies and its namesakes share."""
    images, count = SeenImages.of(graphs), len(graphs)
    links = [_near_copies(images, images)]
    first: dict[object, int] = {}
    for index, (graph, digest) in enumerate(zip(graphs, images.digests.tolist(), strict=True)):
        keys = filter(None, (graph.image, len(graph.boxes) and digest))
        links += [np.array([[index, first.setdefault(key, index)]]) for key in keys]
    earlier, later = np.vstack(links).T
    return connected(earlier, later, count).astype(np.int64)


def _digests(graphs: Iterable[SceneGraph]) -> Ints:
    contents = (np.sort(graph.boxes.round().astype("<i4"), axis=None).tobytes() for graph in graphs)
    return np.frombuffer(b"".join(blake2b(c, digest_size=8).digest() for c in contents), "<i8")


def _near_copies(asked: SeenImages, known: SeenImages) -> Ints:
    """Return rows of an asked image and a known one that share most of their boxes."""
    from scipy.spatial import KDTree

    found: list[Ints] = [np.empty((0, 2), np.int64)]
    for (boxes, owners), (others, other_owners) in zip(_views(asked), _views(known), strict=True):
        if not (len(boxes) and len(others)):
            continue
        tree = KDTree(others)
        mirrored = boxes.copy()
        mirrored[:, [0, 2]] = _FRAME - boxes[:, [2, 0]]
        for seen_as in (boxes, mirrored):
            _, nearest = tree.query(seen_as, _NEIGHBOURS, p=np.inf, distance_upper_bound=_SAME_BOX)
            rows, ranks = np.nonzero(nearest < len(others))
            pairs = _likeliest(owners[rows], other_owners[nearest[rows, ranks]])
            spans = np.c_[_spans(owners, pairs[:, 0]), _spans(other_owners, pairs[:, 1])]
            found.append(pairs[_share_boxes(seen_as, others, spans)])
    return np.vstack(found)


def _views(images: SeenImages) -> Iterator[tuple[Floats, Ints]]:
    """Yield the boxes in their image's frame, then in the frame around them, which a crop keeps."""
    boxes, owners = images.boxes.astype(np.float64), images.owners
    classes = images.labels * float(_FRAME)  # as a fifth side, which keeps other classes far off
    yield np.c_[boxes, classes], owners
    _, starts, sizes = np.unique(owners, return_index=True, return_counts=True)
    low, high = (
        np.tile(np.repeat(extreme.reduceat(corners, starts), sizes, axis=0), 2)
        for extreme, corners in ((np.minimum, boxes[:, :2]), (np.maximum, boxes[:, 2:]))
    )
    enough = np.repeat(sizes >= _FEWEST_TO_CROP, sizes)
    yield np.c_[(boxes - low) * _FRAME / np.maximum(high - low, 1), classes][enough], owners[enough]


def _likeliest(images: Ints, others: Ints) -> Ints:
    """Return, for each image, the few others that the most of its boxes point at."""
    keys, votes = np.unique((images << 32) + others, return_counts=True)
    images, others = np.divmod(keys[np.lexsort((-votes, keys >> 32))], 1 << 32)
    rank = np.arange(len(images)) - np.searchsorted(images, images)
    return np.asarray(np.c_[images, others][rank < _CANDIDATES])


def _spans(owners: Ints, images: Ints) -> Ints:
    return np.searchsorted(owners, images[:, None] + (0, 1))


@kernel
def _share_boxes(boxes: Floats, others: Floats, spans: Ints) -> Bools:
    """For each row of two ranges, whether most boxes of the one have their own in the other."""
    alike = np.zeros(len(spans), np.bool_)
    for row, (start, end, other_start, other_end) in enumerate(spans):
        taken = np.zeros(other_end - other_start, np.bool_)
        for box in range(start, end):
            for other in range(other_start, other_end):
                moved = 0.0
                for side in range(boxes.shape[1]):
                    moved = max(moved, abs(boxes[box, side] - others[other, side]))
                if moved < _SAME_BOX and not taken[other - other_start]:
                    taken[other - other_start] = True
                    break
        alike[row] = taken.sum() >= max(2, _SHARED_BOXES * max(end - start, len(taken)))
    return alike
