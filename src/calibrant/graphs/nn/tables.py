"""Counts of predicates by the classes of subject and object."""

import torch
from torch import Tensor, nn


class PairTable(nn.Module):
    """A row for each class pair that was seen. All pairs would not fit, with thousands of classes.

    It is built from the training counts whenever it is needed, so it is no part of the weights.
    """

    keys: Tensor
    rows: Tensor
    totals: Tensor

    def __init__(self, class_pairs: Tensor, columns: Tensor, counts: Tensor, width: int) -> None:
        super().__init__()
        keys, places = self.key(class_pairs).unique(return_inverse=True)
        rows = torch.zeros(len(keys) + 1, width)
        rows.index_put_((places, columns), counts.float(), accumulate=True)
        last = torch.tensor([torch.iinfo(torch.int64).max])
        self.register_buffer("keys", torch.cat([keys, last]), persistent=False)
        self.register_buffer("rows", rows, persistent=False)
        self.register_buffer("totals", rows.sum(0), persistent=False)

    @classmethod
    def counting(cls, triplets: Tensor, width: int) -> PairTable:
        """Count rows of subject class, object class and predicate."""
        return cls(triplets[:, :2], triplets[:, 2], torch.ones(len(triplets)), width)

    @staticmethod
    def key(class_pairs: Tensor) -> Tensor:
        return (class_pairs[..., 0].long() << 32) + class_pairs[..., 1]

    def forward(self, class_pairs: Tensor) -> Tensor:
        """The counts for each pair, all zero for one never seen."""
        keys = self.key(class_pairs)
        places = torch.searchsorted(self.keys, keys)
        return self.rows[places.masked_fill(self.keys[places] != keys, -1)]

    def shares(self, class_pairs: Tensor) -> Tensor:
        """Eq. 15, P(predicate | subject, object). A pair never seen gets P(predicate)."""
        counts = self.forward(class_pairs)
        counts = torch.where(counts.any(-1, keepdim=True), counts, self.totals)
        return counts / counts.sum(-1, keepdim=True)
