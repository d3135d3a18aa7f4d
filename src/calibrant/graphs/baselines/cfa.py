"""CFA (Li et al. 2023): bi-level resampling, and new rare triplets composed from banked features.

Its source banks a frozen detector's features before training. Data without photos has none, so the
bank here holds the latest pair features from after the context model. Only background pairs are
hosts, objects are clustered by the predicates that they take, and the contrastive loss on object
logits and the optional test-time prior are left out.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, pad

from calibrant.graphs.baselines.groups import HEAD, TAIL, frequency_groups
from calibrant.graphs.baselines.resample import repeat_factors, resample
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.learning.study import Method, Study
from calibrant.graphs.nn.batch import Batch, Output, PairParts
from calibrant.graphs.nn.layers import mean
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.objective import Objective

BANK_SIZE = 4096
SIMILAR_OFFSET = 0.7


class CompositionLoss(Objective):
    groups: Tensor
    swap_chances: Tensor
    clusters: Tensor
    features: Tensor  # (3, bank, width): subject, object and union
    triplets: Tensor
    offsets: Tensor
    banked: Tensor

    def __init__(self, counts: TrainingCounts, clusters: Tensor, width: int) -> None:
        super().__init__()
        groups = torch.from_numpy(frequency_groups(counts.predicate_counts))
        repeats = torch.from_numpy(repeat_factors(counts.predicate_counts)).float()
        buffers = {
            "groups": pad(groups, (1, 0), value=HEAD),
            "swap_chances": pad(0.5 * (repeats - 1) / repeats * (groups == TAIL), (1, 0)),
            "clusters": clusters,
            "features": torch.zeros(3, BANK_SIZE, width),
            "triplets": torch.zeros(BANK_SIZE, 3, dtype=torch.int64),
            "offsets": torch.zeros(BANK_SIZE, 2),  # An empty slot is thus similar to nothing.
            "banked": torch.tensor(0),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(
        self, output: Output, batch: Batch, progress: float, network: RelationNetwork
    ) -> dict[str, Tensor]:
        targets = batch.predicates
        triplets = torch.cat([batch.class_pairs(output.labels), targets[:, None]], 1)
        subjects, objects = batch.ends(batch.boxes[..., :2] + batch.boxes[..., 2:])
        parts, guests = self.compose(output.parts, triplets, objects - subjects)
        self.deposit(output.parts, triplets, objects - subjects)
        logs = (network.head(network.fusion(parts)) + output.bias).log_softmax(1)
        return {"predicates": -mean(logs.gather(1, torch.stack([targets, guests], 1)))}

    def compose(
        self, parts: PairParts, triplets: Tensor, offsets: Tensor
    ) -> tuple[PairParts, Tensor]:
        """Return the changed features, and the label that each pair now half has."""
        targets, changed = triplets[:, 2], []
        guest, found = _draw(_key(*self.triplets.T[:2]), _key(*triplets.T[:2]))
        similar = cosine_similarity(offsets, self.offsets[guest]) > SIMILAR_OFFSET
        hosts = (found & similar & (targets == 0)).nonzero()[:, 0]
        for role, part in enumerate(parts[:3]):
            mixed = (part[hosts] + self.features[role, guest[hosts]].to(part.dtype)) / 2
            changed.append(part.index_put((hosts,), mixed))
        for role in (0, 1):
            other, found = _draw(self._kin(self.triplets, role), self._kin(triplets, role))
            swap = found & (torch.rand_like(offsets[:, 0]) < self.swap_chances[targets])
            changed[role][swap] = self.features[role, other[swap]].to(changed[role].dtype)
        guests = targets.index_put((hosts,), self.triplets[guest[hosts], 2])
        return PairParts(changed[0], changed[1], changed[2], parts.geometry), guests

    def _kin(self, triplets: Tensor, role: int) -> Tensor:
        """An entity may stand in for one of its cluster, with the same predicate and partner."""
        return _key(self.clusters[triplets[:, role]], triplets[:, 1 - role], triplets[:, 2])

    @torch.no_grad()
    def deposit(self, parts: PairParts, triplets: Tensor, offsets: Tensor) -> None:
        rare = (self.groups[triplets[:, 2]] != HEAD).nonzero()[:BANK_SIZE, 0]
        slots = (self.banked + torch.arange(len(rare), device=rare.device)) % BANK_SIZE
        self.features[:, slots] = torch.stack([part[rare].float() for part in parts[:3]])
        self.triplets[slots], self.offsets[slots] = triplets[rare], offsets[rare]
        self.banked += len(rare)


def _key(*columns: Tensor) -> Tensor:
    return torch.stack([column << (20 * place) for place, column in enumerate(columns)]).sum(0)


def _draw(banked: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Pick a random slot with each wanted key, and say whether there was one."""
    keys, order = banked.sort(stable=True)
    first, end = torch.searchsorted(keys, wanted), torch.searchsorted(keys, wanted, right=True)
    picks = first + (torch.rand(len(wanted), device=wanted.device) * (end - first)).long()
    return order[picks.clamp(max=len(keys) - 1)], end > first


def composition_loss(study: Study) -> CompositionLoss:
    from sklearn.cluster import KMeans

    counts, classes = study.counts, study.scenes.classes
    profiles = np.zeros((classes + 1, 2, len(counts.predicate_counts)))
    for role in (0, 1):
        cells = counts.triplets[:, role], counts.triplets[:, 2]
        np.add.at(profiles[:, role], cells, counts.counts)
    shares = np.sqrt(profiles / profiles.sum((1, 2), keepdims=True).clip(min=1))
    # Visual Genome's 150 classes form 15 clusters.
    wanted = min(max(classes // 10, 1), len(np.unique(shares, axis=0)))
    clusters = KMeans(wanted, n_init=3, random_state=0).fit_predict(shares.reshape(classes + 1, -1))
    return CompositionLoss(counts, torch.from_numpy(clusters).long(), study.settings.pair_width)


METHOD = Method(sample=resample, objective=composition_loss, fewest_predicates=2)
