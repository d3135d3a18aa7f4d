"""Decide what a row without labels is: the empty set, or not labelled yet."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from calibrant.arrays import Bools
from calibrant.errors import DataError, warn
from calibrant.labels.dataset import Dataset
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.unlabelled import announce

_UNASKED_SHARE = 0.02


@dataclass
class Gaps:
    """The rows that are `unknown` for sure, as with null, and the `blank` ones, which may be.

    `unasked` is the answer for too few blank rows to ask about. `state` and `advice` go into
    the question.
    """

    unknown: Bools
    blank: Bools
    unasked: str = "none"
    state: str = "blank"
    advice: str = ""


def labelled_rows(
    request: DatasetRequest, data: Dataset, gaps: Gaps, place: Callable[[int], str]
) -> Dataset:
    """Return the labelled rows, with a layout that remembers the user's answer."""
    answer = request.blank_answer
    data = replace(data, layout=replace(data.layout, blank=answer))
    if answer is None and (count := int(gaps.blank.sum())):
        found = (
            f"{place(int(gaps.blank.argmax()))}: the labels are {gaps.state} in {count:,} of "
            f"{len(data):,} rows, first here."
        )
        if count >= _UNASKED_SHARE * np.sum(~gaps.unknown):
            raise DataError(
                f"{found} Give --blank none if no label applies to such rows, or --blank skip if "
                f"they are not labelled yet.{gaps.advice}"
            )
        answer = gaps.unasked
        if answer == "none":
            warn(f"{found} No label applies to them, unless you give --blank skip.{gaps.advice}")
    unlabelled = gaps.unknown | gaps.blank if answer == "skip" else gaps.unknown
    if not unlabelled.any():
        return data
    announce(unlabelled, request.path)
    return data[~unlabelled]
