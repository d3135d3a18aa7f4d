"""Draw what a step trains on: a batch of images, and some of their pairs."""

import numpy as np

from calibrant.arrays import Array, Bools, Ints
from calibrant.graphs.data.scenes import IGNORED, Scenes
from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.batching import distinct_pairs, make_batch, padded
from calibrant.graphs.settings import Settings

# A CPU compiles its bfloat16 kernels for each shape, so pairs come in multiples of this,
# or of a smaller power of two where that would cost too much of the background.
_PAIR_STEP = 64
_BATCHES_SORTED_TOGETHER = 16


def plan_epoch(scenes: Scenes, batch_size: int, rng: np.random.Generator) -> list[Ints]:
    """Deal images into batches at random, but with similar sizes together, to save padding."""
    order = rng.permutation(np.flatnonzero(scenes.sizes))
    pool = np.arange(len(order)) // (batch_size * _BATCHES_SORTED_TOGETHER)
    order = order[np.lexsort((scenes.sizes[order], pool))]
    batches = np.split(order, range(batch_size, len(order), batch_size))
    return [batches[index] for index in rng.permutation(len(batches))]


def sample_pairs(
    scenes: Scenes, settings: Settings, rng: np.random.Generator
) -> tuple[Ints, Array]:
    """Draw pairs to train on, as `IGNORED` or a predicate in an (images, objects, objects) grid.

    A pair with several annotations gets one of them. Also returns the share of each image's
    background that was drawn.
    """
    usable = padded(scenes, scenes.labels < scenes.classes, False)
    grid = np.where(distinct_pairs(usable), 0, IGNORED)
    shuffled = rng.permutation(len(scenes.relations))
    images = scenes.relation_images[shuffled]
    subjects, objects, predicates = scenes.relations[shuffled].T
    grid[images, subjects - scenes.starts[images], objects - scenes.starts[images]] = predicates
    flat = grid.reshape(len(scenes), -1)
    luck = rng.random(flat.shape, np.float32)
    related = _luckiest(luck, flat > 0, settings.related_pairs)
    background = _luckiest(luck, flat == 0, settings.background_pairs)
    drawn = np.flatnonzero(background)
    step = min(1 << (len(drawn) // 6).bit_length(), _PAIR_STEP)
    spare = (len(drawn) + np.count_nonzero(related)) % step
    background.flat[rng.choice(drawn, spare, replace=False)] = False
    rates = background.sum(1).clip(min=1) / (flat == 0).sum(1).clip(min=1)
    flat[~(related | background)] = IGNORED
    return grid, rates


def _luckiest(luck: Array, among: Bools, most: int) -> Bools:
    if among.sum(1).max() <= most:
        return among
    luck = np.where(among, luck, 2)
    return np.asarray(among & (luck <= np.partition(luck, most - 1, axis=1)[:, most - 1, None]))


def training_batch(
    scenes: Scenes, settings: Settings, rng: np.random.Generator, rank: int, processes: int
) -> tuple[Batch, float]:
    """Return this process's part of a batch, and the weight that its mean loss should have."""
    grid, rates = sample_pairs(scenes, settings, rng)
    if processes == 1:
        return make_batch(scenes, grid, rates), 1.0
    mine = np.arange(rank, len(scenes), processes)
    share = (grid[mine] != IGNORED).sum() / (grid != IGNORED).sum().clip(min=1)
    if not len(mine):  # Every process must take part in every step.
        mine = np.zeros(1, np.int64)
    part = scenes.take(mine)
    width = part.sizes.max()
    return make_batch(part, grid[mine, :width, :width], rates[mine]), float(share * processes)
