"""One image's annotations, and one image's predictions, checked once when they are made.

Boxes are pixel `x1, y1, x2, y2`. Ids start at 0, and background is never a class.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.errors import DataError

TASKS = {"predcls": "PredCls", "sgcls": "SGCls", "sgdet": "SGDet"}

MAX_OBJECTS = 1000
MAX_RELATIONS = 100_000
MAX_ID = 1_000_000
MAX_COORDINATE = 1e7

_BITS_OF_ONE = {4: np.float32(1).view(np.uint32), 8: np.float64(1).view(np.uint64)}
_PER_PAIR = ["pairs", "predicate_probs", "predicates", "scores"]
_PER_PAIR += ["predicate_confidence", "confidence", "accepted", "set_sizes"]


@dataclass(eq=False)
class SceneGraph:
    """The objects of one image and the relations among them. Lists are taken as arrays.

    Boxes out of frame or of no size, and repeated or self relations, are kept as given.
    """

    boxes: Floats  # (objects, 4)
    labels: Ints  # (objects,)
    relations: Ints  # (relations, 3): subject, object, predicate
    size: tuple[int, int]  # width, height
    image: str | None = None
    label_scores: Floats | None = None  # (objects,), where the objects are a detector's
    image_id: int | str | None = None  # where the file numbers its images apart from their names

    def __post_init__(self) -> None:
        self.boxes = _boxes(self.boxes)
        objects = len(self.boxes)
        self.labels = _ids("labels", self.labels, (objects,))
        self.relations = _ids("relations", self.relations, (-1, 3))
        if len(self.relations) > MAX_RELATIONS:
            raise DataError(f"an image may have {MAX_RELATIONS:,} relations at most. Keep fewer.")
        _check_ends("relation", self.relations[:, :2], objects)
        self.size = _size(self.size)
        if self.label_scores is not None:
            self.label_scores = _probabilities("label_scores", self.label_scores, (objects,))

    def with_objects(self, kept: Bools) -> Self:
        """Return a copy with only the marked objects, and the relations among them."""
        result = copy(self)
        result.boxes, result.labels = self.boxes[kept], self.labels[kept]
        result.label_scores = None if self.label_scores is None else self.label_scores[kept]
        result.relations = self.relations[kept[self.relations[:, :2]].all(axis=1)]
        result.relations[:, :2] = (kept.cumsum() - 1)[result.relations[:, :2]]
        return result


class Triplets(NamedTuple):
    """Rows that stand for those of a `GraphPrediction`, on the same objects. A pair may repeat."""

    pairs: Ints
    predicates: Ints
    scores: Floats
    predicate_confidence: Floats | None = None
    confidence: Floats | None = None
    accepted: Bools | None = None


@dataclass(eq=False)
class GraphPrediction:
    """A model's objects for one image, and its belief about each ordered pair of them.

    A row of `predicate_probs` sums to the chance that the pair is related at all. A short list
    may leave it `None` and give `predicates` and `scores` instead, and only then may it have
    one pair in several rows, with different predicates.

    A pair can have several predicates at once. Each one's own chance, given that the pair is
    related, is its share of the row times the pair's entry in `set_sizes`.

    `confidence` is the chance that the whole triplet is right, and is `None` unless it has been
    calibrated. `predicate_confidence` is the predicate's, given two right and related objects.
    """

    boxes: Floats  # (objects, 4)
    labels: Ints  # (objects,)
    label_scores: Floats  # (objects,)
    pairs: Ints  # (pairs, 2): subject, object
    predicate_probs: Floats | None  # (pairs, predicates)
    predicates: Ints | None = None  # (pairs,); by default the likeliest
    scores: Floats | None = None  # (pairs,), for ranking; by default the standard product
    predicate_confidence: Floats | None = None  # (pairs,); by default its share of its row
    confidence: Floats | None = None  # (pairs,)
    image: str | None = None
    size: tuple[int, int] | None = None
    accepted: Bools | None = None  # (pairs,), from a certified model
    set_sizes: Floats | None = None  # (pairs,): how many predicates to expect; by default 1
    triplets: Triplets | None = None  # from which short lists are cut; by default the rows above

    def __post_init__(self) -> None:
        self.boxes = _boxes(self.boxes)
        objects = len(self.boxes)
        self.labels = _ids("labels", self.labels, (objects,))
        self.label_scores = _probabilities("label_scores", self.label_scores, (objects,))
        self.pairs = _ids("pairs", self.pairs, (-1, 2))
        _check_ends("pair", self.pairs, objects)
        pairs = len(self.pairs)
        if self.size is not None:
            self.size = _size(self.size)
        if self.predicates is not None:
            self.predicates = _ids("predicates", self.predicates, (pairs,))
        if self.scores is not None:
            self.scores = _numbers("scores", self.scores, (pairs,), np.float64)
            if np.isnan(self.scores).any():
                raise DataError("scores holds NaN. Give every pair a number.")
        for name in ("predicate_confidence", "confidence"):
            if (values := getattr(self, name)) is not None:
                setattr(self, name, _probabilities(name, values, (pairs,), np.float64))
        if self.accepted is not None:
            self.accepted = _numbers("accepted", np.not_equal(self.accepted, 0) * 1, (pairs,), bool)
        if self.predicate_probs is not None:
            probs = _probabilities("predicate_probs", self.predicate_probs, (pairs, -1))
            highest = 0 if self.predicates is None else self.predicates.max(initial=0)
            if pairs and highest >= probs.shape[1]:
                raise DataError(f"predicate_probs has no column for predicate {highest}.")
            self.predicate_probs = probs
        elif self.predicates is None or self.scores is None:
            raise DataError("a prediction needs predicate_probs, or else predicates and scores.")
        if self.set_sizes is not None:
            self.set_sizes = _numbers("set_sizes", self.set_sizes, (pairs,), np.float32)
            if not ((self.set_sizes >= 0) & (self.set_sizes <= MAX_ID)).all():
                raise DataError("set_sizes must hold expected numbers of predicates, such as 1.5.")
        self._check_repeats()
        if self.triplets is not None:
            self.triplets = replace(self.listed()).rows()  # checked like any other rows
            probs, highest = self.probs, self.triplets.predicates.max(initial=-1)
            if highest >= probs.shape[1]:
                raise DataError(f"predicate_probs has no column for predicate {highest}.")

    def _check_repeats(self) -> None:
        keys = self.pairs[:, 0] * len(self.boxes) + self.pairs[:, 1]
        if len(keys) and np.bincount(keys).max() > 1:
            if self.predicate_probs is not None:
                raise DataError("pairs has the same pair twice. Give each pair one row.")
            if len(np.unique(keys * MAX_ID + self.predicates)) < len(keys):
                raise DataError("pairs has the same pair twice with one predicate. Keep one.")

    @property
    def probs(self) -> Floats:
        """`predicate_probs`, for work that cannot do without them."""
        if self.predicate_probs is None:
            raise DataError(
                "Balancing and calibrating need every predicate's probability, which a short list "
                "lacks. Give predictions in .h5, or a dump of the toolkit."
            )
        return self.predicate_probs

    def pair_weights(self) -> Floats:
        """Return each pair's subject score times its object score."""
        scores = self.label_scores.astype(np.float64)
        return scores[self.pairs[:, 0]] * scores[self.pairs[:, 1]]

    def predicate_chances(self) -> Floats:
        """Return each predicate's own chance, given two right and related objects."""
        related = np.maximum(self.probs.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        return np.asarray(np.minimum(self.probs / related * self.sizes()[:, None], 1))

    def triplet_chances(self, predicates: Ints) -> Floats:
        """Return the model's own chance of each pair's whole triplet, with the given predicate."""
        chosen = self.probs[np.arange(len(predicates)), predicates]
        return np.asarray(chosen * self.pair_weights() * self.sizes())

    def sizes(self) -> Floats:
        """`set_sizes`, or else ones."""
        return np.ones(len(self.pairs), np.float32) if self.set_sizes is None else self.set_sizes

    def decided(self) -> Self:
        """Return a copy with `predicates`, `scores` and `predicate_confidence` filled in."""
        if (probs := self.predicate_probs) is None:
            return self
        predicates = self.predicates
        if predicates is None:
            predicates = probs.argmax(axis=1) if len(probs) else np.empty(0, np.int64)
        result = copy(self)
        result.predicates = predicates
        if self.scores is None:
            result.scores = self.triplet_chances(predicates)
        if self.predicate_confidence is None:
            related = np.maximum(probs.sum(axis=1, dtype=np.float64), np.finfo(float).tiny)
            share = probs[np.arange(len(probs)), predicates] / related
            result.predicate_confidence = np.minimum(share * self.sizes(), 1)
        return result

    def undecided(self) -> Self:
        """Return a copy with only the probabilities, from which to choose again."""
        result = copy(self)
        vars(result).update(dict.fromkeys(Triplets._fields), pairs=self.pairs, triplets=None)
        result.predicate_probs = self.probs if len(self.pairs) else self.predicate_probs
        return result

    def take(self, rows: Array) -> Self:
        """Return a copy with only the given rows, in the given order, and no `triplets`."""
        result = copy(self)
        result.triplets = None
        for name in _PER_PAIR:
            if (values := getattr(self, name)) is not None:
                setattr(result, name, values[rows])
        return result

    def ranked(self, limit: int | None = None) -> Self:
        """Return the best pairs, best first, with the defaults filled in."""
        decided = self.decided()
        result = decided.take(np.argsort(-np.asarray(decided.scores), kind="stable")[:limit])
        result.triplets = self.triplets if limit is None else None
        return result

    def rows(self) -> Triplets:
        return Triplets(*(getattr(self, name) for name in Triplets._fields))

    def listed(self) -> Self:
        """Return a prediction whose rows are the `triplets`, if there are any."""
        if self.triplets is None:
            return self
        result = copy(self)
        vars(result).update(dict.fromkeys(_PER_PAIR) | self.triplets._asdict(), triplets=None)
        return result

    def one_a_pair(self) -> Self:
        """Apply the graph constraint: of a pair's several rows, keep the one that ranks best."""
        if self.predicate_probs is not None:
            return self
        order = np.argsort(-np.asarray(self.scores), kind="stable")
        _, first = np.unique(self.pairs[order] @ (len(self.boxes), 1), return_index=True)
        return self if len(first) == len(order) else self.take(np.sort(order[first]))


def all_pairs(objects: int) -> Ints:
    """Return every ordered pair of distinct objects, in row-major order."""
    return np.argwhere(~np.eye(objects, dtype=bool))


def _numbers(name: str, values: Any, shape: tuple[int, ...], dtype: type | None) -> Array:
    """Return a contiguous array of the given shape, in which -1 stands for any length."""
    if hasattr(values, "detach"):  # A torch tensor, whose bfloat16 NumPy lacks.
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    try:
        array: Array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a regular array of numbers: {error}") from error
    if array.dtype.kind not in "fiu":
        raise DataError(f"{name} must hold numbers only.")
    if array.shape == (0,) and shape[0] <= 0:
        array = array.reshape([max(length, 0) for length in shape])
    if array.ndim != len(shape) or any(
        wanted not in (-1, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join("n" if length < 0 else str(length) for length in shape)
        raise DataError(f"{name} must have shape ({wanted}), not {array.shape}.")
    if array.dtype == dtype or dtype is None:
        return np.ascontiguousarray(array)
    with np.errstate(over="ignore"):  # What overflows is refused by its range.
        return np.ascontiguousarray(array, dtype)


def _boxes(values: Any) -> Floats:
    boxes = _numbers("boxes", values, (-1, 4), np.float32)
    if len(boxes) > MAX_OBJECTS:
        raise DataError(
            f"an image may have {MAX_OBJECTS:,} objects at most, not {len(boxes):,}. Keep fewer."
        )
    if not np.abs(boxes).max(initial=0) <= MAX_COORDINATE:
        raise DataError("boxes holds NaN or a huge number. Give x1, y1, x2, y2 in pixels.")
    return boxes


def _ids(name: str, values: Any, shape: tuple[int, ...]) -> Ints:
    ids = _numbers(name, values, shape, None)
    if ids.dtype.kind != "f" or ((np.abs(ids) < MAX_ID) & (np.floor(ids) == ids)).all():
        ids = ids.astype(np.int64, copy=False)
        if ids.view(np.uint64).max(initial=0) < MAX_ID:
            return ids
    raise DataError(f"{name} must hold whole numbers from 0 to {MAX_ID - 1:,}.")


def _probabilities(
    name: str, values: Any, shape: tuple[int, ...], dtype: type = np.float32
) -> Floats:
    array = _numbers(name, values, shape, dtype)
    # One pass is enough: read as unsigned integers, negatives and NaN lie above 1 too.
    if array.view(f"u{array.itemsize}").max(initial=0) <= _BITS_OF_ONE[array.itemsize]:
        return array
    if np.isnan(array).any():
        raise DataError(f"{name} holds NaN. Give probabilities from 0 to 1.")
    if array.min() < 0 or array.max() > 1 + 1e-5:
        raise DataError(
            f"{name} runs from {array.min():.3g} to {array.max():.3g}. "
            "Give probabilities from 0 to 1, not logits or percentages."
        )
    return np.asarray(np.abs(array).clip(max=1))  # A rounded sum, or a negative zero.


def _check_ends(what: str, ends: Ints, objects: int) -> None:
    if ends.size and ends.max() >= objects:
        row = int(ends.max(axis=1).argmax())
        raise DataError(
            f"{what} {row} points at object {ends.max()}, but the image has {objects} objects. "
            "Count objects from 0."
        )


def _size(size: Any) -> tuple[int, int]:
    width, height = _numbers("size", size, (2,), np.float64).tolist()
    if not (1 <= width <= MAX_COORDINATE and 1 <= height <= MAX_COORDINATE):
        raise DataError(f"the size must be a width and a height in pixels, not {size}.")
    return round(width), round(height)
