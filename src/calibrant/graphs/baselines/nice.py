"""NICE (Li et al. 2022): label pairs that were missed, correct noisy labels, and retrain.

Departures: the unused background logit serves as the confidence output, density is counted among
at most 2,000 annotations of a predicate, and votes fade with distance over the mean distance of
the voters, since the source's constant 200 suits only its own features.
"""

import numpy as np
import torch
from torch import Tensor

from calibrant.arrays import Bools, Floats, Ints
from calibrant.graphs.baselines.groups import TAIL, frequency_groups, rows_by_class_pair
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.learning.study import Method, Study
from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.inference import pair_outputs
from calibrant.graphs.nn.layers import mean
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.objective import Objective

SURE = 0.6
HINT_BUDGET = 0.3
NEAR = (0.125, 0.25, 0.5)  # quantiles of distance, for head, body and tail
VOTERS = 3
_DENSITY_SAMPLE = 2000


def confidence(output: Output) -> Tensor:
    return (output.logits - output.bias)[:, 0].sigmoid()


class ConfidenceLoss(Objective):
    """The network may ask for a hint of the label, at a price that holds its doubt to a budget."""

    weights: Tensor
    price: Tensor

    def __init__(self, counts: Tensor) -> None:
        super().__init__()
        self.register_buffer("weights", 1 / counts.clamp(min=1))
        self.register_buffer("price", torch.tensor(0.1))

    def forward(
        self, output: Output, batch: Batch, progress: float, network: RelationNetwork
    ) -> dict[str, Tensor]:
        related = batch.predicates > 0
        targets, sure = batch.predicates[related] - 1, confidence(output)[related]
        right = output.logits[related, 1:].softmax(1).gather(1, targets[:, None])[:, 0]
        used = sure.masked_fill(torch.rand_like(sure) < 0.5, 1)
        losses, weights = -(used * right + 1 - used).clamp(min=1e-12).log(), self.weights[targets]
        doubt = mean(-sure.clamp(min=1e-12).log())
        price, self.price = self.price, self.price / torch.where(doubt < HINT_BUDGET, 1.01, 0.99)
        return {
            "predicates": (weights * losses).sum() / weights.sum().clamp(min=1e-12),
            "doubt": price * doubt,
        }


def confidence_loss(study: Study) -> ConfidenceLoss:
    return ConfidenceLoss(study.predicate_counts)


def missed_relations(study: Study, groups: Ints) -> Ints:
    """Unannotated pairs for which a foreground-only network is sure of a tail predicate."""
    tutor, pairs = study.tutor(Method(objective=confidence_loss)), study.scenes.unannotated_pairs()
    found = [np.empty((0, 3), np.int64)]
    for rows, output in pair_outputs(tutor, study.scenes, pairs):
        best = output.logits[:, 1:].argmax(1).cpu().numpy()
        keep = (confidence(output) >= SURE).cpu().numpy() & (groups[best] == TAIL)
        found.append(np.column_stack([pairs[rows], best + 1])[keep])
    return np.vstack(found)


def sparsest_and_densest(features: Floats, near: float) -> tuple[Bools, Bools]:
    """Of four clusters by local density, the first is noisy and the last is clean."""
    from sklearn.cluster import KMeans

    sample = torch.from_numpy(features[:: -(-len(features) // _DENSITY_SAMPLE)])
    radius = np.quantile(torch.cdist(sample, sample).numpy(), near)
    parts = torch.from_numpy(features).split(_DENSITY_SAMPLE)
    density = torch.cat([(torch.cdist(part, sample) < radius).sum(1) for part in parts]).numpy()
    if len(set(density)) < 4:
        return np.zeros(len(features), bool), np.ones(len(features), bool)
    clusters = KMeans(4, n_init=3, random_state=0).fit(density[:, None].astype(float))
    centres = clusters.cluster_centers_[clusters.labels_, 0]
    return centres == centres.min(), centres == centres.max()


def vote(triplets: Ints, features: Floats, noisy: Bools, clean: Bools) -> Ints:
    """Relabel the noisy by their nearest clean annotations of the same class pair."""
    predicates = triplets[:, 2].copy()
    for rows in rows_by_class_pair(triplets):
        asking, voters = rows[noisy[rows]], rows[clean[rows]]
        if not len(voters):
            continue
        for row in asking:
            distances = np.linalg.norm(features[voters] - features[row], axis=1)
            nearest = np.argsort(distances, kind="stable")[: VOTERS if len(voters) > VOTERS else 1]
            weights = np.exp(-distances[nearest] / max(distances.mean(), 1e-12))
            predicates[row] = np.bincount(triplets[voters[nearest], 2], weights).argmax()
    return predicates


def correct_labels(study: Study) -> Scenes:
    groups = frequency_groups(study.counts.predicate_counts)
    scenes = study.scenes
    scenes = scenes.with_relations(np.vstack([scenes.relations, missed_relations(study, groups)]))
    predicates = scenes.relations[:, 2]
    features = np.empty((len(predicates), study.settings.pair_width // 2), np.float32)
    for rows, output in pair_outputs(study.tutor(), scenes, scenes.relations[:, :2]):
        features[rows] = output.features.cpu().numpy()
    noisy, clean = np.zeros((2, len(predicates)), bool)
    for predicate in np.unique(predicates):
        own = predicates == predicate
        noisy[own], clean[own] = sparsest_and_densest(features[own], NEAR[groups[predicate - 1]])
    return scenes.with_predicates(vote(scenes.triplets, features, noisy, clean))


METHOD = Method(relabel=correct_labels, fewest_predicates=3)
