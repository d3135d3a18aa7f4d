"""What a label model says about some rows, and what its promises make of that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Array, Bools, Floats
from calibrant.calibration import Certificate
from calibrant.errors import SettingError
from calibrant.labels.sets import Sets
from calibrant.promises import Promise, TagCertificate
from calibrant.tables.cells import clean_name


@dataclass
class Decisions:
    """Predictions with what to do about them. All but the first two need a promise of some kind.

    `reasons` says why a row goes to review whatever its confidence, and is "" for the others.
    The `sure` and the `possible` tags were chosen by the labels' `chances`.
    """

    sets: Sets
    confidence: Floats
    accepted: Bools | None = None
    reasons: Array | None = None
    sure: Sets | None = None
    possible: Sets | None = None
    chances: sparse.csr_array | None = None

    @property
    def held_back(self) -> Bools:
        return np.zeros(len(self.confidence), bool) if self.reasons is None else self.reasons != ""

    def watched_by(self, certificate: Certificate) -> Floats:
        """Return what its `DriftCheck` takes. A row that is held back has nothing to act on."""
        if isinstance(certificate, TagCertificate) and self.chances is not None:
            return certificate.rule.likeliest(self.chances, self.held_back)
        return np.where(self.held_back, 0, self.confidence)


def tag_certificates(promises: Iterable[Promise]) -> list[TagCertificate]:
    return [p.certificate for p in promises if isinstance(p.certificate, TagCertificate)]


def known_label(label: Any, names: Sequence[Any]) -> str:
    """Return the label as the model spells it, or refuse."""
    name, known = clean_name(str(label)), list(map(str, names))
    if name not in known:
        nearest = ", ".join(map(repr, get_close_matches(name, known, 5, cutoff=0)))
        raise SettingError(f"There is no label {name!r}. The nearest are {nearest}.")
    return name
