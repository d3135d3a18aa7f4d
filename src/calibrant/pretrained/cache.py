"""What networks made of texts and photos, kept on disk so that each sees an input once.

An entry is one `.npy` file, named by a digest of the input, in a section that is named by the
network's fingerprint. So it is never stale, and it is whole or absent. Its modification time is
that of its last use. The checkpoint of a fine-tuning counts as one too. Beside the sections lie:

    jobs/            for each running job, a lock and a list of the entries that it needs
    networks/        fingerprints that have been worked out before
    calibrant.size   about how many bytes the entries take, which spares most jobs a count
"""

import math
import os
import re
import secrets
import shutil
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from calibrant.arrays import Array
from calibrant.errors import OutputError, SettingError
from calibrant.files import StrPath

DEFAULT_LIMIT_GB = 60  # Enough for the default maps of Visual Genome.

_BLOCK = 4096  # A file takes whole blocks of the disk.
_FILL_AFTER_TRIMMING = 0.9
# Users may name any folder as the cache, so only what matches these is ever counted or deleted.
_SECTION = re.compile(r"(embeddings|features|detections|tuning)-([0-9a-f]{16,}|pixels-\d+)(-fast)?")
_ENTRY = re.compile(r"[0-9a-f]{30}\.npy(\.[0-9a-f]+\.partial)?|\.?[0-9a-f]{24}\.checkpoint.*")
_JOB = "[0-9a-f]" * 16 + ".needs"


def default_cache() -> Path:
    return Path(os.environ.get("CALIBRANT_CACHE") or platformdirs.user_cache_dir("calibrant"))


class Usage(NamedTuple):
    """How much one network has in the cache."""

    kind: str
    network: str
    entries: int
    size: int
    last_used: float


class Hold:
    """Keeps entries in the cache for as long as this object, or its process, lives."""

    def __init__(self, jobs: Path, names: Iterable[str]) -> None:
        jobs.mkdir(exist_ok=True)
        needs = jobs / f"{secrets.token_hex(8)}.needs"
        lock = FileLock(needs.with_suffix(".lock"), thread_local=False)
        lock.acquire()
        weakref.finalize(self, _end_job, needs, lock)
        needs.write_text("\n".join(names))


class _Stored(NamedTuple):
    last_used: float
    size: int
    name: str


