"""The first stage for many labels: evidence on a shortlist, and a judge of each label on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from calibrant.arrays import Floats, Ints, kernel
from calibrant.labels.rerank.evidence import Evidence, label_affinity
from calibrant.labels.rerank.listing import Listing
from calibrant.labels.rerank.neighbours import Neighbours
from calibrant.labels.rerank.network import Lists, SetNetwork
from calibrant.labels.scorers import Rows, Scorer
from calibrant.labels.scorers.interface import LEAST_CHANCE, for_every_label
from calibrant.labels.scorers.shortlist import Shortlist, ShortlistScorer
from calibrant.labels.sets import SetCounts, Sets, keys, label_counts
from calibrant.store import fields, storable

LABEL_FEATURES = 18

_ENOUGH_PAIRS = 400_000
_LONG_LENGTHS = 256, 512
_STEPS_OF_A_FEATURE = 25  # The prototypes have done most of the neighbours' work.


@storable("shortlist-stage")
@dataclass
class ShortlistStage:
    """What `FirstStage` is to few labels. A scorer of every label is cut to its best `length`.

    Sets are made of those. The chances of single labels go on to a list of `long_length`.
    """

    stored = fields.declare(
        known=fields.nested(SetCounts, "labels", "sets"),
        neighbours=fields.nested(Neighbours, "features", "training_rows"),
        row_sets=fields.indices("training_rows", into="sets"),
        label_counts=fields.array("float32", "labels", low=0),
        affinity=fields.array("float32", "slots", "slots"),
        slots=fields.indices("labels", into="slots", dtype="int32"),
        length=fields.integer(1, 10_000),
        long_length=fields.integer(1, 10_000),
        nearest=fields.integer(1, 1000),
    )

    known: SetCounts
    neighbours: Neighbours
    row_sets: Ints
    label_counts: Floats
    affinity: Floats
    slots: Ints
    length: int
    long_length: int
    nearest: int = 16

    @classmethod
    def fit(cls, rows: Rows, Y: Sets, slots: Ints, length: int) -> Self:
        known, counts = SetCounts.of(Y), label_counts(Y).astype(np.float32)
        X = rows.features
        steps = _STEPS_OF_A_FEATURE * X.nnz // X.shape[0]
        neighbours = Neighbours.fit(X, np.ones(X.shape[1], np.float32), steps)
        affinity = label_affinity(Y, slots)
        lengths = length, int(np.clip(4 * length, *_LONG_LENGTHS))
        return cls(known, neighbours, known.find(keys(Y)), counts, affinity, slots, *lengths)

    def __call__(self, rows: Rows, scorer: Scorer, long: bool = False) -> Evidence:
        """The log-odds are rough, until a `LabelJudge` has seen them."""
        length = self.long_length if long else self.length
        if isinstance(scorer, ShortlistScorer):
            found = scorer.shortlist(rows.features, length)
        else:
            found = Shortlist.of(for_every_label(scorer(rows)), length)
        nearest, cosines = self.neighbours(rows.features, self.nearest)
        sets, known = self.row_sets[nearest], self.known.sets
        features = _describe(found, self.label_counts, sets, cosines, known.indptr, known.indices)
        return Evidence(
            self.known,
            features[..., 0],
            found.margins,
            np.zeros((len(sets), 0), np.float32),
            sets,
            cosines,
            self.affinity,
            self.slots,
            Listing(found.labels, len(self.slots)),
            label_features=features,
        )

    def check_stored(self, sizes: fields.Sizes) -> None:
        sizes.match("expanded", sizes["features"], "the number of weighed features")


@storable("label-judge")
@dataclass
class LabelJudge:
    """Gives each listed label calibrated log-odds. The others have the chance `unlisted`.

    All labels share its networks, so a label with one row profits from what the others teach.
    """

    stored = fields.declare(
        network=fields.nested(SetNetwork, features=LABEL_FEATURES, slots=0),
        unlisted=fields.number(0, 1),
    )

    network: SetNetwork
    unlisted: float

    @classmethod
    def fit(
        cls,
        batches: Sequence[tuple[Evidence, Sets]],
        folds: Ints,
        repeats: int,
        seed: int,
        n_jobs: int | None,
    ) -> Self:
        """Learn from held-out evidence, each batch with its true sets. `folds` has one a row."""
        features = np.concatenate([_features(evidence) for evidence, _ in batches])
        truth = np.vstack([evidence.listing.in_columns(Y).toarray() for evidence, Y in batches])
        rows, length = truth.shape
        missed = sum(Y.nnz for _, Y in batches) - np.count_nonzero(truth)
        unlisted = min((missed + 0.5) / (rows * (batches[0][1].shape[1] - length) + 1), 0.5)
        used = slice(_ENOUGH_PAIRS // length)
        problem = _alone(features[used]), truth[used].ravel() > 0, 0, folds[used].repeat(length)
        return cls(SetNetwork.fit(*problem, repeats, seed, n_jobs, (0, 1)), float(unlisted))

    def __call__(self, evidence: Evidence) -> Evidence:
        chances = self.network(_alone(_features(evidence))).clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
        logits = logit(chances).astype(np.float32).reshape(evidence.logits.shape)
        sources = (logits, *evidence.sources[1:]) if evidence.sources else ()
        return replace(evidence, logits=logits, sources=sources, label_features=None)


def _features(evidence: Evidence) -> Floats:
    assert evidence.label_features is not None
    return evidence.label_features


def _alone(features: Floats) -> Lists:
    """A label is a list of one candidate, which competes only with "none of these"."""
    pairs = features.reshape(-1, features.shape[-1])
    ends = np.zeros(len(pairs) + 1, np.int32)
    return Lists(np.arange(len(ends)), pairs, ends, np.zeros(0, np.int32))


@kernel
def _describe(
    found: Shortlist, counts: Floats, sets: Ints, cosines: Floats, ends: Ints, members: Ints
) -> Floats:
    """Return (rows, listed labels, features). A stored network reads them by position."""
    rows, length = found.labels.shape
    features = np.empty((rows, length, LABEL_FEATURES), np.float32)
    # Labels that are not listed share one more place.
    votes, closest = np.empty(length + 1, np.float32), np.empty(length + 1, np.float32)
    log_ranks = np.log1p(np.arange(length))
    places = np.full(len(counts), length, np.uint32)
    for row in range(rows):
        for place, label in enumerate(found.labels[row]):
            places[label] = place
        size = _vote(places, sets[row], cosines[row], ends, members, votes, closest)
        margins, likeness = found.margins[row], found.cosines[row]
        merits = margins + 2 * likeness
        best, likest = merits.max(), max(likeness.max(), 1e-6)
        rivals = np.log1p(np.sum(np.maximum(margins + 1, 0) ** 2))
        for place, label in enumerate(found.labels[row]):
            own, rank, share = features[row, place], np.int32(0), found.name_shares[row, place]
            for other in range(length):
                rank += np.int32(merits[other] > merits[place])
            places[label] = length
            own[0], own[1], own[2] = 2 * margins[place], likeness[place], likeness[place] / likest
            own[3], own[4], own[5] = best - merits[place], log_ranks[rank], rivals
            own[6], own[7], own[8] = found.name_cosines[row, place], share, share > 0.9
            own[9], own[10] = np.log1p(counts[label]), 1 / (1 + counts[label])
            own[11], own[12] = np.sqrt(votes[place]), closest[place]
            own[13], own[14], own[15] = cosines[row, 0], likest, np.sqrt(size)
            own[16], own[17] = np.sqrt(max(margins[place] + 1, 0)), np.sqrt(abs(likeness[place]))
    return features


@kernel
def _vote(
    places: Ints,
    sets: Ints,
    cosines: Floats,
    ends: Ints,
    members: Ints,
    votes: Floats,
    closest: Floats,
) -> float:
    """Fill in each label's share of the neighbours, and its nearest. Return their mean size."""
    votes[:] = 0
    closest[:] = 0
    weights = np.maximum(cosines, 0) ** 2
    total, size = weights.sum() + 1e-12, 0.0
    for neighbour, known in enumerate(sets):
        share = weights[neighbour] / total
        size += share * (ends[known + 1] - ends[known])
        for entry in range(ends[known], ends[known + 1]):
            place = places[np.uint32(members[entry])]
            votes[place] += share
            closest[place] = max(closest[place], cosines[neighbour])
    return size
