"""Join the log-odds of experts with the scorer's, each trusted as far as held-out rows allow."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.calibration.softmax import fit_softmax
from calibrant.labels.rerank.evidence import Evidence
from calibrant.labels.scorers.experts import Expert
from calibrant.labels.sets import Sets
from calibrant.store import fields, storable

_ENOUGH_CELLS, _FEWEST_ROWS = 1_000_000, 500
_PRIOR_SPREAD = 1.0  # Of each weight, around those that believe the scorer alone.


@dataclass
class Opinions:
    """Prepared rows with each expert's log-odds for them. It is sliced like a matrix."""

    given: Any
    log_odds: list[Floats]
    weighed: object = field(default=None, init=False)  # Kept, since sets and chances both need it.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.given.shape)

    def __getitem__(self, rows: slice | Ints) -> Opinions:
        return Opinions(self.given[rows], [log_odds[rows] for log_odds in self.log_odds])


@storable("panel")
@dataclass
class Panel:
    """A logistic regression over the sources' log-odds, which all labels share.

    `weights` has a row for the scorer, for each expert and for a constant. Its second column
    counts for more the fewer training rows a label has, since sources differ in how many they need.
    """

    stored = fields.declare(
        experts=fields.list_of(fields.nested(Expert, "labels"), "experts"),
        weights=fields.array("float32", "experts + 2", 2),
    )

    experts: list[Expert]
    weights: Floats

    @classmethod
    def fit(cls, experts: list[Expert], batches: Sequence[tuple[Evidence, Sets]]) -> Self:
        """Learn from held-out evidence, each batch with its true sets."""
        designs, truths = [], []
        labels = batches[0][1].shape[1]
        share = max(_ENOUGH_CELLS // labels, _FEWEST_ROWS) / sum(Y.shape[0] for _, Y in batches)
        for evidence, Y in batches:
            rows = slice(int(np.ceil(share * Y.shape[0])))
            sources = [source[rows] for source in evidence.sources]
            terms = np.stack([*sources, np.ones_like(sources[0])], axis=-1)
            counts = np.broadcast_to(_label_counts(evidence)[rows], sources[0].shape)
            design = terms[counts > 0, :, None] * _by_rarity(counts[counts > 0]).T[:, None]
            designs.append(design.reshape(-1, 2 * terms.shape[-1]))
            truths.append(Y[rows].toarray()[counts > 0])
        design, truth = np.vstack(designs), np.concatenate(truths) > 0
        weights, _ = fit_softmax(design, truth, np.eye(design.shape[1])[0], _PRIOR_SPREAD)
        return cls(experts, weights.reshape(-1, 2).astype(np.float32))

    def __call__(self, evidence: Evidence) -> Evidence:
        """Return the evidence with the joint log-odds in place of the scorer's.

        A label without fitting rows comes last, whatever the experts say. In a fold, it is known
        only because a held-out row has it, whereas a new row's new label is not known at all.
        """
        counts, own = _label_counts(evidence), evidence.sources[0]
        sources = tuple(np.where(counts > 0, source, own) for source in evidence.sources)
        *slopes, offsets = np.tensordot(self.weights, _by_rarity(counts), 1)
        joint = offsets + sum(slope * source for slope, source in zip(slopes, sources, strict=True))
        last = np.minimum(own, joint.min(axis=1, keepdims=True) - 1)
        return replace(evidence, logits=np.where(counts > 0, joint, last), sources=sources)


def _label_counts(evidence: Evidence) -> Ints:
    """Return (rows or 1, columns): how many fitting rows each label has."""
    return evidence.listing.of_labels(evidence.known.counts @ evidence.known.sets)


def _by_rarity(counts: Ints) -> Floats:
    """Stack ones, and what falls towards 0 as a label gains rows."""
    return np.array([np.ones(counts.shape), (1 + counts) ** -0.5], np.float32)