class Cache:
    """A folder of entries, which any number of processes may share."""

    def __init__(self, folder: StrPath | None = None) -> None:
        self.folder = Path(folder or default_cache()).absolute()
        self.limit = _limit()
        self._size_note = self.folder / "calibrant.size"

    def entry(self, section: str, digest: str) -> Path:
        return self.folder.joinpath(section, digest[:2], f"{digest[2:32]}.npy")

    def read(self, entry: Path, mapped: bool = False) -> Array | None:
        """Return an entry and mark it as used, or `None` if it is absent or damaged."""
        try:
            array: Array = np.load(entry, mmap_mode="r" if mapped else None)
        except OSError, ValueError, EOFError:
            return None
        with suppress(OSError):  # A cache that is only readable still serves.
            os.utime(entry)
        return array

    def hold(self, entries: Iterable[Path]) -> Hold | None:
        """Keep these entries from being deleted, unless the folder is only readable."""
        with suppress(OutputError), self._locked():
            return Hold(self.folder / "jobs", map(_name, entries))
        return None

    def make_room(self, section: str, network: str, count: int, like: Array) -> None:
        """Prepare for `count` new entries. Over the limit, the least recently used ones go."""
        needed = count * _on_disk(like.nbytes + 128)
        with self._locked():
            size = self._noted_size()
            if size is None or size + needed > self.limit:
                size = self._trim(_FILL_AFTER_TRIMMING * self.limit - needed)
            if needed > shutil.disk_usage(self.folder).free:
                raise OutputError(
                    f"{self.folder}: the cache needs {needed / 1e9:.1f} GB, and the disk has less "
                    "free. Run `calibrant cache clear`, or set CALIBRANT_CACHE to a folder on a "
                    "larger disk."
                )
            self._size_note.write_text(str(size + needed))
            (self.folder / section).mkdir(exist_ok=True)
            (self.folder / section / "network").write_bytes(os.fsencode(network))

    def write(self, entry: Path, array: Array) -> None:
        # There is no wait for the disk: `read` notices an entry that a power cut left short.
        partial = entry.with_name(f"{entry.name}.{secrets.token_hex(4)}.partial")
        with self._writing():
            entry.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                np.save(file, array)
            partial.replace(entry)

    def usage(self) -> list[Usage]:
        """Return what each network has here, the most recently used first."""
        found = []
        for section in self._sections():
            if stored := list(_entries(section)):
                kind, _, network = section.name.partition("-")
                with suppress(OSError):
                    network = (section / "network").read_text("utf-8", "replace")
                size = sum(entry.size for entry in stored)
                found.append(Usage(kind, network, len(stored), size, max(stored).last_used))
        return sorted(found, key=lambda usage: -usage.last_used)

    def clear(self) -> int:
        """Delete every entry that no running job needs, and return the bytes that are left."""
        if not self.folder.is_dir():
            return 0
        with self._locked():
            left = self._trim(0)
            self._size_note.write_text(str(left))
        return left

    def _trim(self, wanted: float) -> int:
        stored = sorted(entry for section in self._sections() for entry in _entries(section))
        size, held = sum(entry.size for entry in stored), self._held()
        for entry in stored:
            if size <= wanted:
                break
            if entry.name.partition(".")[0] not in held:
                (self.folder / entry.name).unlink(missing_ok=True)
                size -= entry.size
        return size

    def _held(self) -> set[str]:
        held: set[str] = set()
        for needs in self.folder.glob(f"jobs/{_JOB}"):
            lock = FileLock(needs.with_suffix(".lock"), timeout=0)
            try:
                lock.acquire()
            except Timeout:
                with suppress(FileNotFoundError):  # The job may end at any moment.
                    held.update(needs.read_text().split())
            else:
                _end_job(needs, lock)  # It was killed.
        return held

    def _sections(self) -> list[Path]:
        return [p for p in self.folder.glob("*-*") if _SECTION.fullmatch(p.name) and p.is_dir()]

    def _noted_size(self) -> int | None:
        with suppress(OSError, ValueError):
            return int(self._size_note.read_text())
        return None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._writing():
            # Embeddings and maps tell much about the texts and photos that they came from.
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(self.folder / "calibrant.lock"):
                yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(
                f"{self.folder}: cannot write the cache: {error.strerror or error}. "
                "Set CALIBRANT_CACHE to another folder."
            ) from error


def _limit() -> int:
    written = os.environ.get("CALIBRANT_CACHE_GB") or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if 0 <= (limit := float(written) * 1e9) < math.inf:
            return round(limit)
    raise SettingError(f"CALIBRANT_CACHE_GB is {written!r}. Set it to a number, such as 20.")


def _entries(section: Path) -> Iterator[_Stored]:
    for group in section.glob("[0-9a-f][0-9a-f]/"):
        for file in os.scandir(group):
            if _ENTRY.fullmatch(file.name):
                with suppress(FileNotFoundError):
                    facts, name = file.stat(), f"{section.name}/{group.name}/{file.name}"
                    yield _Stored(facts.st_mtime, _on_disk(facts.st_size), name)


def _name(entry: Path) -> str:
    return "/".join(entry.parts[-3:]).removesuffix(".npy")


def _on_disk(size: int) -> int:
    return math.ceil(size / _BLOCK) * _BLOCK


def _end_job(needs: Path, lock: FileLock) -> None:
    with suppress(OSError):
        needs.unlink(missing_ok=True)
        lock.release()
        Path(lock.lock_file).unlink()
