"""The largest problems that label-set methods take."""

from calibrant.arrays import Ints
from calibrant.errors import DataError
from calibrant.labels.sets import Sets, sizes

MAX_LABELS = 1_000_000
MAX_SET_SIZE = 20_000
MAX_DENSE_LABELS = 50_000
MAX_WEIGHTS = 2_000_000_000

LESS_DATA = "Train on fewer rows, drop the rarest labels, or use a larger machine."

_MISREAD = "Check which column holds them, and what separates them."


def check_label_counts(Y: Sets, positions: Ints) -> None:
    """`positions` says where each row stood in the user's data."""
    if not 0 < Y.shape[1] <= MAX_LABELS:
        raise DataError(
            f"There are {Y.shape[1]:,} labels, but there must be 1 to {MAX_LABELS:,}. {_MISREAD}"
        )
    if (size := sizes(Y)).max() > MAX_SET_SIZE:
        raise DataError(
            f"Row {positions[size.argmax()] + 1:,} has {size.max():,} labels, but the limit is "
            f"{MAX_SET_SIZE:,} a row. {_MISREAD}"
        )


def dense_memory(width: int, Y: Sets) -> float:
    """Return about the bytes of a weight for every feature and label, or refuse so many."""
    rows, labels = Y.shape
    if labels > MAX_DENSE_LABELS or width * labels > MAX_WEIGHTS:
        raise DataError(
            f"This method takes up to {MAX_DENSE_LABELS:,} labels and {MAX_WEIGHTS:,} weights, "
            f"not {width:,} features times {labels:,} labels. Use the default method."
        )
    return float(4 * labels * (width + rows))
