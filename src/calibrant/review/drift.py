"""Set a model's latest confidences beside those that it was certified on, or else its first."""

from dataclasses import dataclass, fields

import numpy as np

from calibrant.arrays import Floats
from calibrant.calibration import Certificate, DriftCheck
from calibrant.calibration.certify import rough_percent
from calibrant.calibration.drift import tolerated_shift
from calibrant.review.records import ModelCard, Record

LATEST = 2000

_FEWEST = 100
_EDGES = np.linspace(0, 1, 11)[:-1]


@dataclass(frozen=True)
class Drift:
    """The share of predictions in each tenth of confidence, `then` and `now`."""

    reference: str
    then: list[float]
    now: list[float]
    warning: str | None


def plain_certificate(certificate: Certificate) -> Record:
    """Return what `measure_drift` looks for in a card's details."""
    values = [(part.name, getattr(certificate, part.name)) for part in fields(Certificate)]
    return {name: v.tolist() if isinstance(v, np.ndarray | np.generic) else v for name, v in values}


def measure_drift(card: ModelCard, first: Floats, latest: Floats) -> Drift | None:
    """Return None until there are enough predictions to compare."""
    if len(latest) < _FEWEST:
        return None
    now = _shares_from(latest)
    if plain := card.details.get("certificate"):
        arrays = {name: np.array(plain[name]) for name in ("quantiles", "shares_from")}
        certificate = Certificate(**plain | arrays)
        check = DriftCheck(certificate)
        check.update(latest)
        shares = np.interp(_EDGES, certificate.quantiles, certificate.shares_from, left=1, right=0)
        return Drift("when certified", _bins(shares), _bins(now), check.warning())
    if len(first) < _FEWEST:
        return None
    then, warning = _shares_from(first), None
    at = np.abs(now - then).argmax()
    if abs(now[at] - then[at]) > tolerated_shift(len(first), len(latest)):
        warning = (
            f"The confidences have drifted: {rough_percent(now[at])} of the latest predictions "
            f"reach {_EDGES[at]:.1f}, against {rough_percent(then[at])} of this model's first."
        )
    return Drift("at first", _bins(then), _bins(now), warning)


def _shares_from(confidence: Floats) -> Floats:
    return np.asarray((confidence[:, None] >= _EDGES).mean(axis=0))


def _bins(shares_from: Floats) -> list[float]:
    return list(map(float, -np.diff(np.r_[shares_from, 0])))
