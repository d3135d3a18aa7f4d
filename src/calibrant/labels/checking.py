"""Find the rows whose given labels are most likely wrong.

Each row is judged by a model that has not learned from it. A set of many labels is unlikely even if
it is right, so rows are ranked by the one tag, given or absent, that is hardest to believe.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from calibrant.arrays import Floats, Ints
from calibrant.errors import SettingError, located
from calibrant.labels.dataset import Dataset
from calibrant.labels.methods import make_method
from calibrant.labels.rerank.training import TrainableReranker
from calibrant.labels.search import Candidates
from calibrant.labels.sets import Sets, sizes
from calibrant.labels.targets import decode_names
from calibrant.labels.workflow import as_learned_by
from calibrant.progress import Stages

_COMPANY = 0.03  # What a label's chance gains if it always goes with another of the row's.
_UNKNOWN = 0.01  # What it gains if no other row has it, so that the model cannot know it.
_LEAST_CHANCE = 1e-6
_MOST_FORGETFUL = 10  # A given label is left out so many times more easily than put in by mistake.
_SLIP = 0.1  # Each further difference makes a set so much less likely to be what was meant.


class _Findings(NamedTuple):
    rows: Ints
    surprise: Floats
    doubtful: Ints
    given_confidence: Floats
    likelier: Sets
    likelier_confidence: Floats


def check_labels(
    data: Dataset,
    method: str = "rerank",
    seed: int = 0,
    *,
    stages: Stages | None = None,
    **settings: Any,
) -> dict[str, list[Any]]:
    """Return columns about the rows for which another set is likelier, the most surprising first.

    `surprise` is the odds against the row having, or lacking, its `doubtful_label`.
    """
    if not isinstance(model := make_method(method, seed, **settings), TrainableReranker):
        raise SettingError("Labels are checked by the method rerank or scores. Choose one of them.")
    with located(data.source):
        data = as_learned_by(model, method, data)
        inspector = _Inspector(data.Y)
        model.fit_showing(inspector, data.X, data.Y, data.label_names, data.groups, stages)
    found = _Findings(*map(_joined, zip(*inspector.found, strict=True)))
    # Few rows are judged several times, in other folds.
    _, first, times = np.unique(found.rows, return_index=True, return_counts=True)
    surprise = np.exp(np.bincount(found.rows, np.log(found.surprise)) / times)
    rows = np.argsort(-surprise, kind="stable")
    rows = rows[(found.likelier_confidence > found.given_confidence)[first[rows]]]
    at, names = first[rows], model.classes_.tolist()
    texts = {name: data.X.values[name][rows].tolist() for name in model.preparer_.texts}
    columns = {
        "id": data.ids[rows].tolist(),
        "labels": decode_names(data.Y[rows], names),
        "likelier_labels": decode_names(found.likelier[at], names),
        "doubtful_label": [names[label] for label in found.doubtful[at]],
        "surprise": surprise[rows].tolist(),
        "confidence": found.given_confidence[at].tolist(),
        "likelier_confidence": found.likelier_confidence[at].tolist(),
    }
    return columns | {name: text for name, text in texts.items() if name not in columns}


@dataclass
class _Inspector:
    Y: Sets

    def __post_init__(self) -> None:
        counted = self.Y.astype(np.float32)
        self.together, self.counts = (counted.T @ counted).tocsr(), counted.sum(axis=0)
        # A wrong label is one of very many, and a missing one is one of a few.
        self.forgetful = min(self.Y.shape[1] / max(sizes(self.Y).mean(), 1), _MOST_FORGETFUL)
        self.found: list[_Findings] = []

    def __call__(self, rows: Ints, candidates: Candidates, chances: sparse.csr_array) -> None:
        given = self.Y[rows]
        absent = (chances - chances.multiply(given)).tocsr()
        absent.data = self.forgetful * _odds(absent.data)
        odds = absent + self._against(given, chances)
        theirs = given[candidates.rows]
        differences = sizes(abs(candidates.sets - theirs))
        own = np.add.reduceat(candidates.scores * (differences == 0), candidates.offsets[:-1])
        likelier = candidates.scores > own[candidates.rows]
        meant = likelier * candidates.scores * _SLIP**differences
        best = Candidates(candidates.sets, meant, candidates.offsets).best()
        surprise = odds.max(axis=1).toarray().clip(_LEAST_CHANCE)
        found = candidates.sets[best], candidates.scores[best]
        self.found.append(_Findings(rows, surprise, odds.argmax(axis=1), own, *found))

    def _against(self, given: Sets, chances: sparse.csr_array) -> sparse.csr_array:
        """Return the odds against each given tag, in the light of its row's other tags."""
        rows, labels = given.nonzero()
        if not len(rows):
            return sparse.csr_array(given.shape)
        others = given[rows].astype(np.float32)
        own = np.repeat(labels, sizes(others))
        elsewhere = (self.together[own, others.indices] - 1) * (own != others.indices)
        company = np.maximum.reduceat(
            elsewhere / (self.counts[others.indices] + 1), others.indptr[:-1]
        )
        chance = chances[rows, labels] + _COMPANY * company + _UNKNOWN / self.counts[labels] ** 2
        return sparse.csr_array((1 / _odds(chance), (rows, labels)), shape=given.shape)


def _odds(chance: Floats) -> Floats:
    chance = chance.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return chance / (1 - chance)


def _joined(parts: tuple[Any, ...]) -> Any:
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
