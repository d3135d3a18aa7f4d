"""Promises about single tags: which are sure, which are possible, and how to say so."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from calibrant.arrays import Bools, Floats, Ints, Sparse
from calibrant.calibration.certify import Certificate, Subject, percent, rough_percent, spell
from calibrant.promises.outcomes import Check
from calibrant.store import fields, storable


@dataclass(frozen=True)
class TagRule:
    """Which tags a threshold is applied to: those of one `column` or of all.

    Only a row's `most` likeliest tags can be sure, which bounds what one row can get wrong. A row
    that is held back has no sure tags, and cannot rule out a label that was asked for by name.
    """

    measure: str
    column: int | None
    most: int

    def chances(self, listed: Sparse, held_back: Bools, least: float) -> Sparse:
        """Return the chances, from `least` up, that a threshold is compared with."""
        if self.column is None:
            kept = np.flatnonzero(listed.data >= least)
            rows = np.searchsorted(listed.indptr, kept, "right") - 1
            labels, values = listed.indices[kept], listed.data[kept]
        else:
            values = listed[:, [self.column]].toarray().ravel()
            values[held_back] = 1
            rows = np.flatnonzero((values >= least) & (values > 0))
            labels, values = np.full(len(rows), self.column), values[rows]
        if self.measure == "precision":
            allowed = (ranks_in_row(rows, values) < self.most) & ~held_back[rows]
            rows, labels, values = rows[allowed], labels[allowed], values[allowed]
        return scipy.sparse.csr_array((values, (rows, labels)), shape=listed.shape)

    def likeliest(self, listed: Sparse, held_back: Bools) -> Floats:
        """Return each row's highest chance, or 0 if it is held back: what a `DriftCheck` takes."""
        listed = listed if self.column is None else listed[:, [self.column]]
        return np.where(held_back, 0, listed.max(axis=1).toarray().ravel())


@storable("tag-certificate")
@dataclass(frozen=True, eq=False)
class TagCertificate(Certificate):
    """List the tags whose chance is at least `threshold`. `accuracy` is the promised `measure`.

    On the rows that it was certified on, it listed `tags`, and `hits` of them were among the
    `true_tags`. The other fields describe each row by its likeliest tag, for drift checks.
    """

    measure: str
    label: str | None
    column: int | None
    most: int
    tags: int
    hits: int
    true_tags: int

    stored = fields.declare(
        measure=fields.one_of("precision", "recall"),
        label=str | None,
        column=fields.integer() | None,
        most=fields.integer(1),
        tags=fields.integer(),
        hits=fields.integer(),
        true_tags=fields.integer(),
    )

    def check_stored(self, sizes: fields.Sizes) -> None:
        super().check_stored(sizes)
        fields.require(self.hits <= min(self.tags, self.true_tags), "its tags do not add up")
        fields.require((self.label is None) == (self.column is None), "it lacks its label")

    @property
    def subject(self) -> Subject:
        return self.measure, self.label

    @property
    def rule(self) -> TagRule:
        return TagRule(self.measure, self.column, self.most)

    @property
    def true_ones(self) -> str:
        """What recall counts, in words."""
        return "true tags" if self.label is None else f"rows with {self.label!r}"

    def stricter_than(self, other: Certificate) -> bool:
        return super().stricter_than(other) != (self.measure == "recall")

    def select(self, chances: Sparse, held_back: Bools) -> Sparse:
        """Return the tags that it lists, as a boolean matrix."""
        return self.rule.chances(chances, held_back, self.threshold).astype(bool)

    def verdict(self, unit: str = "rows", share: float | None = None) -> str:
        """`share` is what some other rows had: of true tags sure, or possible tags in a row."""
        promised = percent(self.accuracy)
        if self.measure == "precision":
            if not self.certified:
                which = "No tags" if self.label is None else f"No tag {self.label!r}"
                return f"{which} can be sure with a promise of {promised} right."
            found = self.hits / max(self.true_tags, 1) if share is None else share
            return (
                f"Is sure of {rough_percent(found)} of the {self.true_ones}; "
                f"at least {promised} of its sure tags are right."
            )
        if not self.certified:
            return f"There is no promise of finding {promised} of the {self.true_ones}."
        each = self.tags / self.rows if share is None else share
        listed = (
            f"Lists {each:.1f} possible labels a row"
            if self.label is None
            else f"Lists {self.label!r} as possible in {rough_percent(each)} of {unit}"
        )
        return f"{listed}; that finds at least {promised} of the {self.true_ones}."

    def explanation(self, unit: str = "rows") -> str:
        if not self.certified:
            return self._what_would_help(unit)
        kind = "sure" if self.measure == "precision" else "possible"
        limited = self.measure == "precision" and self.label is None
        return (
            f"{'A label' if self.label is None else 'It'} is {kind} from a probability of "
            f"{spell(self.threshold)}{f', up to {self.most} for each row' * limited}. The promise "
            f"rests on {self.rows:,} labelled {unit}, is {percent(self.level)} sure, and covers "
            f"new {unit} from the same source."
        )

    def _what_would_help(self, unit: str) -> str:
        having = "" if self.label is None else f", {self.true_tags:,} of them with {self.label!r},"
        reachable = percent(self.reachable_accuracy) if self.reachable_accuracy else "no promise"
        lower = f"These {self.rows:,} labelled {unit}{having} support {reachable}."
        if self.more_rows is not None:
            return f"{lower} For {percent(self.accuracy)}, label about {self.more_rows:,} more."
        if self.measure == "recall":
            return (
                f"{lower} Too many {self.true_ones} get no probability at all, as for labels that "
                "training never saw. Train on more rows with such labels."
            )
        return (
            f"{lower} Not even the surest tags are clearly over {percent(self.accuracy)} right, "
            "so more labels are unlikely to help: that takes a better model."
        )


