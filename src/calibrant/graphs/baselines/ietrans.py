"""IETrans (Zhang et al. 2022): move labels to more telling predicates, label more pairs, retrain.

The 15 commonest of Visual Genome's 50 predicates get no new pairs; here the commonest 30% do not.
This is the variant without re-weighting.
"""

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.graphs.baselines.groups import commonest, rows_by_class_pair
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.learning.study import Method, Study
from calibrant.graphs.nn.inference import pair_outputs
from calibrant.graphs.nn.network import RelationNetwork

MOVED_SHARE = 0.7
COMMON_SHARE = 0.3


def transfer_within(triplets: Ints, probs: Floats) -> Ints:
    """Return each annotation's new predicate, given the baseline's probabilities for it."""
    totals = np.bincount(triplets[:, 2], minlength=probs.shape[1]).clip(min=1)
    moved = triplets[:, 2].copy()
    for rows in rows_by_class_pair(triplets):
        labels = triplets[rows, 2]
        attraction = np.bincount(labels, minlength=len(totals)) / totals
        # The more attractive come later, and so win any conflict.
        for child in sorted(set(labels), key=lambda predicate: attraction[predicate]):
            belief = probs[rows[labels == child]].sum(0)
            parents = (belief > belief[child]) & (attraction < attraction[child])
            candidates = rows[parents[labels]]
            likeliest = np.argsort(-probs[candidates, child], kind="stable")
            moved[candidates[likeliest[: int(MOVED_SHARE * len(candidates))]]] = child
    return moved


def transfer_from_background(study: Study, tutor: RelationNetwork) -> Ints:
    """Give each overlapping, unannotated pair the best predicate seen with its classes."""
    scenes, common = study.scenes, commonest(study.counts.predicate_counts, COMMON_SHARE)
    pairs = scenes.unannotated_pairs()
    pairs = pairs[scenes.touching(pairs)]
    found: list[Ints] = [np.empty((0, 3), np.int64)]
    for rows, output in pair_outputs(tutor, scenes, pairs):
        seen = study.counts.pair_counts(*scenes.labels[pairs[rows]].T) > 0
        best = np.where(seen, output.logits[:, 1:].cpu().numpy(), -np.inf).argmax(1)
        found.append(np.column_stack([pairs[rows], best + 1])[seen.any(1) & ~common[best]])
    return np.vstack(found)


def transfer(study: Study) -> Scenes:
    scenes, tutor = study.scenes, study.tutor()
    probs = np.empty((len(scenes.relations), study.schema.predicates), np.float32)
    for rows, output in pair_outputs(tutor, scenes, scenes.relations[:, :2]):
        probs[rows] = output.logits.softmax(1).cpu().numpy()
    moved = scenes.with_predicates(transfer_within(scenes.triplets, probs))
    return scenes.with_relations(
        np.vstack([moved.relations, transfer_from_background(study, tutor)])
    )


METHOD = Method(relabel=transfer, fewest_predicates=2)
