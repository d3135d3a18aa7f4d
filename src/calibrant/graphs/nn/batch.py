"""What goes into a network and what comes out. Inside `nn`, predicate 0 is background."""

from typing import NamedTuple

from torch import Tensor

from calibrant.graphs.nn.layers import rows


class Batch(NamedTuple):
    """Images padded to the same number of objects. Pairs point into the flattened objects."""

    boxes: Tensor  # (images, objects, 4), as fractions of the image's sides
    present: Tensor  # (images, objects); padding comes last
    labels: Tensor  # (images, objects); given in PredCls, otherwise only a training target
    hints: Tensor  # (images, objects): the detector's class, or `classes`
    hint_scores: Tensor  # (images, objects)
    pairs: Tensor  # (pairs, 2), in order of image
    predicates: Tensor  # (pairs,): the training targets
    background_rates: Tensor  # (pairs,): the share of the image's background that was sampled
    relations: Tensor  # (relations, 3): all the annotations of these images, when training
    maps: Tensor | None  # (images, height, width, channels)

    @property
    def images(self) -> Tensor:
        """The image of each pair."""
        return self.pairs[:, 0] // self.present.shape[1]

    def ends(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Pick the subject's and the object's values for each pair."""
        return rows(values, self.pairs[:, 0]), rows(values, self.pairs[:, 1])

    def class_pairs(self, labels: Tensor) -> Tensor:
        return labels.flatten()[self.pairs]


class PairParts(NamedTuple):
    """What Eq. 9 fuses, for each pair."""

    subject: Tensor
    object: Tensor
    union: Tensor
    geometry: Tensor


class Output(NamedTuple):
    logits: Tensor  # (pairs, predicates)
    features: Tensor  # (pairs, width), as given to the head
    class_weights: Tensor  # (predicates, width)
    bias: Tensor  # (pairs, predicates): what was added to the head's logits
    parts: PairParts
    labels: Tensor  # (images, objects): as given, or as decoded
    object_logits: Tensor | None  # (images, objects, classes + 1), outside PredCls
    losses: dict[str, Tensor]  # the context model's own
