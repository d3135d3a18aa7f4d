"""Open users' files, plain or compressed, and write ours whole or not at all."""

import bz2
import gc
import gzip
import lzma
import os
import re
import secrets
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from calibrant.errors import DataError, OutputError

type StrPath = str | os.PathLike[str]

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS[".gzip"] = gzip.open
_PACKED = re.compile(rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh\d1AY)|(?P<xz>\xfd7zXZ)")
_BLOCK_BYTES = 1 << 20
DRAWING_MARK = b"Drawn by Calibrant"  # a JPEG comment


def _with_column(name: str) -> re.Pattern[bytes]:
    return re.compile(rf'(.*[,\t])?{name}[,\t\r]|\{{.*"{name}":'.encode())


# How each kind of file that we write begins.
_BEGINNINGS = {
    "model": re.compile(rb"PK.{28}arrays\.safetensors", re.DOTALL),
    "drawing": re.compile(rb".{0,46}" + DRAWING_MARK, re.DOTALL),
    "report": re.compile(rb"\s*<(!doctype )?html", re.IGNORECASE),
    "list of doubtful rows": _with_column("likelier_labels"),
    "table of labels": _with_column("precision"),
    "table of predictions": re.compile(
        rb'id[,\t]labels[,\t]confidence[,\t\r]|\{"id": ?.*"labels": ?.*"confidence":'
    ),
    "file of predicted scene graphs": re.compile(
        rb'(?s:\x89HDF.*calibrant_predictions)|\{.*("calibrant_format"|"object": \d+, "score")'
    ),
    "converted list of scene graphs": re.compile(
        rb'\{(?!.*("calibrant_format"|"object": \d+, "score"))'
        rb'("image": .*)?"width": \d+, "height": \d+, "objects"'
    ),
    "table of predicates": re.compile(rb'(\{")?predicate\W.*R@100'),
    "table of a comparison": re.compile(
        rb'% A comparison by Calibrant|method[,\t](.*[,\t])?error\r|\{"method":.*"error":'
    ),
    "converted COCO file": re.compile(rb'\{"info": \{\}, "images"'),
    "COCO file of predictions": re.compile(rb'\{"info": \{"calibrant_predictions"'),
    "converted PSG file": re.compile(rb'\{"thing_classes": \[.*?\], "stuff_classes": \[\]'),
    "submission to SGBench": re.compile(rb'\{"version": 1, "images"'),
}


def plain_name(path: StrPath) -> Path:
    """Return the path without its compression suffix: `a.csv.gz` gives `a.csv`."""
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def files_beside(path: Path, pattern: str) -> list[Path]:
    """Return the matches in order, without the `._` files that macOS leaves on other disks."""
    return sorted(file for file in path.parent.glob(pattern) if not file.name.startswith("._"))


@contextmanager
def reading_whole() -> Iterator[None]:
    """Pause the garbage collector, which would search the growing heap of rows again and again."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def open_bytes(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file for reading, unpacked. A missing, empty or cut-off file raises `DataError`."""
    try:
        if Path(path).is_fifo() or Path(path).is_char_device():
            raise DataError(
                f"{path}: this is a pipe or a device, which cannot be read twice. "
                "Save its content to a file, and give that."
            )
        if Path(path).is_dir():
            raise DataError(f"{path}: this is a folder. Name the file in it that has the data.")
        with Path(path).open("rb") as raw:
            # Names mislead: a .parquet.gz is often packed only inside, and browsers unpack a .gz.
            packed = _PACKED.match(raw.peek())
            with _OPENERS[f".{packed.lastgroup}"](raw) if packed else raw as file:
                if not file.peek(1):
                    raise DataError(f"{path}: the file is empty. Check that it was saved in full.")
                yield file
    except FileNotFoundError as error:
        raise DataError(f"{path}: there is no such file. Check the path.") from error
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{path}: the file is cut short or damaged. Copy it again.") from error
    except OSError as error:
        raise DataError(f"{path}: cannot read it: {error.strerror or error}.") from error


def check_output(
    path: StrPath, inputs: Iterable[StrPath | None] = (), kind: str | None = None
) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input.

    With `kind` (a key of `_BEGINNINGS`), only such a file may be replaced.
    """
    path = Path(path)
    with _writing(path):
        if path.is_dir():
            raise OutputError(f"{path}: this is a folder. Name a file to write.")
        if not path.parent.is_dir():
            raise OutputError(f"{path}: there is no folder {path.parent}. Create it first.")
        if not os.access(path.parent, os.W_OK):
            raise OutputError(f"{path}: cannot write in {path.parent}. Choose another folder.")
        if not (before := _status(path)):
            return
        if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
            raise OutputError(
                f"{path}: this is one of the inputs. Choose another name to write to."
            )
        if not os.access(path, os.W_OK):
            raise OutputError(f"{path}: this file is read-only. Choose another name to write to.")
        if kind and before.st_size and is_another_file(path, kind):
            raise OutputError(
                f"{path}: this file exists and is not a {kind}, so it is kept. "
                "Choose another name, or delete it first."
            )


def _status(path: Path) -> os.stat_result | None:
    """Unlike `Path.exists`, this raises for a name that no file can have."""
    with suppress(FileNotFoundError):
        return path.stat()
    return None


def make_folder(folder: StrPath) -> Path:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"{folder}: cannot make this folder: {error.strerror}. Name another."
        ) from error
    return Path(folder)


def is_another_file(path: Path, kind: str) -> bool:
    """Whether there is a file at `path` that is not one of ours of this kind."""
    with suppress(DataError), open_bytes(path) as file:
        return not _BEGINNINGS[kind].match(file.read(_BLOCK_BYTES))
    return path.is_file()


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write, which takes the place of `path` only if all goes well.

    The new file has the permissions of the one that it replaces.
    """
    with _writing(path):
        target = Path(path).resolve()
        before = _status(target)
        if before and not stat.S_ISREG(before.st_mode):
            raise OutputError(f"{path}: this is not a regular file. Name a file to write.")
        partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
        try:
            if before:
                partial.touch(0o600)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if before:
                with suppress(OSError, AttributeError):  # Not ours to give, or not on Windows.
                    os.chown(partial, -1, before.st_gid)
                partial.chmod(stat.S_IMODE(before.st_mode))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _writing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot write it: {error.strerror or error}.") from error


@contextmanager
def write_text(path: StrPath) -> Iterator[IO[str]]:
    """Write UTF-8 text through `replacing`, compressed if the name says so."""
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    with replacing(path) as partial, opener(partial, "wt", encoding="utf-8", newline="") as file:
        yield file
