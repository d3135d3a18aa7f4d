"""A promise, and the predictions that it is about."""

from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from calibrant.arrays import Bools
from calibrant.calibration import Certificate
from calibrant.promises.outcomes import Check, MarkedRows
from calibrant.store import fields, storable


@storable("coverage")
@dataclass(frozen=True)
class Coverage:
    """Which predictions these are.

    `scope` has the settings that choose them, such as the task or the decoding. `fingerprints`
    has a digest of each thing that decides their confidences, under a name fit for a message.
    """

    scope: dict[str, str | float | bool | None] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)

    stored = fields.declare(
        scope=fields.dict_of(str | int | float | bool | None), fingerprints=fields.dict_of(str)
    )


@storable("promise")
@dataclass(frozen=True, eq=False)
class Promise:
    certificate: Certificate
    coverage: Coverage

    stored = fields.declare(certificate=Certificate, coverage=Coverage)

    def accepts(self, confidence: ArrayLike, held_back: Bools | None = None) -> Bools:
        accepted = self.certificate.accepts(confidence)
        return accepted if held_back is None else accepted & ~held_back

    def check(self, outcomes: MarkedRows) -> Check:
        return outcomes.check(self.certificate)

    def changes(self, now: Coverage) -> list[str]:
        """Name what has changed since it was certified, and so voids it."""
        then = self.coverage.fingerprints
        return [name for name, digest in then.items() if now.fingerprints.get(name) != digest]
