"""Tell labels that people gave from a model's own accepted output, which cannot certify it.

In a production log, accepted rows kept the model's labels. Its mistakes then stop dead at the
threshold, while in data that is merely cleaner they fade as the confidence rises.
"""

import numpy as np
import scipy

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration import Certificate
from calibrant.errors import DataError
from calibrant.promises.outcomes import Outcomes

# Amounts of evidence, in expected mistakes.
_SOME, _MANY, _BAND_BELOW, _BAND_ABOVE = 3, 8, 20, 12
_AS_USUAL, _ALMOST_NONE = 0.6, 0.2  # Of the expected mistakes.
_BY_CHANCE = 0.001
_MIDDLING = 0.6
_ADJACENT = 0.15
_CUTS_TRIED = 40


def refuse_own_labels(
    outcomes: Outcomes,
    earlier: Certificate | None = None,
    logged_accepts: Bools | None = None,
    logged_confidence: Floats | None = None,
    model_is_new: bool = False,
) -> None:
    """Raise a `DataError` if the true labels seem to be what the model accepted.

    `earlier` is the certificate that it decided by. The next two are the file's own `decision`
    and `confidence`, if it still has them. Only those can speak against a model that is new.
    """
    rows = one_of_each(outcomes.groups, outcomes.held_back)
    confidence, wrong = outcomes.confidence[rows], ~outcomes.correct[rows]
    doubt = _doubt(confidence, earlier)
    suspects = None if model_is_new else _without_mistakes(confidence, wrong, doubt, earlier)
    if suspects is None and (logged_accepts is not None or logged_confidence is not None):
        logged = confidence if logged_confidence is None else logged_confidence[rows]
        logged = np.where((logged >= 0) & (logged <= 1), logged, confidence)
        # Without a decision beside it, a column of that name may be anyone's confidence.
        ours = np.abs(logged - confidence) < 0.001
        accepted = ours if logged_accepts is None else logged_accepts[rows]
        doubt = _doubt(logged, earlier)
        suspects = accepted if _went_unread(logged, wrong, doubt, accepted) else None
    if suspects is not None:
        raise _refusal(wrong[suspects], doubt[suspects], "rows")


def refuse_own_tags(confidence: Floats, wrong: Bools, unread: Bools, expected: float) -> None:
    """Raise a `DataError` if nobody seems to have looked at the tags that a promise settled.

    Those are `unread`: sure ones, or ones that were ruled out. `confidence` is in that answer, and
    the certificate leads one to expect so many mistakes among them.
    """
    doubt: Floats = 1 - confidence
    doubt *= min(1, expected / max(float(doubt[unread].sum()), 1e-9))
    if _stop_dead(confidence, wrong, doubt, unread):
        raise _refusal(wrong[unread], doubt[unread], "tags")


def refuse_logged_tags(confidence: Floats, wrong: Bools, unread: Bools) -> None:
    """Like `refuse_own_tags`, where the file itself says which tags were settled."""
    if _went_unread(confidence, wrong, doubt := 1 - confidence, unread):
        raise _refusal(wrong[unread], doubt[unread], "tags")


def one_of_each(groups: Ints | None, held_back: Bools) -> Ints:
    """Copies repeat each other's evidence, so one row speaks for a group, unless held back."""
    rows = np.arange(len(held_back)) if groups is None else np.unique(groups, return_index=True)[1]
    return rows[~held_back[rows]]


def _went_unread(confidence: Floats, wrong: Bools, doubt: Floats, logged: Bools) -> bool:
    spotless = not wrong[logged].any() and doubt[logged].sum() >= _SOME
    return bool(spotless or _stop_dead(confidence, wrong, doubt, logged))


def _refusal(wrong: Bools, doubt: Floats, unit: str) -> DataError:
    return DataError(
        f"Its labels seem to be the model's own output: they differ from it in {wrong.sum():,} of "
        f"{len(wrong):,} {unit}, where about {doubt.sum():,.0f} mistakes are to be expected. Have "
        "people label a random sample of all rows, the accepted ones too, and certify on that."
    )


def _doubt(confidence: Floats, earlier: Certificate | None) -> Floats:
    """Return each row's chance of a mistake, lowered if the certificate saw fewer than that."""
    doubt: Floats = 1 - confidence.astype(float)
    if earlier and (expected := doubt[accepted := earlier.accepts(confidence)].sum()):
        doubt *= min(1, (1 - earlier.right / earlier.accepted) * accepted.sum() / expected)
    return doubt


def _without_mistakes(
    confidence: Floats, wrong: Bools, doubt: Floats, earlier: Certificate | None
) -> Bools | None:
    """Return the rows whose mistakes are missing, going by the outcomes alone."""
    accepted = earlier.accepts(confidence) if earlier else np.ones(len(wrong), bool)
    if earlier and _stop_dead(confidence, wrong, doubt, accepted):
        return accepted
    for middling in (confidence < _MIDDLING, accepted & (confidence < _MIDDLING)):
        if doubt[middling].sum() >= _MANY * (1 + 2 * wrong[middling].sum()):
            return middling
    # The threshold may have been the user's own, or an older one. It lies above some last mistake.
    for cut in np.unique(confidence[wrong])[-_CUTS_TRIED:]:
        above, near = confidence > cut, np.abs(confidence - cut) < _ADJACENT
        # Where the rows below err far more than usual, it is the labelling that has changed.
        as_usual = wrong[near & ~above].sum() <= 2 * doubt[near & ~above].sum()
        if as_usual and all(
            _stop_dead(confidence[rows], wrong[rows], doubt[rows], above[rows], _BY_CHANCE / 100)
            for rows in (near, slice(None))
        ):
            return np.asarray(above)
    return None


def _stop_dead(
    confidence: Floats, wrong: Bools, doubt: Floats, accepted: Bools, chance: float = _BY_CHANCE
) -> bool:
    """Whether mistakes come as usual just below the accepted rows, and hardly at all among them."""
    order = np.argsort(confidence, kind="stable")
    below, above = order[~accepted[order]][::-1], order[accepted[order]]
    below = below[doubt[below].cumsum() <= _BAND_BELOW]
    usual, expected = wrong[below].sum(), doubt[below].sum()
    if not usual > _AS_USUAL * expected > 0:
        return False
    rate = min(1, float(usual / expected))
    for rows in (above[doubt[above].cumsum() <= _BAND_ABOVE], above):
        if wrong[rows].sum() > _ALMOST_NONE * rate * doubt[rows].sum():
            return False
    found, due = wrong[above].sum(), doubt[above].sum()
    return bool(
        due >= _MANY and scipy.special.bdtr(found, found + usual, due / (due + expected)) < chance
    )
