"""Which texts each step of a fine-tuning reads, and how much of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Ints

_SMALL_BATCH, _LARGE_BATCH, _ROWS_FOR_LARGE = 16, 32, 20_000
_BATCHES_SORTED_TOGETHER = 50
# A step costs what its tokens do, and learns nearly as much from an excerpt of a long text: its
# opening, and a passage from anywhere after it. The last steps read whole texts.
_EXCERPT, _OPENING = 128, 48
_SHARE_READ_WHOLE = 0.12


class TextBatch(NamedTuple):
    """Longest first. After each text's opening, so many tokens are `skipped`."""

    rows: Ints
    lengths: Ints
    skipped: Ints

    def read(self, tokens: Sequence[list[int]]) -> list[list[int]]:
        """Return the texts or their excerpts. A text's last token marks its end, and stays."""
        return [
            ids if len(ids := tokens[row]) == length else _excerpt(ids, length, skipped)
            for row, length, skipped in zip(*self, strict=True)
        ]


def plan_batches(
    tokens: Sequence[list[int]], rows: Ints, passes: int, seed: list[int]
) -> list[TextBatch]:
    """Return the batches of all passes. Texts of like length share one, to spare padding."""
    random, full = np.random.default_rng(seed), np.array([len(ids) for ids in tokens])
    size = _LARGE_BATCH if len(rows) >= _ROWS_FOR_LARGE else _SMALL_BATCH
    order = np.concatenate([random.permutation(rows) for _ in range(passes)])
    whole_from = round((1 - _SHARE_READ_WHOLE) * len(order) / size) * size
    lengths = full[order]
    lengths[:whole_from] = np.minimum(lengths[:whole_from], _EXCERPT)
    skipped = random.integers(full[order] - lengths + 1)
    # No stretch is longer than a pass, or a batch would hold the same text several times.
    stretch = size * int(np.clip(len(rows) // size, 1, _BATCHES_SORTED_TOGETHER))
    batches = []
    for places in np.split(
        np.arange(len(order)), sorted({*range(0, len(order), stretch), whole_from})
    ):
        places = places[np.argsort(-lengths[places], kind="stable")]
        for start in random.permutation(range(0, len(places), size)):
            some = places[start : start + size]
            batches.append(TextBatch(order[some], lengths[some], skipped[some]))
    return batches


def _excerpt(ids: list[int], length: int, skipped: int) -> list[int]:
    return [*ids[:_OPENING], *ids[_OPENING + skipped : length + skipped - 1], ids[-1]]
