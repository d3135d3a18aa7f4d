"""What a network is built from, besides its settings."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from calibrant.graphs.nn.constants import Constants
from calibrant.store import fields, storable


@storable("network-schema")
@dataclass(frozen=True)
class Schema:
    """What a network must know of its data."""

    classes: int  # of objects; the id `classes` itself stands for none of them
    predicates: int  # with background
    channels: int  # of feature maps; 0 without pixels
    counts: Tensor  # (rows, 4): subject class, object class, predicate, training count
    words: Tensor | None = None  # (predicates, words): which words a predicate shares with others
    constants: Constants = field(default_factory=Constants)

    stored = fields.declare(
        classes=fields.size("classes"),
        predicates=fields.size("predicates + 1"),
        channels=fields.size("channels"),
        counts=fields.array("int64", "_", 4, low=0),
        words=fields.array("float32", "predicates + 1", "_", low=0, high=1) | None,
        constants=Constants,
    )

    def check_stored(self, sizes: fields.Sizes) -> None:
        triplets, times = self.counts.numpy()[:, :3], self.counts[:, 3]
        ends = (self.classes, self.classes, self.predicates)
        fields.require((triplets < ends).all(), "its counts hold an index that is out of range")
        in_order = np.array_equal(np.unique(triplets, axis=0), triplets)
        fields.require(in_order and len(times) and times.all(), "its counts are no sorted table")

    def __getstate__(self) -> dict[str, Any]:
        return {k: v.numpy() if torch.is_tensor(v) else v for k, v in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = torch.from_numpy(value) if isinstance(value, np.ndarray) else value
