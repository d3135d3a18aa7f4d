"""How the two stages predict: evidence, candidate sets, and each one's chance of being right."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from calibrant.arrays import Array, Floats
from calibrant.errors import SettingError
from calibrant.labels.base import SetClassifier
from calibrant.labels.estimator import LISTED_LABELS
from calibrant.labels.rerank.candidates import Proposer
from calibrant.labels.rerank.decoding import Remainder, best_f1, label_mass
from calibrant.labels.rerank.evidence import Evidence, FirstStage
from calibrant.labels.rerank.examples import Weighed
from calibrant.labels.rerank.expansion import KernelExpansion
from calibrant.labels.rerank.features import FEATURES, SOURCE_FEATURES, Describer
from calibrant.labels.rerank.listing import columns_of
from calibrant.labels.rerank.network import Lists, SetNetwork
from calibrant.labels.rerank.panel import Opinions, Panel
from calibrant.labels.rerank.shortlisting import LabelJudge, ShortlistStage
from calibrant.labels.rerank.unseen import UnseenLabels
from calibrant.labels.scorers import Rows, Scorer, for_every_label
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.search import Candidates, likeliest, scattered
from calibrant.labels.sets import Sets, keys, sizes
from calibrant.store import fields


class Reranker(SetClassifier):
    """The fitted parts of `BRRerank` and `SetReranker`, and all that is predicted from them."""

    stored = fields.declare(
        decode=fields.one_of("set", "f1"),
        min_labels=fields.integer(),
        max_labels=fields.integer() | None,
        random_state=int | None,
        n_jobs=int | None,
        C_=float,
        expansion_=fields.nested(KernelExpansion, "features") | None,
        stage_=fields.nested(
            FirstStage | ShortlistStage, "features", "expanded", "labels", "slots"
        ),
        judge_=fields.optional(LabelJudge),
        long_judge_=fields.optional(LabelJudge),
        panel_=fields.nested(Panel, "labels") | None,
        proposer_=Proposer,
        describer_=Describer,
        network_=fields.nested(SetNetwork, "slots", features="described"),
        unseen_=fields.nested(UnseenLabels, "labels"),
        remainder_=Remainder,
    )
    decode: str
    min_labels: int
    max_labels: int | None
    random_state: Any
    n_jobs: int | None
    scorer_: Scorer
    stage_: FirstStage | ShortlistStage
    # Only with a shortlist: for it, and for the long list of which it is the head.
    judge_: LabelJudge | None = None
    long_judge_: LabelJudge | None = None
    panel_: Panel | None

    def predict_top(self, X: Any, k: int = 5) -> list[list[tuple[list[Any], float]]]:
        """Return each row's `k` likeliest sets, as (label names, confidence), best first."""
        names, X = self._fitted_form().names, self._batched(X)
        batches = self._in_batches(
            lambda rows: self._allowed(self._weigh(rows).candidates).listed(k), X
        )
        lists = [
            [([names[label] for label in labels], chance) for labels, chance in row if chance >= 0]
            for batch in batches
            for row in batch
        ]
        for row in np.flatnonzero(self._unreadable(X)):
            lists[row] = [(lists[row][0][0], 0.0)]
        return lists

    def confidence_in(self, X: Any, Y: Any) -> Floats:
        """Return the chance that each of these sets is exactly right. Y may be anyone's guess."""
        wanted, X = keys(self._fitted_form().align(Y)), self._batched(X)
        batches = self._in_batches(lambda rows: self._weigh(rows).candidates, X)
        return np.where(self._unreadable(X), 0, _chance_of(Candidates.joined(batches), wanted))

    def check_stored(self, sizes: fields.Sizes) -> None:
        super().check_stored(sizes)
        landmarks = len(self.expansion_.landmarks) if self.expansion_ else 0
        sizes.match(f"features + {landmarks}", sizes["expanded"], "the number of weighed features")
        fits = (
            isinstance(self.stage_, ShortlistStage) == bool(self.judge_) == bool(self.long_judge_)
        )
        fields.require(fits, "a shortlist and its judges must come together")
        sources = len(self.panel_.experts) + 1 if self.panel_ else 0
        sizes.match("described", FEATURES + SOURCE_FEATURES * sources, "a candidate's features")

    def _predict(self, X: Any) -> tuple[Sets, Floats]:
        found = self._weigh(X)
        candidates = found.candidates
        if self.decode == "f1":
            rest = self.remainder_.label_mass(found.logits, found.by_column)
            columns = best_f1(found.by_column, rest, self.remainder_, *self._bounds())
            sets = found.listing.in_labels(columns)
            return sets, _chance_of(candidates, keys(sets))
        best = self._allowed(candidates).best()
        return candidates.sets[best], candidates.scores[best]

    def _label_probabilities(self, X: Any) -> Floats:
        if self.long_judge_ is None:
            return self._column_chances(self._weigh(X))
        listed = self._listed_probabilities(X).tocoo()
        every = np.full(listed.shape, self.long_judge_.unlisted)
        every[listed.coords] = listed.data
        return every

    def _listed_probabilities(self, X: Any) -> sparse.csr_array:
        if self.long_judge_ is None or not isinstance(self.stage_, ShortlistStage):
            return super()._listed_probabilities(X)
        head = self._listed(self._weigh(X)).tocoo()
        long = self.long_judge_(self.stage_(self._rows(X.given), self.scorer_, long=True))
        chances, labels = expit(long.logits, dtype=float), np.asarray(long.listing.labels)
        columns = columns_of(labels, *head.coords)
        chances[head.row[columns >= 0], columns[columns >= 0]] = head.data[columns >= 0]
        return scattered(chances, labels, long.listing.count)

    def _listed(self, found: Weighed) -> sparse.csr_array:
        chances, listing = self._column_chances(found), found.listing
        if listing.labels is None:
            return likeliest(chances, LISTED_LABELS)
        return scattered(chances, listing.labels, listing.count)

    def _column_chances(self, found: Weighed) -> Floats:
        rest = self.remainder_.label_mass(found.logits, found.by_column)
        return np.asarray(label_mass(found.by_column) + rest)

    def _weigh(self, opinions: Opinions) -> Weighed:
        """Return the labels' log-odds, and candidates scored by their chance of being right."""
        if isinstance(opinions.weighed, Weighed):
            return opinions.weighed
        fewest, most = self._bounds()
        # The top labels, cut at a bound, make sure that some candidate is allowed.
        extra = (fewest,) if fewest > 1 else (0,) if most == 0 else ()
        found, features = self._describe(self._evidence(opinions), extra)
        if fewest > (listed := found.logits.shape[1]):
            raise SettingError(f"Only {listed} labels are weighed for a row. Ask for no more.")
        opinions.weighed = found
        return self._scored(found, features)

    def _scored(self, found: Weighed, features: Floats) -> Weighed:
        candidates = found.candidates
        candidates.scores = self.network_(self._lists(candidates, features))
        candidates.scores = self.unseen_.mixed_into(candidates, found.logits)
        return found

    def _inputs(self, X: Any) -> Opinions:
        self._fitted_form()
        X, experts = self._checked(X, reset=False), self.panel_.experts if self.panel_ else []
        return Opinions(self._prepared(X), [expert(X, self.preparer_) for expert in experts])

    def _fingerprints(self) -> dict[str, str]:
        found = super()._fingerprints()
        for expert in self.panel_.experts if self.panel_ else []:
            found |= expert.fingerprints()
        return found

    def _evidence(self, opinions: Opinions) -> Evidence:
        evidence = self.stage_(self._rows(opinions.given), self.scorer_)
        if opinions.log_odds:
            others = (evidence.listing.picked(for_every_label(own)) for own in opinions.log_odds)
            evidence.sources = (evidence.logits, *others)
        return evidence

    def _judged(self, evidence: Evidence) -> Evidence:
        return self.judge_(evidence) if self.judge_ else evidence

    def _describe(self, evidence: Evidence, sizes: tuple[int, ...] = ()) -> tuple[Weighed, Floats]:
        evidence = self._judged(evidence)
        evidence = self.panel_(evidence) if self.panel_ else evidence
        by_column = self.proposer_(evidence, sizes)
        sets = evidence.listing.in_labels(by_column.sets, by_column.rows)
        candidates = replace(by_column, sets=sets)
        found = Weighed(evidence.logits, evidence.listing, candidates, by_column.sets)
        return found, self.describer_(evidence, by_column, sets)

    def _rows(self, given: Any) -> Rows:
        X = self._features(given)
        return Rows(given, X, self.expansion_(X) if self.expansion_ else X)

    def _lists(self, candidates: Candidates, features: Floats) -> Lists:
        sets = candidates.sets
        return Lists(candidates.offsets, features, sets.indptr, self.stage_.slots[sets.indices])

    def _allowed(self, candidates: Candidates) -> Candidates:
        """Give a score of -1 to sets of a size that is ruled out."""
        (fewest, most), size = self._bounds(), sizes(candidates.sets)
        scores = np.where((fewest <= size) & (size <= most), candidates.scores, -1.0)
        return Candidates(candidates.sets, scores, candidates.offsets)

    def _bounds(self) -> tuple[int, int]:
        """Return the fewest and most labels that a prediction may have."""
        labels = len(self.form_.names)
        most = labels if self.max_labels is None else min(self.max_labels, labels)
        if self.decode not in ("set", "f1"):
            raise SettingError(f"Unknown decoding: {self.decode!r}. Choose from set, f1.")
        if not 0 <= self.min_labels <= most:
            raise SettingError(f"No set has {self.min_labels} to {most} labels. Widen the bounds.")
        return self.min_labels, most

    def _features(self, given: Any) -> sparse.csr_array:
        return as_rows(given)


def _chance_of(candidates: Candidates, wanted: Array) -> Floats:
    """Return the score of each row's wanted set. One that is no candidate has next to no chance."""
    matches = keys(candidates.sets) == wanted[candidates.rows]
    return np.add.reduceat(candidates.scores * matches, candidates.offsets[:-1])
