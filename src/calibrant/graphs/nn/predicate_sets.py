"""The second stage: each predicate's own chance for a related pair, with what pixels add to it.

The networks share one probability among a pair's predicates. Here they are a label set, with a
logistic regression for each that starts from the networks' share.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from calibrant.arrays import Floats, Ints
from calibrant.graphs.nn import geometry
from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.pixels import pool_pairs, pool_regions
from calibrant.store import fields, storable

REGIONS = 5  # subject, object, their union, where they meet, and the whole image
_TINY = 1e-6


@storable("pair-description")
@dataclass(frozen=True, eq=False)
class PairDescription:
    """What the regressions know of a pair. The columns are part of the model format."""

    classes: Ints  # those that get a column
    basis: Floats  # (channels, directions) of the feature maps; empty without pixels
    margin: float = 0.02  # around the place where two boxes meet, as a share of the image

    stored = fields.declare(
        classes=fields.array("int64", "_", low=0),
        basis=fields.array("float32", "channels", "_"),
        margin=fields.number(1e-6, 1),
    )

    def widths(self, predicates: int) -> tuple[list[int], list[int]]:
        """The widths of each group of columns, without pixels and of pixels."""
        numbers, classes = geometry.PAIR_NUMBERS + geometry.CONTACT_NUMBERS, len(self.classes)
        return [numbers, predicates, classes, classes], [self.basis.shape[1]] * REGIONS

    def __call__(self, batch: Batch, labels: Tensor, shares: Tensor) -> Tensor:
        """Describe the batch's pairs. Where an image has no photo, its pixels are NaN."""
        subjects, objects = batch.ends(batch.boxes)
        classes = torch.from_numpy(self.classes).to(labels.device)
        columns = [
            geometry.describe_pairs(subjects, objects),
            geometry.describe_contact(subjects, objects),
            shares.sqrt(),
            (batch.class_pairs(labels)[..., None] == classes).flatten(1).float(),
        ]
        return torch.cat(columns + (self._pixels(batch) if self.basis.size else []), 1)

    def _pixels(self, batch: Batch) -> list[Tensor]:
        assert batch.maps is not None
        maps = batch.maps.float() @ torch.from_numpy(self.basis).to(batch.maps.device)
        maps[~maps.flatten(1).any(1)] = torch.nan
        subjects, objects = batch.ends(batch.boxes)
        low, high = subjects[:, :2].maximum(objects[:, :2]), subjects[:, 2:].minimum(objects[:, 2:])
        meeting = torch.cat([low.minimum(high) - self.margin, low.maximum(high) + self.margin], 1)
        return [
            *batch.ends(pool_regions(maps, batch.boxes, 1)),
            pool_pairs(maps, geometry.union_boxes(subjects, objects), batch.images, 1),
            pool_pairs(maps, meeting.clamp(0, 1), batch.images, 1),
            maps.mean((1, 2))[batch.images],
        ]


@storable("predicate-sets")
@dataclass(frozen=True, eq=False)
class PredicateSets:
    description: PairDescription
    centre: Floats  # of each column
    weights: Floats
    biases: Floats
    trust: float  # in the log-odds of the networks' shares

    stored = fields.declare(
        description=fields.nested(PairDescription, "channels"),
        centre=fields.array("float32", "columns"),
        weights=fields.array("float32", "columns", "predicates"),
        biases=fields.array("float32", "predicates"),
        trust=float,
    )

    def check_stored(self, sizes: fields.Sizes) -> None:
        columns = sum(map(sum, self.description.widths(len(self.biases))))
        fields.require(columns == len(self.centre), "its weights do not fit its columns")

    def __call__(self, batch: Batch, labels: Tensor, probs: Tensor) -> tuple[Tensor, Tensor]:
        """Take the networks' probabilities, background first, and return new ones and set sizes.

        The chance that a pair is related stays as it was.
        """
        centre, weights, biases = (
            torch.from_numpy(array).to(probs.device)
            for array in (self.centre, self.weights, self.biases)
        )
        shares = predicate_shares(probs)
        columns = (self.description(batch, labels, shares) - centre).nan_to_num_()
        logits = self.trust * log_odds(shares) + columns @ weights + biases
        chances = logits.sigmoid().clamp(min=float(np.finfo(np.float32).tiny))
        sizes, related = chances.sum(1, keepdim=True), probs[:, 1:].sum(1, keepdim=True)
        return torch.cat([probs[:, :1], chances / sizes * related], 1), sizes[:, 0]


def predicate_shares(probs: Tensor) -> Tensor:
    return probs[:, 1:] / probs[:, 1:].sum(1, keepdim=True).clamp(min=1e-30)


def log_odds(shares: Tensor) -> Tensor:
    return shares.logit(_TINY)