@dataclass(frozen=True)
class TagCheck(Check):
    """Its `accepted` are sure tags for precision, and true tags for recall."""

    certificate: TagCertificate
    tags: int
    true_tags: int

    @property
    def metrics(self) -> dict[str, float]:
        """Columns are measured as a whole, since several promises may fill one."""
        return {"promise_broken": int(self.broken)}

    def verdict(self, unit: str = "rows") -> str:
        if self.broken:
            return super().verdict(unit)
        sure = self.certificate.measure == "precision"
        share = self.right / max(self.true_tags, 1) if sure else self.tags / self.rows
        return self.certificate.verdict(unit, share)

    def _measured(self, unit: str) -> str:
        promise, share = self.certificate, f"{self.right / self.accepted:.1%}"
        if promise.measure == "recall":
            return f"{share} of the {promise.true_ones} are found"
        which = "tags" if promise.label is None else f"tags {promise.label!r}"
        return f"{share} of the sure {which} are right"


def split_tags(
    certificates: Sequence[TagCertificate], chances: Sparse, held_back: Bools
) -> tuple[Sparse | None, Sparse | None]:
    """Return the sure tags and the possible ones, each if it was promised.

    A promise of precision that failed makes no tag sure. One of recall that failed gives no list
    at all, since an empty one would say that nothing is possible.
    """
    sure = [c.select(chances, held_back) for c in certificates if c.measure == "precision"]
    possible = [c.select(chances, held_back) for c in certificates if rules_out(c)]
    return _union(sure) if sure else None, _union(possible + sure) if possible else None


def _union(tags: list[Sparse]) -> Sparse:
    return sum(tags[1:], tags[0]).astype(np.int8).sorted_indices()


def rules_out(certificate: TagCertificate) -> bool:
    return certificate.measure == "recall" and certificate.certified


def ranks_in_row(rows: Ints, values: Floats) -> Ints:
    """Return each value's place among those of its row, largest first. `rows` are in order."""
    ranks = np.empty(len(rows), int)
    ranks[np.lexsort((-values, rows))] = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return ranks
