"""Terms that are added to the logits from the training counts of each class pair."""

import torch
from torch import Tensor, nn

from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.nn.tables import PairTable


class NoBias(nn.Module):
    def __init__(self, schema: Schema, width: int) -> None:
        super().__init__()
        self.predicates = schema.predicates

    def forward(self, labels: Tensor, features: Tensor, batch: Batch) -> Tensor:
        return torch.zeros(len(features), self.predicates, device=features.device)


class FrequencyBias(nn.Module):
    """Neural Motifs' log(P(predicate | subject, object) + 0.001). Ours is not trained further."""

    def __init__(self, schema: Schema, width: int) -> None:
        super().__init__()
        rows, self.floor = schema.counts, schema.constants.count_floor
        self.table = PairTable(rows[:, :2], rows[:, 2], rows[:, 3], schema.predicates)

    def forward(self, labels: Tensor, features: Tensor, batch: Batch) -> Tensor:
        counts: Tensor = self.table(batch.class_pairs(labels))
        counts[:, 0] += 1
        return (counts / counts.sum(1, keepdim=True) + self.floor).log()


class CountEvidence(nn.Module):
    """Smoothed counts by subject, by object and by both, each trusted as far as is learned.

    While training, an image's own annotations are taken out of the counts. Otherwise a triplet
    seen once would always be right, and the network would learn to trust rare counts blindly.
    Trust is never negative, or it would learn to read those annotations in what the counts lack.
    """

    def __init__(self, schema: Schema, width: int) -> None:
        super().__init__()
        rows = schema.counts[schema.counts[:, 2] > 0]
        self.wildcard, self.signed = schema.classes + 1, schema.constants.signed_trust
        views = self._views(rows[:, :2]).flatten(0, 1)
        self.table = PairTable(
            views, rows[:, 2].repeat(3) - 1, rows[:, 3].repeat(3), schema.predicates - 1
        )
        self.log_smoothing = nn.Parameter(torch.tensor([3.0, 3.0, 1.5]))
        self.trust = nn.Linear(width, 3)
        nn.init.zeros_(self.trust.weight)
        nn.init.constant_(self.trust.bias, 0.3)

    def _views(self, class_pairs: Tensor) -> Tensor:
        """Each pair as (subject, any), (any, object) and (subject, object): (3, pairs, 2)."""
        views = class_pairs.repeat(3, 1, 1)
        views[0, :, 1] = views[1, :, 0] = self.wildcard
        return views

    def forward(self, labels: Tensor, features: Tensor, batch: Batch) -> Tensor:
        views = self._views(batch.class_pairs(labels))
        counts = self.table(views)
        if self.training:
            counts = (counts - self._own_counts(views, labels, batch)).clamp(min=0)
        overall = (self.table.totals + 1) / (self.table.totals + 1).sum()
        smoothing = self.log_smoothing.exp()
        by_subject = _smoothed(counts[0], overall, smoothing[0])
        by_object = _smoothed(counts[1], overall, smoothing[1])
        apart = by_subject * by_object / overall
        together = _smoothed(counts[2], apart / apart.sum(1, keepdim=True), smoothing[2])
        evidence = (torch.stack([by_subject, by_object, together]) / overall).log()
        trust = self.trust(features).float().T[..., None]
        trust = trust if self.signed else trust.abs()
        return nn.functional.pad((trust * evidence).sum(0), (1, 0))

    def _own_counts(self, views: Tensor, labels: Tensor, batch: Batch) -> Tensor:
        def keys(views: Tensor, subjects: Tensor) -> Tensor:
            images = subjects // labels.shape[1]
            return PairTable.key(views) + (images << 16)

        relations = batch.relations
        own = keys(self._views(labels.flatten()[relations[:, :2]]), relations[:, 0])
        seen, places = torch.cat([own, keys(views, batch.pairs[:, 0])], 1).unique(
            return_inverse=True
        )
        counts = torch.zeros(len(seen), len(self.table.totals), device=seen.device)
        cells = places[:, : len(relations)], relations[:, 2] - 1
        counts.index_put_(cells, counts.new_ones(()), accumulate=True)
        return counts[places[:, len(relations) :]]


def _smoothed(counts: Tensor, fallback: Tensor, strength: Tensor) -> Tensor:
    return (counts + strength * fallback) / (counts.sum(-1, keepdim=True) + strength)


BIASES: dict[str, type[nn.Module]] = {
    "none": NoBias,
    "table": FrequencyBias,
    "learned": CountEvidence,
}
