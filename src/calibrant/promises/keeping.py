"""A model's promises through their life: made, replaced, disproved or void."""

from dataclasses import dataclass, field

from calibrant.calibration import Certificate
from calibrant.calibration.certify import WHOLE, Subject
from calibrant.promises.outcomes import Check, MarkedRows
from calibrant.promises.promise import Coverage, Promise
from calibrant.store import fields, storable


@dataclass(frozen=True)
class Attempt:
    """What came of certifying. `earlier` is how the promise that stood before fared on the rows."""

    certificate: Certificate
    earlier: Check | None

    @property
    def withdrawn(self) -> bool:
        return bool(self.earlier and self.earlier.broken)

    @property
    def kept(self) -> bool:
        """Whether the earlier promise still stands."""
        return bool(self.earlier) and not (self.withdrawn or self.certificate.certified)

    @property
    def changed(self) -> bool:
        """Whether the model is now different, and so must be saved."""
        return not self.kept

    def describe(self, unit: str = "rows") -> str:
        text = self.certificate.describe(unit)
        if self.earlier and self.withdrawn:
            return f"The earlier promise is withdrawn. {self.earlier.verdict(unit)}\n{text}"
        if self.earlier and self.kept:
            earlier = self.earlier.certificate.verdict(unit)
            return f"{text}\nThe model keeps its earlier promise. {earlier}"
        return text


@storable("promises")
@dataclass
class Promises:
    """At most one promise for each scope and subject.

    Where none could be made, its place holds one that accepts nothing: whoever asked for a promise
    gets every row marked for review, and not rows without a decision.
    """

    entries: list[Promise] = field(default_factory=list)

    stored = fields.declare(entries=fields.list_of(Promise))

    def find(self, coverage: Coverage, subject: Subject = WHOLE) -> Promise | None:
        """Return the promise about these predictions, unless there is none or it is void."""
        return next((e for e in self.covering(coverage) if e.certificate.subject == subject), None)

    def covering(self, coverage: Coverage) -> list[Promise]:
        """Return the promises about these predictions, of any subject, that are not void."""
        return [entry for entry in self._in_scope(coverage) if not entry.changes(coverage)]

    def why_none(self, coverage: Coverage) -> str | None:
        """Say why none of the promises that were made covers these predictions, if that is so."""
        made = [entry for entry in self.entries if entry.certificate.certified]
        if not made or self.covering(coverage):
            return None
        if void := next(iter(self._in_scope(coverage)), None):
            return (
                f"The promise is void, since {' and '.join(void.changes(coverage))} changed after "
                "it was certified. Certify again."
            )
        nearest = min((_differences(entry.coverage, coverage) for entry in made), key=len)
        return (
            f"There is no promise here: it was certified with {', '.join(nearest)}. "
            "Predict that way, or certify again."
        )

    def certify(
        self, outcomes: MarkedRows, coverage: Coverage, accuracy: float, level: float = 0.9
    ) -> Attempt:
        """Try for a promise. An earlier one gives way only to a new one, or if it is disproved."""
        before = self.find(coverage, outcomes.subject)
        earlier = before.check(outcomes) if before and before.certificate.certified else None
        return self.record(Attempt(outcomes.certify(accuracy, level), earlier), coverage)

    def record(self, attempt: Attempt, coverage: Coverage) -> Attempt:
        """Keep what came of an attempt, which may have been made on a copy of the model."""
        if attempt.changed:
            new = attempt.certificate
            gone = [
                entry
                for entry in self._in_scope(coverage)
                if entry.changes(coverage) or _displaces(new, entry.certificate)
            ]
            self.entries = [*(e for e in self.entries if e not in gone), Promise(new, coverage)]
        return attempt

    def _in_scope(self, coverage: Coverage) -> list[Promise]:
        return [entry for entry in self.entries if entry.coverage.scope == coverage.scope]


def _displaces(new: Certificate, old: Certificate) -> bool:
    """Sure tags of one label would change the precision of all tags, and the other way round."""
    (measure, label), (old_measure, old_label) = new.subject, old.subject
    clash = measure == old_measure == "precision" and None in (label, old_label)
    return new.subject == old.subject or (clash and new.certified)


def _differences(then: Coverage, now: Coverage) -> list[str]:
    return [
        f"{name} {'unset' if (value := then.scope.get(name)) is None else value}"
        for name in then.scope | now.scope
        if then.scope.get(name) != now.scope.get(name)
    ]
