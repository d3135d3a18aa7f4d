"""Run a network over photos in batches, through the cache, while threads decode the next ones."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from calibrant.arrays import Array
from calibrant.errors import located
from calibrant.files import StrPath, open_bytes
from calibrant.pretrained.cache import Cache, Hold
from calibrant.pretrained.photos import PhotoSource, load_photo, quiet_pillow
from calibrant.progress import Progress

_MOST_THREADS = 8


class LoadedNetwork(Protocol):
    fingerprint: str
    batch_size: int

    def prepare(self, photo: Image.Image) -> Any:
        """Turn a photo into the network's input. Several threads call this at once."""

    def __call__(self, batch: Sequence[Any]) -> Sequence[Array]:
        """Return an array for each input, which does not depend on the others."""


class PhotoNetwork(Protocol):
    """A network that is loaded only if the cache lacks something."""

    name: str
    fingerprint: str
    section: str  # of the cache
    enough: int | None  # a side down to which large photos may be decoded

    def load(self) -> LoadedNetwork: ...


@dataclass(frozen=True)
class CachedArrays:
    """An array for each photo, memory-mapped. The cache keeps the files while this lives."""

    files: Sequence[Path]
    hold: Hold | None = None

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Array:
        return np.asarray(np.load(self.files[index], mmap_mode="c"))

    def take(self, indices: Iterable[int]) -> CachedArrays:
        return CachedArrays([self.files[index] for index in indices], self.hold)


def run_on_photos(
    network: PhotoNetwork,
    photos: Sequence[Path],
    place: Callable[[int], str],
    folder: StrPath | None = None,
    progress: Progress | None = None,
) -> CachedArrays:
    """Compute what the cache in `folder` lacks. `place` names a photo's row in an error."""
    cache = Cache(folder)
    entries = [cache.entry(network.section, _digest(photo)) for photo in photos]
    outputs = CachedArrays(entries, cache.hold(entries))
    missing = {e: row for row, e in enumerate(entries) if cache.read(e, mapped=True) is None}
    if not missing:
        return outputs
    with closing(_outputs(network, photos, missing.values(), place)) as arrays:
        for done, (entry, array) in enumerate(zip(missing, arrays, strict=True), 1):
            if done == 1:
                cache.make_room(network.section, network.name, len(missing), array)
            cache.write(entry, array)
            if progress:
                progress(done, len(missing))
    return outputs


def run_in_memory(
    network: PhotoNetwork, photos: Sequence[PhotoSource], place: Callable[[int], str]
) -> list[Array]:
    """Run on a few photos, and leave nothing of them on disk."""
    return list(_outputs(network, photos, range(len(photos)), place))


def _outputs(
    network: PhotoNetwork,
    photos: Sequence[PhotoSource],
    rows: Iterable[int],
    place: Callable[[int], str],
) -> Generator[Array]:
    loaded = network.load()

    def decode(row: int) -> Any:
        with located(place(row)):
            return loaded.prepare(load_photo(photos[row], network.enough))

    inputs = prefetched(decode, rows, ahead=2 * loaded.batch_size + 2)
    with quiet_pillow(), closing(inputs):
        while batch := list(islice(inputs, loaded.batch_size)):
            yield from loaded(batch)


def prefetched[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 2
) -> Generator[Result]:
    """Yield `function` of each item in order, while threads work on the next few."""
    pool = ThreadPoolExecutor(min(ahead, os.cpu_count() or 1, _MOST_THREADS))
    started: deque[Future[Result]] = deque()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > ahead:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _digest(photo: Path) -> str:
    with open_bytes(photo) as file:
        return hashlib.sha256(file.read()).hexdigest()
