"""Labels' chances beside the true tags: to certify precision or recall, and to check it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from calibrant.arrays import Array, Bools, Floats, Ints, Sparse
from calibrant.calibration import Certificate
from calibrant.calibration.certify import Subject, profile, reachable_share
from calibrant.calibration.checks import check_fraction
from calibrant.calibration.pooled import Precision, Recall, least_sure, shuffler
from calibrant.promises.outcomes import falls_short
from calibrant.promises.provenance import one_of_each, refuse_logged_tags, refuse_own_tags
from calibrant.promises.tags import TagCertificate, TagCheck, TagRule, ranks_in_row

LOGGED_TAGS = ("sure_labels", "possible_labels")
ALL_TAGS: Subject = "precision", None

_PILOT_SHARE, _LARGEST_PILOT = 0.1, 100
_TAGS_KEPT = 0.95
_LEAD_PER_TAG = 10  # The expected lead, in tags, that one more sure tag in a row needs.
_FREE_SHARE = 0.2  # So many mistakes for each standard deviation of their total cost no power.


@dataclass
class TagOutcomes:
    """`chances` lists each row's likely labels. `truth` may have more labels, after the model's.

    `subject` is "precision" or "recall", with the name of the label in `column` or None for all.
    Rows that share one of the `groups` are one draw. `largest_set` is that of the training rows.
    Tags that another promise makes `sure` are possible too.
    """

    subject: Subject
    chances: Sparse
    truth: Sparse
    groups: Ints | None
    held_back: Bools
    column: int | None = None
    largest_set: int = 0
    sure: Sparse | None = None

    def __post_init__(self) -> None:
        self.groups = np.arange(len(self)) if self.groups is None else self.groups

    def __len__(self) -> int:
        return len(self.held_back)

    def __getitem__(self, rows: Array) -> Self:
        return replace(
            self,
            chances=self.chances[rows],
            truth=self.truth[rows],
            groups=self._groups[rows],
            held_back=self.held_back[rows],
            sure=None if self.sure is None else self.sure[rows],
        )

    def certify(self, accuracy: float, level: float = 0.9) -> TagCertificate:
        """Find the best threshold with a promise. The model must not have seen these rows."""
        measure, label = self.subject
        share, level = check_fraction(accuracy, measure), check_fraction(level, "level")
        rule, test = self.test(share)
        threshold, reachable, more = test.threshold(share, level), None, None
        if math.isinf(threshold):
            reachable = reachable_share(test.threshold, share, level)
            more = test.rows_lacking(len(self), share, level)
        listed = rule.chances(self.chances, self.held_back, threshold).tocoo()
        hits = _at(self.truth, *listed.coords) > 0
        likeliest = rule.likeliest(self.chances, self.held_back)
        quantiles, shares = profile(np.sort(likeliest)[::-1])
        return TagCertificate(
            *(threshold, share, level, len(self)),
            accepted=int(np.sum(likeliest >= threshold)),
            right=len(np.unique(listed.row[hits & ~self.held_back[listed.row]])),
            reachable_accuracy=reachable,
            more_rows=more,
            quantiles=quantiles,
            shares_from=shares,
            measure=measure,
            label=label,
            column=self.column,
            most=rule.most,
            tags=listed.nnz,
            hits=int(hits.sum()),
            true_tags=len(self._true_tags[0]),
        )

    def test(self, share: float) -> tuple[TagRule, Precision | Recall]:
        """Return the tags that a threshold is for, and the test that finds it."""
        return self._recall_test() if self._is_recall else self._precision_test(share)

    def marks(self, certificate: Certificate) -> tuple[Ints, Bools, Floats]:
        listed = self._listed(certificate)
        if self._is_recall:
            (rows, labels), among = self._true_tags, listed
        else:
            (rows, labels), among = listed.tocoo().coords, self.truth
        # Shuffled, since whoever takes one tag of a row must not always get its first label.
        order = np.random.default_rng(0).permutation(len(rows))
        rows, labels = rows[order], labels[order]
        # A true tag's own chance would only repeat whether it was found.
        sureness = np.ones(len(rows)) if self._is_recall else _at(self.chances, rows, labels)
        return rows, _at(among, rows, labels) > 0, sureness

    def check(self, certificate: Certificate) -> TagCheck:
        assert isinstance(certificate, TagCertificate)
        rows, correct, _ = self.marks(certificate)
        broken = certificate.certified and falls_short(
            correct, self._groups[rows], certificate.accuracy
        )
        listed = self._listed(certificate)
        tags = (listed if self.column is None else listed[:, [self.column]]).nnz
        counts = len(self), len(rows), int(correct.sum())
        return TagCheck(certificate, *counts, broken, tags, len(self._true_tags[0]))

    def refuse_own(self, earlier: TagCertificate) -> None:
        """Raise a `DataError` if the true tags seem to be what this promise left unread."""
        own = self[one_of_each(self._groups, self.held_back)]
        tags = earlier.rule.chances(own.chances, own.held_back, 0).tocoo()
        true, listed = _at(own.truth, *tags.coords) > 0, tags.data >= earlier.threshold
        if earlier.measure == "precision":
            wrong = 1 - earlier.hits / max(earlier.tags, 1)
            refuse_own_tags(tags.data, ~true, listed, wrong * listed.sum())
        else:
            missed = earlier.true_tags / max(earlier.hits, 1) - 1
            refuse_own_tags(1 - tags.data, true, ~listed, missed * true[listed].sum())

    def refuse_logged(self, outputs: Mapping[str, Any]) -> None:
        """Raise a `DataError` if the true tags seem to be what the file's own columns left unread.

        Any model may have written those. They come as matrices like `truth`.
        """
        rows = one_of_each(self._groups, self.held_back)
        tags = self.chances[rows].tocoo()
        true = _at(self.truth[rows], *tags.coords) > 0
        for name in outputs.keys() & LOGGED_TAGS:
            logged = outputs[name][rows]
            listed = _at(logged, *tags.coords) > 0
            if name == "sure_labels":
                refuse_logged_tags(tags.data, ~true, listed)
            else:
                # A row with a blank cell rules nothing out, and nor does a label never listed.
                told = np.isin(tags.row, logged.nonzero()[0]) & np.isin(tags.col, logged.indices)
                refuse_logged_tags(1 - tags.data[told], true[told], ~listed[told])

    @property
    def _groups(self) -> Ints:
        assert self.groups is not None
        return self.groups

    @property
    def _true_tags(self) -> tuple[Ints, Ints]:
        rows, labels = self.truth.nonzero()
        counted = slice(None) if self.column is None else labels == self.column
        return rows[counted], labels[counted]

    def _listed(self, certificate: Certificate) -> Sparse:
        assert isinstance(certificate, TagCertificate)
        listed = certificate.select(self.chances, self.held_back)
        return listed + self.sure if self.sure is not None and self._is_recall else listed

    @property
    def _is_recall(self) -> bool:
        return self.subject[0] == "recall"

    def _precision_test(self, share: float) -> tuple[TagRule, Precision]:
        most, tested = 1, np.ones(len(self), bool)
        if self.column is None and self.largest_set != 1:
            # The limit is part of what is tested, so it comes from a few rows that are not.
            tested = ~self._pilot()
            most = self[~tested]._most_sure(share, tested.sum() / max(int(np.sum(~tested)), 1))
        rule = TagRule("precision", self.column, most)
        tags = rule.chances(self.chances, self.held_back | ~tested, least_sure(share)).tocoo()
        correct = _at(self.truth, *tags.coords) > 0
        return rule, Precision.of(tags.data, correct, self._groups[tags.row], most)

    def _pilot(self) -> Bools:
        """Draw a few groups, from an order that does not depend on the caller's."""
        group = np.unique(self._groups, return_inverse=True)[1]
        content = np.bincount(group, self.chances.power(2).sum(axis=1))
        order = np.argsort(content, kind="stable")
        count = min(int(_PILOT_SHARE * len(order)), _LARGEST_PILOT)
        return np.isin(group, shuffler(content[order]).permutation(order)[:count])

    def _most_sure(self, share: float, scale: float) -> int:
        """Return how many sure tags a row may have, when `scale` times these rows are tested.

        A low limit makes the test stronger, so it is the lowest that costs hardly any tags,
        and lower still if the test could not pass with that.
        """
        everything = TagRule("precision", None, self.chances.shape[1])
        tags = everything.chances(self.chances, self.held_back, least_sure(share)).tocoo()
        order = np.argsort(-tags.data)
        likely = order[tags.data[order].cumsum() >= share * np.arange(1, len(order) + 1)]
        ranks = ranks_in_row(tags.row, tags.data)[likely]
        needed = np.quantile(ranks, _TAGS_KEPT, method="lower") + 1 if len(ranks) else 1
        free = _FREE_SHARE * math.sqrt(len(ranks) * scale * (1 - share) / share)
        affordable = scale * (tags.data - share).clip(0).sum() / _LEAD_PER_TAG
        return int(max(min(needed, affordable), min(free, self.largest_set or free), 1))

    def _recall_test(self) -> tuple[TagRule, Recall]:
        rows, labels = self._true_tags
        most = 1
        if self.column is None:
            most = max(self.largest_set, int(np.bincount(rows).max(initial=1)))
        rule = TagRule("recall", self.column, most)
        listed = self.chances
        if self.column is not None:
            listed = rule.chances(listed, self.held_back, 0)
        chance = _at(listed, rows, labels)
        return rule, Recall.of(chance, np.ones(len(rows), bool), self._groups[rows], most)


def _at(matrix: Sparse, rows: Ints, columns: Ints) -> Floats:
    """Return these entries. A column beyond the matrix holds zeros."""
    values, inside = np.zeros(len(rows)), columns < matrix.shape[1]
    if inside.any():
        values[inside] = matrix[rows[inside], columns[inside]]
    return values
